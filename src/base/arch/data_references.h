/* Finds the global variables that machine code refers to, where no symbol says where they are. */
#pragma once

#include <stddef.h>
#include <stdint.h>

/* `address` is where the code lies. Gives each distinct address once, in order of first use, as many as fit. */
size_t data_references(const uint8_t *code, size_t size, uint64_t address, uint64_t *found, size_t capacity);
