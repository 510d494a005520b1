/* Jansson's setters take over a value, and fail on a NULL value or object, so one flag can gather all failures. */
#pragma once

#include <jansson.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>

#include "base/text.h"

static inline json_t *json_clean_string(const char *text, size_t text_bytes)
{
    char *clean = text_clean_copy(text ? text : "", text_bytes);
    json_t *string = json_string(clean);
    free(clean);
    return string;
}

static inline void json_field(json_t *object, const char *key, json_t *value, bool *failed)
{
    *failed |= json_object_set_new(object, key, value) < 0;
}

static inline void json_number_field(json_t *object, const char *key, uint64_t number, bool *failed)
{
    json_field(object, key, json_integer((json_int_t)number), failed);
}

static inline void json_text_field(json_t *object, const char *key, const char *text, bool *failed)
{
    json_field(object, key, json_clean_string(text, SIZE_MAX), failed);
}

static inline void json_append(json_t *array, json_t *value, bool *failed)
{
    *failed |= json_array_append_new(array, value) < 0;
}
