/*
 * Reads a thread-local word of the walked thread. Shared with BPF code.
 *
 * The slot is read at each sample, so a library that is not yet relocated needs no second try. The block of one that
 * was loaded late is found through the thread's table of blocks (its DTV):
 *
 *           the table's address     an entry    the count    no block yet
 *   glibc   TP + 8; arm64: TP       16 bytes    entry -1     0 or -1
 *   musl    TP + 8; arm64: TP - 8   8 bytes     entry 0
 */
#pragma once

#include "model/tls_place.h"
#include "runtime/walk.h"

/* No heap lies below this, and no offset from the thread pointer is above it. */
#define TLS_LOWEST_POINTER 0x400000

/* 0 if it cannot be read. */
SHARED_INLINE uint64_t runtime_read_word(const struct runtime_walk *walk, uint64_t address)
{
    uint64_t word = 0;
    return runtime_read(walk, address, &word, sizeof(word)) ? word : 0;
}

SHARED_INLINE uint64_t tls_find_block(const struct runtime_walk *walk, bool is_musl, uint64_t module)
{
#ifdef ARCH_X86_64
    uint64_t table = runtime_read_word(walk, walk->thread_pointer + 8);
#else
    uint64_t table = runtime_read_word(walk, walk->thread_pointer - (is_musl ? 8 : 0));
#endif
    if (!module || module > runtime_read_word(walk, is_musl ? table : table - 16))
        return 0;
    uint64_t block = runtime_read_word(walk, table + module * (is_musl ? 8 : 16));
    return block == UINT64_MAX ? 0 : block;
}

/* 0 if the thread has no such variable yet. The place's slot is a run-time address. */
SHARED_INLINE uint64_t tls_read_word(const struct runtime_walk *walk, const struct tls_place *place)
{
    uint64_t slot[2] = {0}, base = walk->thread_pointer;
    if (!base || place->kind == TLS_NONE)
        return 0;
    if (place->kind != TLS_FIXED && (!runtime_read(walk, place->slot, slot, sizeof(slot)) || !slot[0]))
        return 0;
    bool is_in_table = place->kind == TLS_MODULE;
    if (place->kind == TLS_DESCRIPTOR && (int64_t)slot[1] >= TLS_LOWEST_POINTER) {
        if (!runtime_read(walk, slot[1], slot, sizeof(slot)))
            return 0;
        is_in_table = true;
    }
    if (is_in_table)
        base = tls_find_block(walk, place->is_musl, slot[0]);
    return base ? runtime_read_word(walk, base + (place->kind == TLS_OFFSET ? slot[0] : slot[1]) + place->offset) : 0;
}
