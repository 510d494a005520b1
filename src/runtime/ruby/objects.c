#include "runtime/ruby/objects.h"

#include <string.h>

#define MAX_CLASS_VARIABLES 256

bool ruby_read_string(const struct runtime_walk *walk, uint64_t string, char *text, size_t text_bytes)
{
    struct ruby_text found;
    if (!ruby_find_text(walk, string, &found))
        return false;
    size_t length = MIN(found.bytes, text_bytes - 1);
    text[length] = 0;
    return !length || runtime_read(walk, found.address, text, (uint32_t)length);
}

uint64_t ruby_read_element(const struct runtime_walk *walk, uint64_t array, uint64_t index)
{
    enum {
        IS_EMBEDDED = 0x2000,
        LENGTH_SHIFT = 15
    };
    struct {
        uint64_t flags, class, length, capacity, elements;
    } object;
    if (!ruby_is_pointer(array) || !runtime_read(walk, array, &object, sizeof(object)) ||
        (object.flags & RUBY_TYPE_MASK) != RUBY_TYPE_ARRAY)
        return 0;
    if (object.flags & IS_EMBEDDED) {
        object.length = object.flags >> LENGTH_SHIFT & ruby_settings_of(walk)->layout.embedded_length_mask;
        object.elements = array + RUBY_ARRAY_EMBEDDED;
    }
    return index < object.length ? ruby_read_word(walk, object.elements + 8 * index) : 0;
}

/* The table leads to an array of arrays, each with a string and a symbol for 512 ids. */
static bool read_id_in(const struct runtime_walk *walk, uint64_t table, uint64_t id, char *text, size_t text_bytes)
{
    enum {
        TABLE_IDS = 16,
        SCOPE_BITS = 4,
        IDS_PER_ARRAY = 512
    };
    uint64_t serial = id > ruby_settings_of(walk)->layout.last_operator_id ? id >> SCOPE_BITS : id;
    uint64_t part = ruby_read_element(walk, ruby_read_word(walk, table + TABLE_IDS), serial / IDS_PER_ARRAY);
    return ruby_read_string(walk, ruby_read_element(walk, part, serial % IDS_PER_ARRAY * 2), text, text_bytes);
}

bool ruby_read_id(struct ruby_objects *objects, const struct runtime_walk *walk, uint64_t id, char *text,
                  size_t text_bytes)
{
    /* The id of an operator of one character is that character. */
    for (size_t i = 0; !objects->symbols && i < objects->variables->table_count; i++) {
        char plus[3];
        uint64_t table = objects->bias + objects->variables->tables[i];
        if (read_id_in(walk, table, '+', plus, sizeof(plus)) && strcmp(plus, "+") == 0)
            objects->symbols = table;
    }
    return objects->symbols && read_id_in(walk, objects->symbols, id, text, text_bytes);
}

/* The search of a class for its path or, if it is a singleton class, for its object. */
struct search {
    struct ruby_objects *objects;
    const struct runtime_walk *walk;
    const char *name;
    uint64_t *id;
    uint64_t value; /* stays 0 if it has none */
};

static bool is_wanted(const struct search *search, uint64_t id)
{
    char name[16];
    if (!*search->id && ruby_read_id(search->objects, search->walk, id, name, sizeof(name)) &&
        strcmp(name, search->name) == 0)
        *search->id = id;
    return id && id == *search->id;
}

/* In 3.1 a class has a hash table of its variables, whose entries lie in an array. */
static bool search_table(struct search *search, uint64_t class)
{
    enum {
        CLASS_EXTENSION = 24,
        EXTENSION_TABLE = 8
    };
    struct {
        uint64_t unused[4], first, end, entries;
    } table;
    struct {
        uint64_t hash, id, value;
    } entries[MAX_CLASS_VARIABLES];
    const struct runtime_walk *walk = search->walk;
    uint64_t address;
    if (!runtime_read(walk, ruby_read_word(walk, class + CLASS_EXTENSION) + EXTENSION_TABLE, &address, 8))
        return false;
    if (!address)
        return true;
    if (!runtime_read(walk, address, &table, sizeof(table)))
        return false;
    size_t count = MIN(table.end - table.first, ARRAY_LENGTH(entries));
    if (count && !runtime_read(walk, table.entries + table.first * sizeof(*entries), entries,
                               (uint32_t)(count * sizeof(*entries))))
        return false;
    for (size_t i = 0; i < count && !search->value; i++)
        search->value = entries[i].hash != UINT64_MAX && is_wanted(search, entries[i].id) ? entries[i].value : 0;
    return true;
}

/* In 3.2 each variable adds a link to the chain of the class's shapes. */
struct shape {
    uint64_t edges;
    uint64_t id;
    uint32_t variable_count;
    uint32_t capacity;
    uint32_t unused;
    uint32_t parent;
};

/* The VM points to the array of shapes and, next to that, to the root, which is the first of them. */
static uint64_t find_shapes(const struct ruby_objects *objects, const struct runtime_walk *walk)
{
    uint64_t vm[128];
    if (!runtime_read(walk, ruby_read_word(walk, objects->bias + objects->variables->vm), vm, sizeof(vm)))
        return 0;
    for (size_t i = 1; i < ARRAY_LENGTH(vm); i++) {
        struct shape root;
        if (vm[i] == vm[i - 1] && ruby_is_pointer(vm[i]) && runtime_read(walk, vm[i], &root, sizeof(root)) &&
            root.parent == UINT32_MAX && !root.id && !root.variable_count)
            return vm[i];
    }
    return 0;
}

static bool search_shapes(struct search *search, uint64_t class, uint64_t flags)
{
    enum {
        CLASS_VALUES = 32
    };
    const struct runtime_walk *walk = search->walk;
    struct ruby_objects *objects = search->objects;
    if (!objects->shapes && !(objects->shapes = find_shapes(objects, walk)))
        return false;
    struct shape shape = {.parent = (uint32_t)(flags >> 32)};
    for (size_t i = 0; i < MAX_CLASS_VARIABLES && shape.parent != UINT32_MAX && !search->value; i++) {
        if (!runtime_read(walk, objects->shapes + shape.parent * sizeof(shape), &shape, sizeof(shape)))
            return false;
        if (shape.variable_count && is_wanted(search, shape.id))
            search->value =
                ruby_read_word(walk, ruby_read_word(walk, class + CLASS_VALUES) + 8ULL * (shape.variable_count - 1));
    }
    return true;
}

static bool is_class(uint64_t flags)
{
    return (flags & RUBY_TYPE_MASK) == RUBY_TYPE_CLASS || (flags & RUBY_TYPE_MASK) == RUBY_TYPE_MODULE;
}

static bool is_singleton(const struct runtime_walk *walk, uint64_t flags)
{
    return (flags & RUBY_TYPE_MASK) == RUBY_TYPE_CLASS && flags & ruby_settings_of(walk)->layout.singleton_flag;
}

/* Gives the object of a singleton class, and the path of any other. */
static bool read_identity(struct ruby_objects *objects, const struct runtime_walk *walk, uint64_t class, uint64_t flags,
                          uint64_t *value)
{
    const struct ruby_layout *layout = &ruby_settings_of(walk)->layout;
    bool singleton = is_singleton(walk, flags);
    if (layout->class_path)
        return runtime_read(walk, class + (singleton ? layout->class_attached : layout->class_path), value, 8);
    struct search search = {objects, walk, singleton ? "__attached__" : "__classpath__",
                            singleton ? &objects->attached_id : &objects->path_id, 0};
    bool is_read =
        layout->version == RUBY_VERSION(3, 1) ? search_table(&search, class) : search_shapes(&search, class, flags);
    *value = search.value;
    return is_read;
}

bool ruby_read_qualifier(struct ruby_objects *objects, const struct runtime_walk *walk, uint64_t class, char *text,
                         size_t text_bytes)
{
    enum {
        FIRST_TYPE_WITHOUT_OBJECT = 0x1a
    };
    uint64_t flags = ruby_read_word(walk, class), value;
    if (!is_class(flags) || !read_identity(objects, walk, class, flags, &value))
        return false;
    text[0] = 0;
    bool singleton = is_singleton(walk, flags);
    if (singleton) {
        flags = ruby_read_word(walk, value);
        if (!is_class(flags) || is_singleton(walk, flags))
            return flags & RUBY_TYPE_MASK && (flags & RUBY_TYPE_MASK) < FIRST_TYPE_WITHOUT_OBJECT;
        if (!read_identity(objects, walk, value, flags, &value))
            return false;
    }
    if (!ruby_is_pointer(value))
        return true;
    if (!ruby_read_string(walk, value, text, text_bytes - 1))
        return false;
    /* A path under a class without a name has that one's address in it. */
    size_t length = text[0] == '#' ? 0 : strlen(text);
    if (length)
        text[length++] = singleton ? '.' : '#';
    text[length] = 0;
    return true;
}
