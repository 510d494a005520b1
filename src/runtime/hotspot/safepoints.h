/*
 * Tells a JVM's waits for its collector from the others
 *
 *   a thread that                   waits                                  and it is for the collector if
 *   is stopped at a safepoint       on the futex of the safepoint barrier  the latest safepoint was a collector's
 *   asked for the collection        under VMThread::execute                and that had not ended when the wait began
 *   needs more heap meanwhile       for Heap_lock                          the same
 *
 * The VM's tables for debuggers have none of this, so it takes the library's symbol table. Only threads in Java code
 * count: the collector's own are not stopped by it, and the compilers are not missed.
 */
#pragma once

#include "elf/elf_file.h"
#include "runtime/gc_pauses.h"

/* As linked. */
struct safepoint_symbols {
    bool is_complete;
    struct elf_range barrier, heap_lock, operation_names, latest_type, latest_start, latest_end, execute;
};

struct safepoint_symbols safepoint_symbols_find(const struct elf_file *file);

#define MAX_VM_OPERATIONS 256

/* An object that the VM makes as it starts, perhaps after Quartet has attached. */
struct vm_object {
    uint64_t pointer;
    _Atomic uint64_t address; /* 0 until it has been read */
};

/* Of one running JVM. Thread-safe once read. */
struct safepoints {
    struct vm_object barrier, heap_lock;
    struct elf_range execute;
    bool is_collection[MAX_VM_OPERATIONS];
};

/* Sets the probe, unless it fails. */
bool safepoints_read(struct safepoints *safepoints, const struct safepoint_symbols *symbols, uint64_t bias,
                     struct process_access *access, struct pause_probe *probe);

/* For a wait of a thread in Java code. */
struct gc_pause safepoints_find_pause(struct safepoints *safepoints, struct runtime *runtime,
                                      const struct pause_query *query);
