/* Makes text from targets, files and servers safe to store and to print. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/macros.h"

/* Copies `input` up to its NUL or `input_bytes`, with U+FFFD for each byte of invalid UTF-8, of a control character
 * and of an invisible one, such as a change of direction. Cuts at a character's edge, always terminates, and returns
 * the length. Three times the input always fits. */
size_t text_clean(char *output, size_t output_bytes, const char *input, size_t input_bytes);

/* The same into a new string; NULL when out of memory. */
char *text_clean_copy(const char *input, size_t input_bytes);

/* Whether text_clean would leave these bytes as they are. */
bool text_is_clean(const char *input, size_t input_bytes);

/* Writes it as UTF-8, without a NUL. Returns the length, or 0 if it does not fit. */
size_t text_put_character(uint32_t character, char *text, size_t room);

/* Like sprintf into a new string; NULL when out of memory. */
char *text_format(const char *format, ...) PRINTF_LIKE(1, 2);

/* ASCII only, whatever locale a host has set. */
bool text_is_letter_or_digit(char character);

bool text_starts_with(const char *text, const char *prefix);
bool text_ends_with(const char *text, const char *suffix);

/* What follows the last slash. */
const char *text_base_name(const char *path);
