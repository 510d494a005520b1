/* Reads secrets and headers as people save and type them. Errors never quote the text. */
#pragma once

#include "base/error.h"

/* The file's text in new memory, without a byte order mark. */
char *secret_text_read(const char *path, struct error *error);

/* Cuts off white space at both ends, in place, and returns the start. */
char *secret_text_trim(char *text);

/* Whether trimmed text is one line that a header can carry. */
int secret_text_check(const char *text, struct error *error);

/* Checks a trimmed "Name: value", and returns where the value starts; NULL on failure. */
const char *secret_text_header_value(const char *line, struct error *error);
