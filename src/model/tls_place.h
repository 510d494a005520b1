/* Where a file's thread-local variable lies, as its code would find it. Shared with BPF code. */
#pragma once

#include <stdint.h>

enum tls_kind {
    TLS_NONE,
    TLS_FIXED,      /* `offset` is from the thread pointer */
    TLS_OFFSET,     /* the loader puts such an offset in the slot */
    TLS_MODULE,     /* it puts a module's number there, and after that an offset in the module's block */
    TLS_DESCRIPTOR, /* it puts a function there, and after that an offset, or the address of such a pair */
};

struct tls_place {
    uint32_t kind;
    uint32_t is_musl; /* which has its own table of a thread's blocks */
    uint64_t slot;    /* in the global offset table */
    uint64_t offset;  /* added to whatever the slot gives */
};
