#include "runtime/php/functions.h"

#include <stdio.h>
#include <string.h>

#include "base/text.h"

/* From 8.4 a closure's name says where it is. Before, all of one namespace have the same. */
static void compose(struct cached_name *place, const char *name, const char *class, const char *file,
                    uint32_t first_line)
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
    place->number = 0;
}

/* NULL if the words end first. */
static const char *take_text(const uint64_t **words, const uint64_t *end)
{
    const char *text = (const char *)*words;
    size_t most = (size_t)(end - *words) * sizeof(**words), length = strnlen(text, most);
    *words = length < most ? *words + length / sizeof(**words) + 1 : end;
    return length < most ? text : NULL;
}

void php_functions_take_notes(struct name_cache *names, uint64_t realm, const uint64_t *words, size_t count)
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
        struct cached_name place;
        compose(&place, name, class, file, (uint32_t)note->first_line);
        name_cache_put(names, (struct name_key){realm, note->identity}, &place);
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

static bool is_permanent(struct runtime_walk *walk, uint64_t string)
{
    return !string || (php_read_string_head(walk, string) && php_field(walk, PHP_STRING_TYPE) & PHP_STRING_PERMANENT);
}

static bool is_command_line(const struct runtime_walk *walk)
{
    char name[sizeof("cli")];
    return runtime_read(walk, php_read_word(walk, php_settings_of(walk)->server_name), name, sizeof(name)) &&
           memcmp(name, "cli", sizeof(name)) == 0;
}

/* Whether the texts of the chain's function cannot have taken the place of others within one generation. A server's
 * next request uses the last one's memory. The command line has one request, and frees only what it evaluated. */
static bool has_lasting_names(struct runtime_walk *walk, uint64_t class_name)
{
    const struct php_chain *chain = php_chain_of(walk);
    const struct php_function *function = &chain->function;
    if ((chain->generation || function->type == PHP_INTERNAL_FUNCTION) && is_permanent(walk, function->name) &&
        is_permanent(walk, class_name) && is_permanent(walk, function->file))
        return true;
    char file[PHP_FILE_BYTES];
    return is_command_line(walk) && read_text(walk, function->file, file, sizeof(file)) &&
           !text_ends_with(file, "eval()'d code");
}

static bool has_addresses(struct runtime_walk *walk, uint64_t identity)
{
    const struct php_chain *chain = php_chain_of(walk);
    const struct php_function *function = &chain->function;
    uint64_t class_name = php_class_name(walk, function->scope);
    php_read_generation(walk);
    bool are_same = identity == php_identity_by_address(function, class_name, chain->generation) ||
                    identity == php_identity_by_address(function, function->scope, chain->generation) ||
                    (function->flags & PHP_FUNCTION_IMMUTABLE &&
                     identity == php_identity_by_address(&(struct php_function){0}, 0, chain->generation));
    return are_same && has_lasting_names(walk, class_name);
}

/* Reads the function that is at the frame's address now, and says whether it is still the frame's. */
static bool is_still_there(struct runtime_walk *walk, const struct php_frame *frame)
{
    const struct php_function *function = &php_chain_of(walk)->function;
    uint64_t identity = php_frame_identity(frame);
    if (!php_read_function(walk, frame->first & PHP_ADDRESS_MASK) || !function->type)
        return false;
    return frame->first & PHP_FRAME_BY_ADDRESS ? has_addresses(walk, identity) : php_identity(walk) == identity;
}

static bool read_place(struct runtime_walk *walk, const struct php_frame *frame, struct cached_name *place)
{
    const struct php_function *function = &php_chain_of(walk)->function;
    char name[PHP_NAME_BYTES], class[PHP_NAME_BYTES], file[PHP_FILE_BYTES];
    if (!is_still_there(walk, frame))
        return false;
    uint64_t class_name = php_class_name(walk, function->scope);
    if ((function->scope && !class_name) || !read_text(walk, function->name, name, sizeof(name)) ||
        !read_text(walk, class_name, class, sizeof(class)) || !read_text(walk, function->file, file, sizeof(file)))
        return false;
    compose(place, name, class, file, function->first_line);
    return is_still_there(walk, frame);
}

bool php_functions_find(struct name_cache *names, struct runtime_walk *walk, const struct php_frame *frame,
                        struct cached_name *place)
{
    if (frame->first & PHP_FRAME_BY_ADDRESS)
        return read_place(walk, frame, place);
    struct name_key key = {php_head_of(walk)->realm, php_frame_identity(frame)};
    if (name_cache_find(names, key, place))
        return true;
    if (!read_place(walk, frame, place))
        return false;
    name_cache_put(names, key, place);
    return true;
}
