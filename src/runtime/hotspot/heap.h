/* Reads objects in the heap of a running JVM. An address holds from java_heap_begin for as long as java_heap_is_still.
 * All give 0 for what is null, missing or unreadable. One thread at a time. */
#pragma once

#include "runtime/hotspot/classes.h"
#include "runtime/hotspot/zgc.h"

struct java_heap {
    struct hotspot_heap_layout layout;
    struct java_classes classes;
    struct memory_cache *memory;

    uint64_t address; /* of the CollectedHeap; 0 until the rest have been read */
    uint64_t start, bytes;
    bool has_narrow_references, has_narrow_classes, has_compact_headers, has_shenandoah, has_zgc;
    uint64_t reference_base, class_base;
    unsigned reference_shift, class_shift;
    struct hotspot_zgc zgc;

    uint32_t collections; /* at the beginning */
};

/* It must not move afterwards. */
void java_heap_init(struct java_heap *heap, const struct hotspot_heap_layout *layout);
void java_heap_clear(struct java_heap *heap);

enum java_heap_state {
    JAVA_HEAP_STILL,
    JAVA_HEAP_STARTING,
    JAVA_HEAP_MOVING, /* a collector has stopped the program */
    JAVA_HEAP_UNKNOWN,
};

/* Borrows the cache. */
enum java_heap_state java_heap_begin(struct java_heap *heap, struct memory_cache *memory);
/* Instead of that, in any release: enough to follow references, though not to know their classes. */
bool java_heap_begin_references(struct java_heap *heap, struct memory_cache *memory);
/* Whether no collector has stopped the program since then. */
bool java_heap_is_still(struct java_heap *heap);

size_t java_heap_reference_bytes(const struct java_heap *heap);
/* The object that is referred to from this place in the heap. */
uint64_t java_heap_load(struct java_heap *heap, uint64_t place);
/* The same from the bytes that were at such a place. */
uint64_t java_heap_decode(struct java_heap *heap, uint64_t reference);
/* The same from one of the VM's handles. */
uint64_t java_heap_load_handle(struct java_heap *heap, uint64_t handle);
/* What a word of a stack may refer to. Returns how many of them are in the heap's resident pages. */
size_t java_heap_guess(struct java_heap *heap, uint64_t word, uint64_t objects[3]);

/* As java_classes_get. */
const struct java_class *java_heap_class(struct java_heap *heap, uint64_t object);
uint64_t java_heap_field(struct java_heap *heap, uint64_t object, enum java_field field);
uint64_t java_heap_number(struct java_heap *heap, uint64_t object, enum java_field field, size_t bytes);
/* The address of a class's static field. */
uint64_t java_heap_static(struct java_heap *heap, uint64_t class, enum java_field field);
/* The address of an array's first element. */
uint64_t java_heap_array(struct java_heap *heap, uint64_t array, size_t *length);
