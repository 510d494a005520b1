/* Bounds the reading of all perf maps and jitdumps together. Whoever comes first may use a common allowance; when that
 * is spent, each file still has an equal share of a second one. Thread-safe; all zeros is ready. */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct read_allowance {
    _Atomic uint64_t paid_until_ns;
    atomic_size_t file_count; /* kept by the files' owner */
};

/* Whether a file may read this much now. `share_paid_until_ns` is the file's own, and starts as 0. */
bool read_allowance_take(struct read_allowance *allowance, uint64_t *share_paid_until_ns, size_t bytes,
                         uint64_t now_ns);
