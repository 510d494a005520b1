#include "runtime/python/functions.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <xxhash.h>

#include "base/hash_table.h"
#include "runtime/python/lines.h"
#include "runtime/python/qualified_name.h"

#define MAX_LINE_TABLE_BYTES (64 * KIB)
#define MAX_READS 8192

struct function {
    uint32_t first_line;
    uint32_t table_bytes;
    uint16_t name_bytes;
    uint16_t file_bytes;
    bool has_lines;
    char text[]; /* name, file and table of lines */
};

struct known_function {
    uint64_t digest; /* of its content */
    struct function *function;
};

struct code_key {
    uint64_t address;
    uint32_t cookie;
    uint32_t program;
};

struct known_code {
    struct code_key key;
    uint64_t digest;
};

struct python_functions {
    pthread_mutex_t mutex; /* never held while a target is read, which can stall */
    size_t max_table_bytes;
    struct hash_table codes;
    struct hash_table functions;
    size_t function_bytes;
    uint64_t last_serial;
};

struct python_functions *python_functions_new(size_t max_bytes)
{
    struct python_functions *functions = malloc(sizeof(*functions));
    if (functions) {
        *functions = (struct python_functions){.mutex = PTHREAD_MUTEX_INITIALIZER,
                                               .max_table_bytes = max_bytes / 2,
                                               .codes = HASH_TABLE_OF(struct known_code, key),
                                               .functions = HASH_TABLE_OF(struct known_function, digest)};
    }
    return functions;
}

static void forget_functions(struct python_functions *functions)
{
    for (size_t i = 0; i < functions->functions.count; i++)
        free(((struct known_function *)hash_table_at(&functions->functions, i))->function);
    hash_table_clear(&functions->functions);
    functions->function_bytes = 0;
}

void python_functions_free(struct python_functions *functions)
{
    if (!functions)
        return;
    forget_functions(functions);
    hash_table_clear(&functions->codes);
    pthread_mutex_destroy(&functions->mutex);
    free(functions);
}

uint64_t python_functions_next_serial(struct python_functions *functions)
{
    return __atomic_add_fetch(&functions->last_serial, 1, __ATOMIC_RELAXED);
}

static bool describe(const struct python_functions *functions, uint64_t digest, unsigned minor, int32_t offset,
                     struct python_place *place)
{
    const struct known_function *known = hash_table_find(&functions->functions, &digest);
    if (!known)
        return false;
    const struct function *function = known->function;
    const char *file = function->text + function->name_bytes;
    memcpy(place->function, function->text, function->name_bytes);
    memcpy(place->file, file, function->file_bytes);
    place->first_line = function->first_line;
    struct python_lines lines = {minor, function->first_line, (const uint8_t *)file + function->file_bytes,
                                 function->table_bytes};
    place->line = function->has_lines ? python_line_at(&lines, offset) : 0;
    return true;
}

static void keep_function(struct python_functions *functions, uint64_t digest, const struct python_place *place,
                          const struct python_lines *lines)
{
    if (hash_table_find(&functions->functions, &digest))
        return;
    if (functions->function_bytes + hash_table_bytes(&functions->functions) > functions->max_table_bytes)
        forget_functions(functions);
    struct function head = {lines->first_line, (uint32_t)lines->table_bytes, (uint16_t)(strlen(place->function) + 1),
                            (uint16_t)(strlen(place->file) + 1), lines->minor != 0};
    size_t bytes = sizeof(head) + head.name_bytes + head.file_bytes + head.table_bytes;
    struct function *function = malloc(bytes);
    struct known_function *known = function ? hash_table_insert(&functions->functions, &digest, NULL) : NULL;
    if (!known) {
        free(function);
        return;
    }
    *function = head;
    char *end = mempcpy(function->text, place->function, head.name_bytes);
    memcpy(mempcpy(end, place->file, head.file_bytes), lines->table, head.table_bytes);
    known->function = function;
    functions->function_bytes += bytes;
}

static void keep_code(struct python_functions *functions, const struct code_key *key, uint64_t digest)
{
    if (functions->codes.count == functions->codes.capacity &&
        hash_table_bytes(&functions->codes) > functions->max_table_bytes / 2)
        hash_table_clear(&functions->codes);
    struct known_code *known = hash_table_insert(&functions->codes, key, NULL);
    if (known)
        known->digest = digest;
}

static uint64_t digest_of(const struct python_place *place, const struct python_lines *lines)
{
    uint64_t digest = XXH3_64bits_withSeed(lines->table, lines->table_bytes, lines->first_line * 256UL + lines->minor);
    digest = XXH3_64bits_withSeed(place->file, strlen(place->file), digest);
    return XXH3_64bits_withSeed(place->function, strlen(place->function), digest);
}

/* Sets the place's texts. Returns the table of lines, for the caller to free, or NULL. */
static uint8_t *read_code(struct python_reader *reader, struct runtime_walk *walk, const struct python_frame *frame,
                          struct python_place *place, struct python_lines *lines)
{
    const struct python_layout *layout = &reader->settings->layout;
    if (python_read_code(walk, frame->code) != frame->cookie ||
        python_reader_kind(reader, frame->code) != PYTHON_CODE ||
        !python_reader_string(reader, python_field(walk, layout->code_name), place->function,
                              sizeof(place->function)) ||
        !python_reader_string(reader, python_field(walk, layout->code_file), place->file, sizeof(place->file)))
        return NULL;
    *lines =
        (struct python_lines){reader->settings->minor, (uint32_t)python_field(walk, layout->code_first_line), NULL, 0};
    uint8_t *table =
        python_reader_bytes(reader, python_field(walk, layout->code_lines), MAX_LINE_TABLE_BYTES, &lines->table_bytes);
    lines->table = table;
    /* The target has been running meanwhile. */
    if (python_read_code(walk, frame->code) == frame->cookie)
        return table;
    free(table);
    return NULL;
}

static bool learn(struct python_functions *functions, struct runtime_walk *walk, const struct python_frame *frame,
                  const struct code_key *key, struct python_place *place)
{
    struct python_reader reader = {
        .access = walk->access, .settings = python_settings_of(walk), .reads_left = MAX_READS};
    struct python_lines lines;
    uint8_t *table = read_code(&reader, walk, frame, place, &lines);
    if (!table)
        return false;
    uint64_t digest = digest_of(place, &lines);
    pthread_mutex_lock(&functions->mutex);
    keep_code(functions, key, digest);
    bool known = describe(functions, digest, lines.minor, frame->offset, place);
    pthread_mutex_unlock(&functions->mutex);
    if (!known) {
        if (lines.minor < PYTHON_LIGHT_FRAMES_MINOR)
            python_qualify_name(&reader, frame->code, frame->globals, place->function, sizeof(place->function));
        place->first_line = lines.first_line;
        place->line = python_line_at(&lines, frame->offset);
        pthread_mutex_lock(&functions->mutex);
        keep_function(functions, digest, place, &lines);
        pthread_mutex_unlock(&functions->mutex);
    }
    free(table);
    return true;
}

bool python_functions_find(struct python_functions *functions, struct runtime_walk *walk,
                           const struct python_frame *frame, struct python_place *place)
{
    const struct python_settings *settings = python_settings_of(walk);
    struct code_key key = {frame->code, frame->cookie, (uint32_t)settings->serial};
    pthread_mutex_lock(&functions->mutex);
    const struct known_code *code = hash_table_find(&functions->codes, &key);
    bool known = code && describe(functions, code->digest, settings->minor, frame->offset, place);
    pthread_mutex_unlock(&functions->mutex);
    return known || learn(functions, walk, frame, &key, place);
}

void python_functions_take_note(struct python_functions *functions, const struct python_settings *settings,
                                const struct python_note *note)
{
    struct python_place place;
    snprintf(place.function, sizeof(place.function), "%.*s", (int)sizeof(note->function), note->function);
    snprintf(place.file, sizeof(place.file), "%.*s", (int)sizeof(note->file), note->file);
    struct python_lines no_lines = {.first_line = note->first_line, .table = (const uint8_t *)""};
    struct code_key key = {note->code & ~PYTHON_WORD_FLAGS, note->cookie, (uint32_t)settings->serial};
    uint64_t digest = digest_of(&place, &no_lines);
    pthread_mutex_lock(&functions->mutex);
    keep_code(functions, &key, digest);
    keep_function(functions, digest, &place, &no_lines);
    pthread_mutex_unlock(&functions->mutex);
}
