/* The kernel's functions, from text in the format of /proc/kallsyms. Not thread-safe. */
#pragma once

#include "base/error.h"
#include "symbol/string_pool.h"

struct kernel_symbol {
    uint64_t address;
    uint32_t name; /* STRING_NONE where code ends; "NAME\t[MODULE]" outside the kernel's image */
} __attribute__((packed));

/* All zeros is an empty table. */
struct kernel_symbols {
    ARRAY_OF(struct kernel_symbol) symbols;
    struct string_pool names;
    /* The image's own code, which never changes. */
    uint64_t image_start;
    uint64_t image_limit;
    bool image_only;
};

/* Reads as far as it must to cover the addresses, and keeps every function. Fails with the code EPERM if the kernel
 * hides its addresses, and E2BIG if they do not fit. */
int kernel_symbols_load(struct kernel_symbols *table, const char *path, const uint64_t *addresses, size_t count,
                        size_t max_bytes, struct error *error);
/* The same, but keeps only the functions of these addresses. */
int kernel_symbols_load_only(struct kernel_symbols *table, const char *path, const uint64_t *addresses, size_t count,
                             struct error *error);
void kernel_symbols_clear(struct kernel_symbols *table);

/* False if the kernel hides its addresses. Reads only the first lines. */
bool kernel_symbols_are_shown(const char *path);

/* The name of the function that holds the address, or NULL. */
const char *kernel_symbols_find(const struct kernel_symbols *table, uint64_t address);
