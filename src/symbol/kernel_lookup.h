/* What a BPF program is asked, and answers, to name one address of the running kernel. Shared with BPF code. */
#pragma once

#include <stdint.h>

#define KERNEL_LOOKUP_WORDS 32

struct kernel_lookup {
    uint64_t address;
    /* As printk's "%ps" writes it: "NAME", "NAME [MODULE]", or the address in hexadecimal. */
    uint64_t text[KERNEL_LOOKUP_WORDS];
};
