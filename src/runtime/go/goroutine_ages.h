/* For how long each goroutine, and its present wait, have been seen. The runtime notes neither. One thread at a time.
 */
#pragma once

#include <stdatomic.h>

#include "runtime/go/goroutine.h"

/* All zeros before the first reading. */
struct goroutine_ages {
    struct goroutine_age *items; /* by the place in the runtime's list */
    size_t count;
    size_t first_length; /* of the list */
    uint64_t first_ns;
    uint64_t first_highest_id; /* that the first reading met */
    uint64_t now_ticks;
};

/* Before each reading. The memory is counted in `used_bytes`; a goroutine that it has no room for is old if its id is.
 */
void goroutine_ages_begin(struct goroutine_ages *ages, size_t length, uint64_t now_ns, atomic_size_t *used_bytes,
                          size_t max_bytes);
void goroutine_ages_clear(struct goroutine_ages *ages, atomic_size_t *used_bytes);

/* As in struct suspended_task. */
struct goroutine_oldness {
    bool is_old;
    bool has_old_wait;
};

/* For a suspended one. */
struct goroutine_oldness goroutine_ages_see(struct goroutine_ages *ages, size_t place, const struct goroutine *seen);
