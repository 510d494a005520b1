#include "runtime/hotspot/vm_flags.h"

#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "process/memory_cache.h"

#define MAX_FLAGS 4096
#define MAX_NAME_BYTES 32

bool vm_flags_read(const struct vm_tables *tables, struct process_access *access, struct vm_flag *flags, size_t count)
{
    struct memory_cache *memory = malloc(sizeof(*memory));
    if (!memory)
        return false;
    memory_cache_start(memory, access, CLOCK_NEVER);
    uint64_t entry = memory_cache_constant(memory, vm_tables_find(tables, "JVMFlag", "flags"), 8);
    uint64_t entry_count = memory_cache_constant(memory, vm_tables_find(tables, "JVMFlag", "numFlags"), 8);
    uint64_t stride = vm_tables_find(tables, "JVMFlag", NULL), name_at = vm_tables_find(tables, "JVMFlag", "_name"),
             value_at = vm_tables_find(tables, "JVMFlag", "_addr");
    size_t found = 0;
    for (size_t i = 0; i < MIN(entry_count, MAX_FLAGS) && found < count; i++, entry += stride) {
        char name[MAX_NAME_BYTES];
        if (!memory_cache_read_constant(memory, memory_cache_constant(memory, entry + name_at, 8), name, sizeof(name)))
            continue;
        for (size_t k = 0; k < count; k++) {
            if (strncmp(name, flags[k].name, sizeof(name)) != 0)
                continue;
            uint64_t address = memory_cache_constant(memory, entry + value_at, 8);
            flags[k].value = memory_cache_constant(memory, address, flags[k].bytes);
            found++;
        }
    }
    free(memory);
    return found;
}
