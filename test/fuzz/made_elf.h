/* Small ELF files around given bytes. One segment loads the whole file, so an address equals its offset. */
#pragma once

#include <elf.h>

#include "model/batch.h"

struct made_section {
    const char *name;
    uint64_t address; /* ascending, from MADE_ELF_FIRST_ADDRESS */
    const void *bytes;
    size_t size;
};

#define MADE_ELF_FIRST_ADDRESS 0x400

/* The caller frees the bytes. */
struct blob made_elf(const struct made_section *sections, size_t count);
