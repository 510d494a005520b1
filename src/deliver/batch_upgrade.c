#include "deliver/batch_upgrade.h"

#include <stdlib.h>
#include <string.h>

#include "pprof/decode.h"
#include "pprof/encode.h"
#include "pprof/upgrade.h"

static bool copy_blob(struct blob *to, const struct blob *from)
{
    *to = (struct blob){from->size ? malloc(from->size) : NULL, from->size};
    return !from->size || (to->bytes && memcpy(to->bytes, from->bytes, from->size));
}

static struct batch *with_allocations(const struct batch *batch, struct pprof *allocations, struct error *error)
{
    struct batch *copy = batch_new();
    bool fits = copy && copy_blob(&copy->manifest, &batch->manifest) && copy_blob(&copy->times, &batch->times);
    for (int kind = 0; fits && kind < PROFILE_COUNT; kind++)
        fits = kind == PROFILE_ALLOC || copy_blob(&copy->profiles[kind], &batch->profiles[kind]);
    if ((fits ? pprof_encode(allocations, &copy->profiles[PROFILE_ALLOC], error) : error_no_memory(error)) < 0 ||
        !copy) {
        batch_release(copy);
        return NULL;
    }
    copy->seq = batch->seq;
    copy->start_ns = batch->start_ns;
    copy->end_ns = batch->end_ns;
    return copy;
}

struct batch *batch_upgrade(const struct batch *batch, struct error *error)
{
    const struct blob *blob = &batch->profiles[PROFILE_ALLOC];
    struct error cause = {0};
    struct pprof *profile = blob->size ? pprof_decode(blob->bytes, blob->size, &cause) : NULL;
    struct batch *upgraded = NULL;
    if (!profile && cause.code == ENOMEM)
        error_no_memory(error);
    else if (!profile || !pprof_counts_faults_as_allocations(profile))
        upgraded = batch_hold((struct batch *)batch);
    else if ((profile = pprof_upgrade_alloc(profile, error)))
        upgraded = with_allocations(batch, profile, error);
    pprof_free(profile);
    return upgraded;
}
