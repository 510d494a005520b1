/* What a row of a sample set is for. Its numbers are indexes in that set. */
#pragma once

#include <stdint.h>

struct sample_key {
    uint32_t thread;
    uint32_t stack;
    /* An enum wait_kind or enum alloc_source. It is no part of the list below because totals are kept by it, also in
     * [overflow], and because every wait and allocation has one. */
    uint32_t variant;
    uint32_t attributes; /* a list in the set; 0 for none */
};
