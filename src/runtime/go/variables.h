/* What a Go program's file says about its profiles: the release that built it, and the runtime's variables. Those are
 * found through the code that uses them, since stripping leaves only the names of functions. */
#pragma once

#include "elf/go_table.h"
#include "model/tls_place.h"
#include "runtime/go/gc_times.h"

#define GO_MAX_CANDIDATES 16

/* The N of each Go 1.N whose records have been checked against its source. Nothing in a record tells its layout, so
 * those of another release are not read. */
#define GO_OLDEST_RELEASE 18
#define GO_NEWEST_RELEASE 27
/* Before it, a mutex record has the wait of only the first goroutine in the queue. */
#define GO_FIRST_TO_COUNT_QUEUES 22

/* Linked addresses; 0 for one that was not found. */
struct go_variables {
    unsigned release;       /* 0 if it is not a known one; nothing else is then set */
    uint64_t sampling_rate; /* MemProfileRate */
    uint64_t mutex_rate;
    uint64_t block_rate;
    /* The heads of the lists of records are among these. A list's first record says which it is. */
    uint64_t candidates[GO_MAX_CANDIDATES];
    size_t candidate_count;
    uint64_t goroutines;       /* allgs; it is set only with the next */
    uint64_t wait_reasons;     /* waitReasonStrings */
    uint64_t stack_growers[2]; /* the two forms of morestack */
    struct elf_range code;
    /* Some code, which tells whether a process still runs this file. */
    uint64_t witness;
    uint8_t witness_bytes[128];
    struct go_gc_times gc_times;
    struct tls_place g; /* of the thread; x86-64 only */
    bool sets_labels;   /* it has the code for that */
    bool has_own_c;     /* beyond what Go's standard library calls */
};

struct go_variables go_variables_find(const struct elf_file *file, const struct go_table *table);

/* The release in a version such as "go1.26.3", or 0 if it is not a known one. */
unsigned go_release_of(const char *version);
