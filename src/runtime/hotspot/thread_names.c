/*
 * The name is a String in the Thread object. Each release and each choice of headers and references lays those out
 * differently, but the name is known to begin as the kernel's does. So it is searched for among the object's
 * references, which also proves that no collector has moved it meanwhile.
 */
#include "runtime/hotspot/thread_names.h"

#include <string.h>

#include "base/text.h"
#include "runtime/hotspot/heap.h"

#define MAX_THREADS 32768
#define THREAD_OBJECT_BYTES 160
#define STRING_BYTES 32
#define FIRST_FIELD 8
/* From Java 26 the kernel gets the first seven bytes, two dots and the end. */
#define KEPT_START_BYTES 7

struct search {
    struct java_heap heap;
    uint64_t name_offset; /* in a Thread, once it has been found */
};

/* A String has Latin-1, or else UTF-16. */
static void decode(const uint8_t *units, size_t bytes, size_t width, char name[THREAD_NAME_BYTES])
{
    size_t length = 0;
    for (size_t at = 0, added = 1; at + width <= bytes && added; at += width, length += added) {
        uint32_t character = units[at] | (width == 2 ? units[at + 1] << 8 : 0);
        if (character >> 10 == 0xd800 >> 10 && at + 4 <= bytes) {
            at += width;
            character = 0x10000 + ((character & 0x3ff) << 10 | (units[at + 1] & 3) << 8 | units[at]);
        }
        added = text_put_character(character, name + length, THREAD_NAME_BYTES - 1 - length);
    }
    name[length] = '\0';
}

static bool take_name(struct java_heap *heap, uint64_t array, struct named_thread *thread)
{
    uint64_t length_offset = heap->has_compact_headers ? 8 : heap->has_narrow_classes ? 12 : 16;
    uint8_t units[2 * THREAD_NAME_BYTES];
    size_t bytes = MIN(memory_cache_number(heap->memory, array + length_offset, 4), sizeof(units));
    bool is_abridged = text_starts_with(thread->kernel_name + KEPT_START_BYTES, "..");
    /* Older releases align the elements. */
    for (uint64_t start = length_offset + 4; bytes && start <= (length_offset + 4 + 7) / 8 * 8; start += 4) {
        for (size_t width = 1; width <= 2 && memory_cache_read(heap->memory, array + start, units, bytes); width++) {
            decode(units, bytes, width, thread->name);
            if (strncmp(thread->name, thread->kernel_name, is_abridged ? KEPT_START_BYTES : TASK_NAME_BYTES - 1) == 0)
                return true;
        }
    }
    thread->name[0] = '\0';
    return false;
}

static bool take_string(struct java_heap *heap, uint64_t string, struct named_thread *thread)
{
    for (uint64_t at = FIRST_FIELD; string && at < STRING_BYTES; at += java_heap_reference_bytes(heap)) {
        if (take_name(heap, java_heap_load(heap, string + at), thread))
            return true;
    }
    return false;
}

static void name_thread(struct search *search, uint64_t object, struct named_thread *thread)
{
    struct java_heap *heap = &search->heap;
    if (search->name_offset)
        take_string(heap, java_heap_load(heap, object + search->name_offset), thread);
    for (uint64_t at = FIRST_FIELD; object && !search->name_offset && at < THREAD_OBJECT_BYTES;
         at += java_heap_reference_bytes(heap)) {
        if (take_string(heap, java_heap_load(heap, object + at), thread))
            search->name_offset = at;
    }
}

static bool is_cut(const struct named_thread *thread)
{
    return strlen(thread->kernel_name) == TASK_NAME_BYTES - 1;
}

void hotspot_name_threads(const struct hotspot_heap_layout *layout, struct thread_naming *naming)
{
    size_t cut = 0;
    for (size_t i = 0; i < naming->threads.count; i++)
        cut += is_cut(&naming->threads.items[i]);
    struct search search = {0};
    java_heap_init(&search.heap, layout);
    struct memory_cache *memory = naming->memory;
    uint64_t list = cut && java_heap_begin_references(&search.heap, memory)
                        ? memory_cache_number(memory, layout->thread_list, 8)
                        : 0;
    uint64_t threads = memory_cache_number(memory, list + layout->threads, 8);
    /* The newest come last. */
    for (uint64_t i = MIN(memory_cache_number(memory, list + layout->thread_count, 4), MAX_THREADS); cut && i--;) {
        uint64_t thread = memory_cache_number(memory, threads + i * 8, 8);
        uint64_t native = memory_cache_number(memory, thread + layout->thread_native, 8);
        struct named_thread *named =
            thread_naming_find(naming, memory_cache_number(memory, native + layout->native_id, 4));
        if (named && is_cut(named)) {
            name_thread(&search, java_heap_load_handle(&search.heap, thread + layout->thread_object), named);
            cut--;
        }
    }
    java_heap_clear(&search.heap);
}
