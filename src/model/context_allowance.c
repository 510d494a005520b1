#include "model/context_allowance.h"

#include <stdlib.h>
#include <string.h>
#include <xxhash.h>

#define REFUSED_SLOTS 4096

static bool has_room(const struct context_allowance *allowance, enum context_claim claim)
{
    static const size_t sixteenths[] = {[CONTEXT_NEW] = 10, [CONTEXT_SLOW] = 15, [CONTEXT_SHARED] = 16};
    return allowance->used_bytes < allowance->max_bytes / 16 * sixteenths[claim];
}

static bool was_refused(struct context_allowance *allowance, const char *name)
{
    if (!allowance->refused && !(allowance->refused = calloc(REFUSED_SLOTS, sizeof(*allowance->refused))))
        return false;
    uint64_t digest = XXH3_64bits(name, strlen(name));
    uint32_t *slot = &allowance->refused[(digest >> 32) % REFUSED_SLOTS], earlier = *slot;
    *slot = (uint32_t)digest;
    return earlier == *slot;
}

bool context_allowance_admits(struct context_allowance *allowance, enum context_claim claim, const char *name)
{
    return has_room(allowance, claim) || (has_room(allowance, CONTEXT_SLOW) && was_refused(allowance, name));
}

void context_allowance_rest(struct context_allowance *allowance)
{
    free(allowance->refused);
    allowance->refused = NULL;
}
