#include "runtime/ruby/places.h"

#include <pthread.h>
#include <stdatomic.h>
#include <string.h>
#include <xxhash.h>

#include "base/hash_table.h"
#include "base/intern_table.h"

struct known_code {
    uint64_t key; /* a digest of the program, and of the frame's addresses and cookies */
    uint32_t function;
    uint32_t start;
};

/* Its lines follow it. */
struct function {
    uint32_t name;
    uint32_t file;
    uint32_t first_line;
    uint32_t line_count;
};

struct ruby_places {
    pthread_mutex_t mutex; /* never held while a target is read, which can stall */
    size_t max_bytes;
    struct hash_table codes;
    struct intern_table texts;
    struct intern_table functions;
    _Atomic uint64_t last_serial;
};

struct ruby_places *ruby_places_new(size_t max_bytes)
{
    struct ruby_places *places = malloc(sizeof(*places));
    if (places)
        *places = (struct ruby_places){
            .mutex = PTHREAD_MUTEX_INITIALIZER, .max_bytes = max_bytes, .codes = HASH_TABLE_OF(struct known_code, key)};
    return places;
}

static void forget_all(struct ruby_places *places)
{
    hash_table_clear(&places->codes);
    intern_table_clear(&places->texts);
    intern_table_clear(&places->functions);
}

void ruby_places_free(struct ruby_places *places)
{
    if (!places)
        return;
    forget_all(places);
    pthread_mutex_destroy(&places->mutex);
    free(places);
}

uint64_t ruby_places_next_serial(struct ruby_places *places)
{
    return ++places->last_serial;
}

/* Without the witness, which changes when the collector moves a class. */
static uint64_t key_of(const struct runtime_walk *walk, const struct ruby_frame *frame)
{
    uint64_t parts[] = {frame->method & RUBY_WORD_ADDRESS, frame->body, frame->method_cookie, frame->body_cookie,
                        ruby_settings_of(walk)->serial};
    return XXH3_64bits(parts, sizeof(parts));
}

/* The pc is already past the instruction. YJIT stores none until a method calls another, so it may lie anywhere. */
static void set_line(struct ruby_place *place, const struct ruby_line *lines, size_t count, uint32_t offset)
{
    uint32_t line = ruby_line_at(lines, count, offset < 8 ? 0 : offset / 8 - 1);
    place->line = line ? line : place->first_line;
}

static void copy_text(const struct ruby_places *places, uint32_t number, char *text)
{
    memcpy(text, intern_table_at(&places->texts, number), intern_table_size(&places->texts, number));
}

static bool describe(struct ruby_places *places, uint64_t key, uint32_t pc, struct ruby_place *place)
{
    pthread_mutex_lock(&places->mutex);
    const struct known_code *code = hash_table_find(&places->codes, &key);
    if (code) {
        const struct function *function = intern_table_at(&places->functions, code->function);
        copy_text(places, function->name, place->function);
        copy_text(places, function->file, place->file);
        place->first_line = function->first_line;
        set_line(place, (const struct ruby_line *)(function + 1), function->line_count, pc - code->start);
    }
    pthread_mutex_unlock(&places->mutex);
    return code;
}

static uint32_t add_function(struct ruby_places *places, const struct ruby_place *place, const ruby_lines *lines)
{
    struct function head = {intern_table_add(&places->texts, place->function, strlen(place->function) + 1),
                            intern_table_add(&places->texts, place->file, strlen(place->file) + 1), place->first_line,
                            (uint32_t)lines->count};
    size_t line_bytes = lines->count * sizeof(*lines->items);
    struct function *function =
        head.name != INTERN_NONE && head.file != INTERN_NONE ? malloc(sizeof(head) + line_bytes) : NULL;
    if (!function)
        return INTERN_NONE;
    *function = head;
    if (line_bytes)
        memcpy(function + 1, lines->items, line_bytes);
    uint32_t number = intern_table_add(&places->functions, function, sizeof(head) + line_bytes);
    free(function);
    return number;
}

static void keep(struct ruby_places *places, uint64_t key, const struct ruby_place *place, const struct ruby_code *code)
{
    pthread_mutex_lock(&places->mutex);
    if (intern_table_bytes(&places->texts) + intern_table_bytes(&places->functions) > places->max_bytes / 2)
        forget_all(places);
    if (places->codes.count == places->codes.capacity && hash_table_bytes(&places->codes) > places->max_bytes / 2)
        hash_table_clear(&places->codes);
    uint32_t function = add_function(places, place, &code->lines);
    struct known_code *known = function == INTERN_NONE ? NULL : hash_table_insert(&places->codes, &key, NULL);
    if (known)
        *known = (struct known_code){key, function, code->start};
    pthread_mutex_unlock(&places->mutex);
}

bool ruby_places_find(struct ruby_places *places, struct ruby_objects *objects, struct runtime_walk *walk,
                      const struct ruby_frame *frame, struct ruby_place *place)
{
    uint64_t key = key_of(walk, frame);
    if (describe(places, key, frame->pc, place))
        return true;
    struct ruby_code code = {0};
    bool is_read = ruby_method_read(objects, walk, frame, place, &code);
    if (is_read) {
        keep(places, key, place, &code);
        set_line(place, code.lines.items, code.lines.count, frame->pc - code.start);
    }
    array_clear(&code.lines);
    return is_read;
}
