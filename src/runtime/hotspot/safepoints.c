#include "runtime/hotspot/safepoints.h"

#include <fnmatch.h>

#include "base/macros.h"

/* Each object begins with its futex, or with a pointer and then the C library's mutex. */
#define FUTEX_WITHIN_BYTES 32

enum {
    WORD_TYPE,
    WORD_START,
    WORD_END /* 0 while it lasts */
};

struct safepoint_symbols safepoint_symbols_find(const struct elf_file *file)
{
    struct safepoint_symbols symbols = {0};
    symbols.is_complete =
        elf_file_find_symbol(file, "_ZN20SafepointSynchronize13_wait_barrierE", &symbols.barrier) &&
        elf_file_find_symbol(file, "Heap_lock", &symbols.heap_lock) &&
        elf_file_find_symbol(file, "_ZN12VM_Operation6_namesE", &symbols.operation_names) &&
        elf_file_find_symbol(file, "_ZN16SafepointTracing13_current_typeE", &symbols.latest_type) &&
        elf_file_find_symbol(file, "_ZN16SafepointTracing29_last_safepoint_begin_time_nsE", &symbols.latest_start) &&
        elf_file_find_symbol(file, "_ZN16SafepointTracing27_last_safepoint_end_time_nsE", &symbols.latest_end) &&
        elf_file_find_symbol(file, "_ZN8VMThread7executeEP12VM_Operation", &symbols.execute);
    return symbols;
}

static bool is_collection(const char *operation)
{
    /* X is the ZGC of before its generations. */
    static const char *const globs[] = {"CollectFor*", "GenCollect*", "Serial*",    "Parallel*",
                                        "G1*",         "[XZ][A-Z]*",  "Shenandoah*"};
    for (size_t i = 0; i < ARRAY_LENGTH(globs); i++) {
        if (fnmatch(globs[i], operation, 0) == 0)
            return true;
    }
    return false;
}

/* Their numbers differ between releases, and between builds. */
static bool read_operations(struct safepoints *safepoints, struct elf_range table, struct process_access *access)
{
    uint64_t names[MAX_VM_OPERATIONS];
    size_t count = MIN(table.size / sizeof(*names), ARRAY_LENGTH(names));
    if (!process_access_read(access, table.address, names, count * sizeof(*names)))
        return false;
    for (size_t i = 0; i < count; i++) {
        char name[16] = "";
        if (!process_access_read(access, names[i], name, sizeof(name) - 1))
            return false;
        safepoints->is_collection[i] = is_collection(name);
    }
    return true;
}

bool safepoints_read(struct safepoints *safepoints, const struct safepoint_symbols *symbols, uint64_t bias,
                     struct process_access *access, struct pause_probe *probe)
{
    safepoints->barrier.pointer = symbols->barrier.address + bias;
    safepoints->heap_lock.pointer = symbols->heap_lock.address + bias;
    safepoints->execute = (struct elf_range){symbols->execute.address + bias, .size = symbols->execute.size};
    struct elf_range names = {symbols->operation_names.address + bias, .size = symbols->operation_names.size};
    if (!symbols->is_complete || !read_operations(safepoints, names, access))
        return false;
    *probe = (struct pause_probe){{[WORD_TYPE] = symbols->latest_type.address + bias,
                                   [WORD_START] = symbols->latest_start.address + bias,
                                   [WORD_END] = symbols->latest_end.address + bias}};
    return true;
}

static void locate(struct vm_object *object, struct process_access *access)
{
    uint64_t address;
    if (!object->address && process_access_read(access, object->pointer, &address, sizeof(address)))
        object->address = address;
}

static void locate_objects(struct safepoints *safepoints, struct process_access *access)
{
    locate(&safepoints->barrier, access);
    locate(&safepoints->heap_lock, access);
}

struct gc_pause safepoints_find_pause(struct safepoints *safepoints, struct runtime *runtime,
                                      const struct pause_query *query)
{
    locate_objects(safepoints, query->program->access);
    const struct wait *wait = query->wait;
    bool is_stopped = wait->lock_address - safepoints->barrier.address < FUTEX_WITHIN_BYTES;
    bool needs_heap = wait->lock_address - safepoints->heap_lock.address < FUTEX_WITHIN_BYTES ||
                      pause_query_passes(query, safepoints->execute.address, safepoints->execute.size);
    struct pause_reading reading;
    if (!(is_stopped || needs_heap) || !pause_query_read(query, runtime, &reading))
        return (struct gc_pause){0};
    uint32_t operation = (uint32_t)reading.words[WORD_TYPE];
    uint64_t end_ns = reading.words[WORD_END] ? reading.words[WORD_END] - reading.clock_offset_ns : WAIT_ONGOING;
    if (operation >= MAX_VM_OPERATIONS || !safepoints->is_collection[operation] ||
        (!is_stopped && end_ns < (wait->start_ns ?: query->time_ns)))
        return (struct gc_pause){0};
    return (struct gc_pause){reading.words[WORD_START] - reading.clock_offset_ns, end_ns, true};
}
