#include "runtime/hotspot/chunk_layout.h"

#include <stdlib.h>

#include "base/clock.h"
#include "runtime/hotspot/heap.h"

static bool read_classes(struct java_heap *heap, struct hotspot_chunk_layout *chunks)
{
    bool is_starting;
    struct java_classes *classes = &heap->classes;
    uint64_t class = java_classes_find_own(classes, heap->memory, "jdk/internal/vm/Continuation", &is_starting);
    uint16_t tail = java_classes_get(classes, heap->memory, class)->offsets[FIELD_tail];
    class = java_classes_find_own(classes, heap->memory, "jdk/internal/vm/StackChunk", &is_starting);
    const struct java_class *chunk = java_classes_get(classes, heap->memory, class);
    const uint16_t *offsets = chunk->offsets;
    bool has_old_zgc = heap->has_zgc && !heap->zgc.has_generations;
    if (tail <= UINT8_MAX && offsets[FIELD_sp] && chunk->shape <= UINT8_MAX && !has_old_zgc) {
        bool is_narrow = heap->has_narrow_references;
        *chunks =
            (struct hotspot_chunk_layout){.reference_base = is_narrow ? heap->reference_base : 0,
                                          .zgc_good_mask_address = heap->has_zgc ? heap->zgc.good_mask_address : 0,
                                          .reference_shift = is_narrow ? heap->reference_shift : 0,
                                          .reference_bytes = java_heap_reference_bytes(heap),
                                          .tail = tail,
                                          .parent = offsets[FIELD_parent],
                                          .sp = offsets[FIELD_sp],
                                          .stack = chunk->shape & ~7,
                                          .bottom = offsets[FIELD_bottom] ?: offsets[FIELD_size],
                                          .arguments = offsets[FIELD_bottom] ? 0 : offsets[FIELD_argsize]};
    }
    return !is_starting;
}

bool hotspot_chunk_layout_read(const struct hotspot_heap_layout *layout, struct process_access *access,
                               struct hotspot_chunk_layout *chunks)
{
    struct memory_cache *memory = malloc(sizeof(*memory));
    if (!memory)
        return false;
    memory_cache_start(memory, access, CLOCK_NEVER);
    struct java_heap heap;
    java_heap_init(&heap, layout);
    enum java_heap_state state = java_heap_begin(&heap, memory);
    /* What is in swap may stay there, and Java's frames must not wait for it. */
    bool is_done = state == JAVA_HEAP_UNKNOWN || (state != JAVA_HEAP_STARTING && read_classes(&heap, chunks)) ||
                   memory->swapped_count;
    java_heap_clear(&heap);
    free(memory);
    return is_done;
}
