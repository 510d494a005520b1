#include "runtime/hotspot/unloading.h"

#include <stdlib.h>
#include <string.h>

#define MAX_DATA_BYTES (64 * KIB)

/* As in the files that jstat reads. The name follows it. */
struct counter_head {
    uint32_t entry_bytes;
    uint32_t name_offset;
    uint32_t vector_length;
    uint32_t traits;
    uint32_t value_offset;
};

static uint64_t find_counter(const struct vm_tables *tables, struct process_access *access)
{
    static const char name[] = "java.cls.unloadedClasses";
    uint64_t start = 0, top = 0, counter = 0;
    if (!process_access_read(access, vm_tables_find(tables, "PerfMemory", "_start"), &start, sizeof(start)) ||
        !process_access_read(access, vm_tables_find(tables, "PerfMemory", "_top"), &top, sizeof(top)) || top <= start)
        return 0;
    size_t bytes = MIN(top - start, MAX_DATA_BYTES);
    char *data = malloc(bytes);
    const char *found =
        data && process_access_read(access, start, data, bytes) ? memmem(data, bytes, name, sizeof(name)) : NULL;
    struct counter_head head;
    if (found && (size_t)(found - data) >= sizeof(head)) {
        size_t entry = (size_t)(found - data) - sizeof(head);
        memcpy(&head, data + entry, sizeof(head));
        counter = head.name_offset == sizeof(head) ? start + entry + head.value_offset : 0;
    }
    free(data);
    return counter;
}

void hotspot_unloading_init(struct hotspot_unloading *unloading, const struct vm_tables *tables,
                            struct process_access *access)
{
    *unloading = (struct hotspot_unloading){.counter = find_counter(tables, access)};
    system_clock_init(&unloading->time);
    hotspot_unloading_check(unloading, access);
}

uint64_t hotspot_unloading_check(struct hotspot_unloading *unloading, struct process_access *access)
{
    uint64_t count;
    if (unloading->counter && process_access_read(access, unloading->counter, &count, sizeof(count)) &&
        count != unloading->count) {
        unloading->count = count;
        unloading->noticed_ns = unloading->time.clock.now_ns(&unloading->time.clock);
    }
    return unloading->noticed_ns;
}
