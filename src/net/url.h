/* An http, https or unix URL, taken apart so that what may be secret can be kept out of messages. */
#pragma once

#include <stddef.h>

#include "base/error.h"

struct url {
    char *origin; /* "https://host:port" */
    char *host;
    char *path;        /* at least "/" */
    char *query;       /* without the "?", or NULL; may be secret */
    char *credentials; /* "user:password", decoded, or NULL */
    char *socket_path; /* for "unix:///path", or NULL */
};

/* The error never quotes the text. */
int url_parse(struct url *url, const char *text, struct error *error);
void url_clear(struct url *url);

/* Percent-encodes all but letters, digits and "-._~". Three times the input always fits. */
void url_escape(char *output, size_t output_bytes, const char *input);
/* Decodes in place. A "%" that begins no escape stays, and so does "%00". */
void url_unescape(char *text);
