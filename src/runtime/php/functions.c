#include "runtime/php/functions.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/hash_table.h"
#include "base/intern_table.h"
#include "base/text.h"

struct known_function {
    struct function_key {
        uint64_t realm;
        uint64_t identity;
    } key;
    uint32_t function, file; /* among the generation's texts */
    uint32_t first_line;
};

struct generation {
    struct hash_table functions;
    struct intern_table texts;
};

/* The kernel does not learn of an eviction, so what is in use must outlive one: a function moves to the young
 * generation when it is found, and only the old one is ever dropped. */
struct php_functions {
    pthread_mutex_t mutex; /* never held while a target is read, which can stall */
    size_t max_generation_bytes;
    struct generation young, old;
    uint64_t last_realm;
};

static struct generation empty_generation(void)
{
    return (struct generation){.functions = HASH_TABLE_OF(struct known_function, key)};
}

static void clear_generation(struct generation *generation)
{
    hash_table_clear(&generation->functions);
    intern_table_clear(&generation->texts);
}

struct php_functions *php_functions_new(size_t max_bytes)
{
    struct php_functions *functions = malloc(sizeof(*functions));
    if (functions)
        *functions = (struct php_functions){PTHREAD_MUTEX_INITIALIZER, max_bytes / 2, empty_generation(),
                                            empty_generation(), UINT64_C(1) << 63};
    return functions;
}

void php_functions_free(struct php_functions *functions)
{
    if (!functions)
        return;
    clear_generation(&functions->young);
    clear_generation(&functions->old);
    pthread_mutex_destroy(&functions->mutex);
    free(functions);
}

uint64_t php_functions_new_realm(struct php_functions *functions)
{
    return __atomic_add_fetch(&functions->last_realm, 1, __ATOMIC_RELAXED);
}

static void keep(struct php_functions *functions, struct function_key key, const struct php_place *place)
{
    struct generation *young = &functions->young;
    pthread_mutex_lock(&functions->mutex);
    if (hash_table_bytes(&young->functions) + intern_table_bytes(&young->texts) > functions->max_generation_bytes) {
        clear_generation(&functions->old);
        functions->old = *young;
        *young = empty_generation();
    }
    struct known_function made = {key, intern_table_add(&young->texts, place->function, strlen(place->function)),
                                  intern_table_add(&young->texts, place->file, strlen(place->file)), place->first_line};
    struct known_function *known = made.function != INTERN_NONE && made.file != INTERN_NONE
                                       ? hash_table_insert(&young->functions, &key, NULL)
                                       : NULL;
    if (known)
        *known = made;
    pthread_mutex_unlock(&functions->mutex);
}

static bool describe(const struct generation *generation, struct function_key key, struct php_place *place)
{
    const struct known_function *known = hash_table_find(&generation->functions, &key);
    if (!known)
        return false;
    const struct intern_table *texts = &generation->texts;
    memcpy(place->function, intern_table_at(texts, known->function), intern_table_size(texts, known->function) + 1);
    memcpy(place->file, intern_table_at(texts, known->file), intern_table_size(texts, known->file) + 1);
    place->first_line = known->first_line;
    return true;
}

/* From 8.4 a closure's name says where it is. Before, all of one namespace have the same. */
static void compose(struct php_place *place, const char *name, const char *class, const char *file, uint32_t first_line)
{
    const int most = PHP_NAME_BYTES - 1;
    bool is_method = *name && *class && !text_starts_with(name, "{closure:");
    if (text_ends_with(name, "{closure}"))
        snprintf(place->function, sizeof(place->function), "{closure:%.*s:%u}", most, text_base_name(file), first_line);
    else
        snprintf(place->function, sizeof(place->function), "%.*s%s%.*s", is_method ? most : 0, class,
                 is_method ? "::" : "", most, name);
    snprintf(place->file, sizeof(place->file), "%s", file);
    place->first_line = first_line;
}

/* NULL if the words end first. */
static const char *take_text(const uint64_t **words, const uint64_t *end)
{
    const char *text = (const char *)*words;
    size_t most = (size_t)(end - *words) * sizeof(**words), length = strnlen(text, most);
    *words = length < most ? *words + length / sizeof(**words) + 1 : end;
    return length < most ? text : NULL;
}

void php_functions_take_notes(struct php_functions *functions, uint64_t realm, const uint64_t *words, size_t count)
{
    const size_t note_words = sizeof(struct php_note) / sizeof(*words);
    for (const uint64_t *end = words + count; (size_t)(end - words) > note_words;) {
        const struct php_note *note = (const struct php_note *)words;
        words += note_words;
        const char *name = take_text(&words, end);
        const char *class = take_text(&words, end);
        const char *file = take_text(&words, end);
        if (!name || !class || !file)
            return;
        struct php_place place;
        compose(&place, name, class, file, (uint32_t)note->first_line);
        keep(functions, (struct function_key){realm, note->identity}, &place);
    }
}

static bool read_text(struct runtime_walk *walk, uint64_t string, char *text, size_t text_bytes)
{
    text[0] = '\0';
    if (!string)
        return true;
    if (!php_read_string_head(walk, string))
        return false;
    uint32_t length = (uint32_t)MIN(php_field(walk, PHP_STRING_LENGTH), text_bytes - 1);
    text[length] = '\0';
    return !length || runtime_read(walk, string + PHP_STRING_TEXT, text, length);
}

/* Reads the function that is at the frame's address now, and says whether it is still the frame's. */
static bool is_still_there(struct runtime_walk *walk, const struct php_frame *frame)
{
    const struct php_function *function = &php_chain_of(walk)->function;
    uint64_t identity = php_frame_identity(frame);
    if (!php_read_function(walk, frame->first & PHP_ADDRESS_MASK) || !function->type)
        return false;
    if (!(frame->first & PHP_FRAME_BY_ADDRESS))
        return php_identity(walk) == identity;
    return identity ? php_identity_by_address(function) == identity : function->flags & PHP_FUNCTION_IMMUTABLE;
}

static bool read_place(struct runtime_walk *walk, const struct php_frame *frame, struct php_place *place)
{
    const struct php_function *function = &php_chain_of(walk)->function;
    char name[PHP_NAME_BYTES], class[PHP_NAME_BYTES], file[PHP_FILE_BYTES];
    if (!is_still_there(walk, frame))
        return false;
    uint64_t class_name = function->scope ? php_class_name(walk, function->scope) : 0;
    if ((function->scope && !class_name) || !read_text(walk, function->name, name, sizeof(name)) ||
        !read_text(walk, class_name, class, sizeof(class)) || !read_text(walk, function->file, file, sizeof(file)))
        return false;
    compose(place, name, class, file, function->first_line);
    return is_still_there(walk, frame);
}

bool php_functions_find(struct php_functions *functions, struct runtime_walk *walk, const struct php_frame *frame,
                        struct php_place *place)
{
    if (frame->first & PHP_FRAME_BY_ADDRESS)
        return read_place(walk, frame, place);
    struct function_key key = {php_head_of(walk)->realm, php_frame_identity(frame)};
    pthread_mutex_lock(&functions->mutex);
    bool is_young = describe(&functions->young, key, place);
    bool is_known = is_young || describe(&functions->old, key, place);
    pthread_mutex_unlock(&functions->mutex);
    if (!is_known && !read_place(walk, frame, place))
        return false;
    if (!is_young)
        keep(functions, key, place);
    return true;
}
