/* Puts an input in the place of another process. No real process's memory is ever read. */
#pragma once

#include "fuzz.h"
#include "unwind/host_step.h"

#define FAKE_PID 4000000000U /* above any that a kernel gives */
#define FAKE_BASE 0x10000

/* The process's only memory, from FAKE_BASE, and the text of each of its files in /proc. Borrows the bytes. */
void fake_process_set(const uint8_t *bytes, size_t size);
extern struct unwind_memory fake_memory;

/* For seeds: memory that is laid out one object after another. */
struct fake_heap {
    size_t size;
    uint8_t bytes[8192];
};

/* Both give the new object's address. */
uint64_t fake_heap_reserve(struct fake_heap *heap, size_t size);
uint64_t fake_heap_add(struct fake_heap *heap, const void *bytes, size_t size);
void fake_heap_write(struct fake_heap *heap, uint64_t address, const void *bytes, size_t size);
void fake_heap_set(struct fake_heap *heap, uint64_t address, uint64_t word);
