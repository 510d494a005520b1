/* Has the kernel name one of its own addresses, which spares the host all of /proc/kallsyms. */
#pragma once

#include "engine/bpf/programs/kernel.h"
#include "symbol/kernel_lookup.h"

SEC("syscall")
int name_address(struct kernel_lookup *lookup)
{
    static const char format[] = "%ps";
    /* Older verifiers let no helper write to the context. */
    __u64 address = lookup->address, text[KERNEL_LOOKUP_WORDS] = {0};
    if (bpf_snprintf((char *)text, sizeof(text), format, &address, sizeof(address)) < 0)
        return 1;
#pragma unroll
    for (int i = 0; i < KERNEL_LOOKUP_WORDS; i++)
        lookup->text[i] = text[i];
    return 0;
}
