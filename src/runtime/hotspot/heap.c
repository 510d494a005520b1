/*
 * Objects move. The collectors that stop the program to move them count their pauses, so what was read between two
 * equal counts is good. The two that move them while it runs leave a way to the new place, which is followed here as
 * the program itself would.
 */
#include "runtime/hotspot/heap.h"

#include <string.h>

#include "base/macros.h"

#define MAX_FLAGS 4096
/* In an object's first word. */
#define COMPACT_CLASS_SHIFT 42
#define FORWARDED UINT64_C(3)

void java_heap_init(struct java_heap *heap, const struct hotspot_heap_layout *layout)
{
    *heap = (struct java_heap){.layout = *layout};
    java_classes_init(&heap->classes, &heap->layout);
}

void java_heap_clear(struct java_heap *heap)
{
    java_classes_clear(&heap->classes);
}

static uint64_t number_at(struct java_heap *heap, uint64_t address, size_t bytes)
{
    return memory_cache_number(heap->memory, address, bytes);
}

static uint64_t constant_at(struct java_heap *heap, uint64_t address, size_t bytes)
{
    return memory_cache_constant(heap->memory, address, bytes);
}

/* False unless the one that every release has is among them. */
static bool read_flags(struct java_heap *heap, bool *has_generations)
{
    const struct {
        const char *name;
        bool *value;
    } wanted[] = {
        {"UseCompressedOops", &heap->has_narrow_references},
        {"UseCompressedClassPointers", &heap->has_narrow_classes},
        {"UseCompactObjectHeaders", &heap->has_compact_headers},
        {"UseShenandoahGC", &heap->has_shenandoah},
        {"UseZGC", &heap->has_zgc},
        {"ZGenerational", has_generations},
    };
    const struct hotspot_heap_layout *layout = &heap->layout;
    uint64_t flag = constant_at(heap, layout->flags, 8), count = constant_at(heap, layout->flag_count, 8);
    bool has_first = false;
    for (size_t i = 0; i < MIN(count, MAX_FLAGS); i++, flag += layout->flag_bytes) {
        char name[32];
        if (!memory_cache_read_constant(heap->memory, constant_at(heap, flag + layout->flag_name, 8), name,
                                        sizeof(name)))
            continue;
        for (size_t k = 0; k < ARRAY_LENGTH(wanted); k++) {
            if (strncmp(name, wanted[k].name, sizeof(name)) == 0) {
                *wanted[k].value = constant_at(heap, constant_at(heap, flag + layout->flag_value, 8), 1);
                has_first |= k == 0;
            }
        }
    }
    return has_first;
}

static bool read_settings(struct java_heap *heap, uint64_t address)
{
    const struct hotspot_heap_layout *layout = &heap->layout;
    bool has_generations = true;     /* the flag went with the other ZGC */
    heap->has_narrow_classes = true; /* and in 27 this one's, with the wide ones */
    if (!read_flags(heap, &has_generations))
        return false;
    heap->start = constant_at(heap, address + layout->heap_bounds, 8);
    heap->bytes = constant_at(heap, address + layout->heap_bounds + 8, 8) * 8;
    heap->reference_base = constant_at(heap, layout->reference_base, 8);
    heap->reference_shift = constant_at(heap, layout->reference_shift, 4) % 32;
    heap->class_base = constant_at(heap, layout->class_base, 8);
    heap->class_shift = constant_at(heap, layout->class_shift, 4) % 32;
    return !heap->has_zgc || hotspot_zgc_init(&heap->zgc, has_generations ? &layout->zgc : &layout->old_zgc,
                                              has_generations, address, heap->memory);
}

static bool is_collecting(struct java_heap *heap)
{
    return number_at(heap, heap->address + heap->layout.heap_is_collecting, 1);
}

static uint32_t count_collections(struct java_heap *heap)
{
    return (uint32_t)number_at(heap, heap->address + heap->layout.heap_collections, 4);
}

static uint64_t read_colour(struct java_heap *heap)
{
    return heap->has_zgc ? number_at(heap, heap->zgc.good_mask_address, 8) : 0;
}

enum java_heap_state java_heap_begin(struct java_heap *heap, struct memory_cache *memory)
{
    heap->memory = memory;
    if (!heap->layout.is_known)
        return JAVA_HEAP_UNKNOWN;
    if (!heap->address) {
        if (!java_classes_find_first(&heap->classes, memory))
            return JAVA_HEAP_STARTING;
        uint64_t address = number_at(heap, heap->layout.heap, 8);
        bool is_known = read_settings(heap, address);
        /* It may have ended meanwhile. */
        memory_cache_forget(memory);
        if (!memory_cache_is_whole(memory, 0))
            return JAVA_HEAP_STARTING;
        if (!is_known)
            return number_at(heap, heap->layout.heap, 8) ? JAVA_HEAP_UNKNOWN : JAVA_HEAP_STARTING;
        heap->address = address;
    }
    /* Without generations ZGC has three views of each page, and the program may not yet have used the present one. */
    memory->first_view = heap->has_zgc && !heap->zgc.has_generations ? heap->zgc.offset_mask + 1 : 0;
    heap->collections = count_collections(heap);
    heap->zgc.good_mask = read_colour(heap);
    /* ZGC does not state its bounds, but any object shows them. */
    if (heap->has_zgc) {
        uint64_t object = java_heap_load_handle(heap, heap->classes.virtual_thread + heap->layout.class_mirror);
        heap->start = object & ~heap->zgc.offset_mask;
        heap->bytes = heap->zgc.offset_mask;
    }
    return is_collecting(heap) ? JAVA_HEAP_MOVING : JAVA_HEAP_STILL;
}

bool java_heap_begin_references(struct java_heap *heap, struct memory_cache *memory)
{
    heap->memory = memory;
    bool is_known = read_settings(heap, number_at(heap, heap->layout.heap, 8));
    /* The references of a ZGC that is too old to be known are addresses, until it moves their objects. */
    bool has_old_zgc = !is_known && heap->has_zgc;
    heap->has_zgc &= is_known;
    memory->first_view = heap->has_zgc && !heap->zgc.has_generations ? heap->zgc.offset_mask + 1 : 0;
    heap->zgc.good_mask = read_colour(heap);
    return is_known || has_old_zgc;
}

bool java_heap_is_still(struct java_heap *heap)
{
    memory_cache_forget(heap->memory);
    return memory_cache_view(heap->memory, heap->address) && !is_collecting(heap) &&
           count_collections(heap) == heap->collections && read_colour(heap) == heap->zgc.good_mask;
}

size_t java_heap_reference_bytes(const struct java_heap *heap)
{
    return heap->has_narrow_references ? sizeof(uint32_t) : sizeof(uint64_t);
}

static uint64_t widen(const struct java_heap *heap, uint32_t narrow)
{
    return narrow ? heap->reference_base + ((uint64_t)narrow << heap->reference_shift) : 0;
}

static uint64_t follow_shenandoah(struct java_heap *heap, uint64_t object)
{
    uint64_t mark = heap->has_shenandoah ? number_at(heap, object, 8) : 0;
    return (mark & FORWARDED) == FORWARDED && mark != FORWARDED ? mark & ~FORWARDED : object;
}

static uint64_t follow(struct java_heap *heap, uint64_t reference)
{
    return heap->has_zgc ? hotspot_zgc_follow(&heap->zgc, heap->memory, reference) : follow_shenandoah(heap, reference);
}

uint64_t java_heap_decode(struct java_heap *heap, uint64_t reference)
{
    return follow(heap, heap->has_narrow_references ? widen(heap, (uint32_t)reference) : reference);
}

uint64_t java_heap_load(struct java_heap *heap, uint64_t place)
{
    return java_heap_decode(heap, number_at(heap, place, java_heap_reference_bytes(heap)));
}

uint64_t java_heap_load_handle(struct java_heap *heap, uint64_t handle)
{
    return follow(heap, number_at(heap, number_at(heap, handle, 8), 8));
}

static bool is_in_heap(const struct java_heap *heap, uint64_t address)
{
    /* Without generations, ZGC maps its heap once for each colour. */
    if (heap->has_zgc && !heap->zgc.has_generations) {
        uint64_t colour = address / (heap->zgc.offset_mask + 1 ?: 1);
        return address % 8 == 0 && (colour == 1 || colour == 2 || colour == 4);
    }
    return address % 8 == 0 && address - heap->start < heap->bytes;
}

size_t java_heap_guess(struct java_heap *heap, uint64_t word, uint64_t objects[3])
{
    /* A collector that has seen a stack leaves its references as they are in objects. Before that, most are addresses.
     */
    uint64_t guesses[3] = {word};
    if (heap->has_narrow_references && !is_in_heap(heap, word)) {
        guesses[1] = widen(heap, (uint32_t)word);
        guesses[2] = widen(heap, (uint32_t)(word >> 32));
    } else if (heap->has_narrow_references && heap->reference_shift && word <= UINT32_MAX) {
        guesses[1] = widen(heap, (uint32_t)word);
    } else if (heap->has_zgc && heap->zgc.has_generations != is_in_heap(heap, word)) {
        guesses[0] = follow(heap, word);
    }
    size_t count = 0;
    for (size_t i = 0; i < ARRAY_LENGTH(guesses); i++) {
        uint8_t byte;
        /* A number that passes for a reference must not bring in a page that the program has never touched. */
        if (is_in_heap(heap, guesses[i]) && ((heap->has_zgc && !heap->zgc.has_generations) ||
                                             process_access_read_resident(heap->memory->access, guesses[i], &byte, 1)))
            objects[count++] = follow_shenandoah(heap, guesses[i]);
    }
    return count;
}

const struct java_class *java_heap_class(struct java_heap *heap, uint64_t object)
{
    uint64_t class = heap->has_compact_headers ? number_at(heap, object, 8) >> COMPACT_CLASS_SHIFT
                                               : number_at(heap, object + 8, heap->has_narrow_classes ? 4 : 8);
    if (class && heap->has_narrow_classes)
        class = heap->class_base + (class << heap->class_shift);
    return java_classes_get(&heap->classes, heap->memory, class);
}

uint64_t java_heap_field(struct java_heap *heap, uint64_t object, enum java_field field)
{
    uint16_t offset = java_heap_class(heap, object)->offsets[field];
    return offset ? java_heap_load(heap, object + offset) : 0;
}

uint64_t java_heap_number(struct java_heap *heap, uint64_t object, enum java_field field, size_t bytes)
{
    uint16_t offset = java_heap_class(heap, object)->offsets[field];
    return offset ? number_at(heap, object + offset, bytes) : 0;
}

uint64_t java_heap_static(struct java_heap *heap, uint64_t class, enum java_field field)
{
    uint16_t offset = java_classes_get(&heap->classes, heap->memory, class)->offsets[field];
    uint64_t mirror = offset ? java_heap_load_handle(heap, class + heap->layout.class_mirror) : 0;
    return mirror ? mirror + offset : 0;
}

uint64_t java_heap_array(struct java_heap *heap, uint64_t array, size_t *length)
{
    int32_t shape = java_heap_class(heap, array)->shape;
    uint64_t length_offset = heap->has_compact_headers ? 8 : heap->has_narrow_classes ? 12 : 16;
    *length = shape < 0 ? number_at(heap, array + length_offset, sizeof(uint32_t)) : 0;
    return shape < 0 ? array + ((uint32_t)shape >> 16 & 0xff) : 0;
}
