#include "deliver/stored_profile.h"

#include <string.h>

#include "pprof/decode.h"
#include "pprof/upgrade.h"

static int check_sample_types(const struct pprof_header *header, enum profile_kind kind, struct error *error)
{
    for (unsigned i = 0; i < profile_formats[kind].value_count; i++) {
        const char *expected = profile_formats[kind].values[i].type;
        if (kind == PROFILE_OFFCPU && i == OFFCPU_VALUE_TASK_WAIT && i == header->sample_type_count)
            break;
        if (i >= header->sample_type_count || strcmp(header->sample_types[i].type, expected) != 0)
            return error_set(error, "its sample type %u is not %s", i + 1, expected);
    }
    return 0;
}

struct pprof *stored_profile_decode(const struct batch *batch, enum profile_kind kind, bool *had_faults_as_allocations,
                                    struct error *error)
{
    struct pprof *stored = pprof_decode(batch->profiles[kind].bytes, batch->profiles[kind].size, error);
    if (stored && had_faults_as_allocations)
        *had_faults_as_allocations |= pprof_counts_faults_as_allocations(stored);
    struct pprof *profile = pprof_upgrade_alloc(stored, error);
    if (profile && check_sample_types(pprof_get_header(profile), kind, error) == 0)
        return profile;
    pprof_free(profile);
    return NULL;
}
