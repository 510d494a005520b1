#include "fake_process.h"

#include <errno.h>
#include <stdio.h>

#include "base/text.h"
#include "process/access.h"

static const uint8_t *memory;
static size_t memory_bytes;

void fake_process_set(const uint8_t *bytes, size_t size)
{
    memory = bytes;
    memory_bytes = size;
}

static bool read_memory(uint64_t address, void *bytes, size_t count)
{
    uint64_t offset = address - FAKE_BASE;
    if (offset > memory_bytes || count > memory_bytes - offset) {
        errno = EFAULT;
        return false;
    }
    memcpy(bytes, memory + offset, count);
    return true;
}

static bool read_word(struct unwind_memory *self UNUSED, uint64_t address, uint64_t *word)
{
    return read_memory(address, word, sizeof(*word));
}

struct unwind_memory fake_memory = {.read = read_word, .live = true};

bool __wrap_process_access_read(struct process_access *access, uint64_t address, void *bytes, size_t count);
bool __wrap_process_access_read(struct process_access *access UNUSED, uint64_t address, void *bytes, size_t count)
{
    return read_memory(address, bytes, count);
}

typeof(process_access_read_ranges) __wrap_process_access_read_ranges;
bool __wrap_process_access_read_ranges(struct process_access *access UNUSED, const struct memory_range *ranges,
                                       size_t range_count, void *bytes)
{
    for (size_t i = 0, at = 0; i < range_count; at += ranges[i++].bytes)
        if (!read_memory(ranges[i].address, (char *)bytes + at, ranges[i].bytes))
            return false;
    return true;
}

typeof(process_access_read_if_resident) __wrap_process_access_read_if_resident;
bool __wrap_process_access_read_if_resident(struct process_access *access, const struct memory_range *ranges,
                                            size_t range_count, void *bytes)
{
    return __wrap_process_access_read_ranges(access, ranges, range_count, bytes);
}

size_t __wrap_process_access_read_resident(struct process_access *access, uint64_t address, void *bytes, size_t count);
size_t __wrap_process_access_read_resident(struct process_access *access UNUSED, uint64_t address, void *bytes,
                                           size_t count)
{
    return read_memory(address, bytes, count) ? count : 0;
}

ssize_t __real_file_read_text(int folder_fd, const char *path, char *text, size_t text_bytes);
ssize_t __wrap_file_read_text(int folder_fd, const char *path, char *text, size_t text_bytes);
ssize_t __wrap_file_read_text(int folder_fd, const char *path, char *text, size_t text_bytes)
{
    char folder[32];
    snprintf(folder, sizeof(folder), "/proc/%u/", FAKE_PID);
    if (!text_starts_with(path, folder))
        return __real_file_read_text(folder_fd, path, text, text_bytes);
    size_t length = MIN(memory_bytes, text_bytes - 1);
    *(char *)mempcpy(text, memory, length) = '\0';
    return (ssize_t)length;
}

uint64_t fake_heap_reserve(struct fake_heap *heap, size_t size)
{
    uint64_t address = FAKE_BASE + heap->size;
    heap->size += (size + 7) / 8 * 8;
    require(heap->size <= sizeof(heap->bytes));
    return address;
}

uint64_t fake_heap_add(struct fake_heap *heap, const void *bytes, size_t size)
{
    uint64_t address = fake_heap_reserve(heap, size);
    fake_heap_write(heap, address, bytes, size);
    return address;
}

void fake_heap_write(struct fake_heap *heap, uint64_t address, const void *bytes, size_t size)
{
    require(address - FAKE_BASE + size <= heap->size);
    memcpy(heap->bytes + (address - FAKE_BASE), bytes, size);
}

void fake_heap_set(struct fake_heap *heap, uint64_t address, uint64_t word)
{
    fake_heap_write(heap, address, &word, sizeof(word));
}
