/* OpenTelemetry's thread context: a thread-local pointer to the record of the span that the thread is in. A walk copies
 * the record into its words, since the thread rewrites it for its next span. Shared with BPF code. */
#pragma once

#include "runtime/thread_local.h"

#define OTEL_MAX_ENTRY_BYTES 1024 /* publishers are advised to stay below 612 */

/* Its entries follow: a byte for the key's number, one for the length, and the value. */
struct otel_record {
    uint8_t trace_id[16];
    uint8_t span_id[8];
    uint8_t valid; /* 1, unless the thread is changing it */
    uint8_t trace_flags;
    uint16_t entry_bytes;
} __attribute__((may_alias));

struct otel_settings {
    struct tls_place pointer;
} __attribute__((may_alias));

VERIFIED_ONCE int otel_copy_record(struct runtime_walk *walk)
{
    if (!walk)
        return 0;
    struct otel_record *record = (struct otel_record *)walk->words;
    uint64_t address = tls_read_word(walk, &((const struct otel_settings *)&walk->settings)->pointer);
    if (!address || !runtime_read(walk, address, record, sizeof(*record)) || record->valid != 1)
        return 0;
    uint64_t bytes = record->entry_bytes;
    __asm__ volatile("" : "+r"(bytes));
    if (bytes > OTEL_MAX_ENTRY_BYTES)
        bytes = OTEL_MAX_ENTRY_BYTES;
    if (bytes && !runtime_read(walk, address + sizeof(*record), record + 1, (uint32_t)bytes))
        return 0;
    walk->word_count = (uint32_t)((sizeof(*record) + bytes + 7) / 8);
    return 0;
}
