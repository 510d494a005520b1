#include "runtime/hotspot/classes.h"

#include <string.h>

#include "base/macros.h"
#include "runtime/hotspot/encodings.h"

#define MAX_KNOWN 512
#define MAX_LOADED 65536
#define MAX_SUPERCLASSES 16
#define MAX_FIELD_LIST_BYTES 2048
#define MAX_NAME_BYTES 48
/* In the VM's table of the classes that it knows itself. */
#define MAX_CLASSES_AFTER_THREAD 40

static const char *const field_names[] = {
#define X(name) #name,
    JAVA_FIELDS(X)
#undef X
};

void java_classes_init(struct java_classes *classes, const struct hotspot_heap_layout *layout)
{
    *classes = (struct java_classes){.layout = layout, .known = HASH_TABLE_OF(struct java_class, address)};
}

void java_classes_clear(struct java_classes *classes)
{
    hash_table_clear(&classes->known);
}

/* The JDK's own classes are in a mapped archive. */
static uint64_t word_at(struct memory_cache *memory, uint64_t address)
{
    return memory_cache_constant(memory, address, sizeof(uint64_t));
}

/* Gives "" for one that is longer than any that is looked for. */
static const char *read_symbol(const struct hotspot_heap_layout *layout, struct memory_cache *memory, uint64_t symbol,
                               char text[MAX_NAME_BYTES])
{
    size_t length = memory_cache_constant(memory, symbol + layout->symbol_length, sizeof(uint16_t));
    bool is_read =
        length < MAX_NAME_BYTES && memory_cache_read_constant(memory, symbol + layout->symbol_text, text, length);
    text[is_read ? length : 0] = '\0';
    return text;
}

uint64_t java_classes_find_own(struct java_classes *classes, struct memory_cache *memory, const char *name,
                               bool *is_starting)
{
    const struct hotspot_heap_layout *layout = classes->layout;
    for (size_t i = 0; i < MAX_CLASSES_AFTER_THREAD; i++) {
        char found[MAX_NAME_BYTES];
        uint64_t class = word_at(memory, layout->thread_class + i * 8);
        *is_starting = !class;
        if (!class ||
            strcmp(read_symbol(layout, memory, word_at(memory, class + layout->class_name), found), name) == 0)
            return class;
    }
    return 0;
}

bool java_classes_find_first(struct java_classes *classes, struct memory_cache *memory)
{
    if (!classes->loader) {
        classes->virtual_thread = java_classes_find_own(classes, memory, "java/lang/VirtualThread", &(bool){false});
        classes->loader = word_at(memory, classes->virtual_thread + classes->layout->class_loader);
    }
    return classes->loader;
}

void java_classes_find_more(struct java_classes *classes, struct memory_cache *memory)
{
    const struct hotspot_heap_layout *layout = classes->layout;
    uint64_t newest = word_at(memory, classes->loader + layout->loader_classes), class = newest;
    size_t swapped_count = memory->swapped_count;
    for (size_t i = 0; class && class != classes->newest && i < MAX_LOADED; i++) {
        char name[MAX_NAME_BYTES];
        read_symbol(layout, memory, word_at(memory, class + layout->class_name), name);
        if (strcmp(name, "jdk/internal/vm/ThreadContainers") == 0)
            classes->containers = class;
        if (strcmp(name, "jdk/internal/misc/ThreadFlock") == 0)
            classes->flock = class;
        if (strcmp(name, "java/lang/Thread$ThreadIdentifiers") == 0)
            classes->identifiers = class;
        if (!memory_cache_read_constant(memory, class + layout->class_next, &class, sizeof(class)))
            return;
    }
    if (memory_cache_is_whole(memory, swapped_count))
        classes->newest = newest;
}

/* The list has two counts, and for each field five numbers and up to three more. */
static bool read_fields(const struct hotspot_heap_layout *layout, struct memory_cache *memory, uint64_t class,
                        uint16_t offsets[JAVA_FIELD_COUNT])
{
    enum {
        FIRST_VERSION = 21,
        FLAGS_WITH_A_NUMBER = 1 << 0 | 1 << 2 | 1 << 4
    };
    uint64_t list = word_at(memory, class + layout->class_fields), pool = word_at(memory, class + layout->class_pool);
    uint64_t list_bytes = memory_cache_constant(memory, list, sizeof(uint32_t));
    uint8_t bytes[MAX_FIELD_LIST_BYTES];
    struct hotspot_stream stream = {bytes, MIN(list_bytes, sizeof(bytes)), FIRST_VERSION, false};
    if (!list_bytes || !memory_cache_read_constant(memory, list + sizeof(uint32_t), bytes, stream.left))
        return false;
    uint32_t count = hotspot_stream_number(&stream);
    hotspot_stream_number(&stream); /* of those that the VM has added, which come last */
    for (uint32_t i = 0; i < count && !stream.failed; i++) {
        struct {
            uint32_t name, signature, offset, access, flags;
        } field;
        uint32_t numbers[sizeof(field) / sizeof(uint32_t)];
        for (size_t k = 0; k < ARRAY_LENGTH(numbers); k++)
            numbers[k] = hotspot_stream_number(&stream);
        memcpy(&field, numbers, sizeof(field));
        for (int left = __builtin_popcount(field.flags & FLAGS_WITH_A_NUMBER); left--;)
            hotspot_stream_number(&stream);
        char name[MAX_NAME_BYTES];
        read_symbol(layout, memory, word_at(memory, pool + layout->pool_bytes + field.name * UINT64_C(8)), name);
        for (size_t k = 0; k < JAVA_FIELD_COUNT && !stream.failed; k++) {
            if (!offsets[k] && strcmp(name, field_names[k]) == 0)
                offsets[k] = (uint16_t)field.offset;
        }
    }
    return true;
}

const struct java_class *java_classes_get(struct java_classes *classes, struct memory_cache *memory, uint64_t address)
{
    static const struct java_class nothing;
    const struct hotspot_heap_layout *layout = classes->layout;
    /* A census asks for the same few a million times. */
    uint16_t *hint = &classes->hints[(address * 0x9e3779b97f4a7c15ULL >> 32) % ARRAY_LENGTH(classes->hints)];
    struct java_class *known = *hint < classes->known.count ? hash_table_at(&classes->known, *hint) : NULL;
    if ((!known || known->address != address) && (known = hash_table_find(&classes->known, &address)))
        *hint = (uint16_t)hash_table_index(&classes->known, known);
    if (known || memory_cache_number(memory, address + layout->class_loader, 8) != classes->loader)
        return known ?: &nothing;
    size_t swapped_count = memory->swapped_count;
    struct java_class class = {address, (int32_t)word_at(memory, address + layout->class_shape), {0}};
    /* A class's own field hides its superclass's. */
    uint64_t owner = class.shape > 0 ? address : 0;
    for (size_t i = 0; owner && i < MAX_SUPERCLASSES; i++, owner = word_at(memory, owner + layout->class_super)) {
        if (!read_fields(layout, memory, owner, class.offsets))
            return &nothing;
    }
    if (!memory_cache_is_whole(memory, swapped_count))
        return &nothing;
    if (classes->known.count == MAX_KNOWN)
        hash_table_clear(&classes->known);
    if (!(known = hash_table_insert(&classes->known, &address, NULL)))
        return &nothing;
    *known = class;
    return known;
}
