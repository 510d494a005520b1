/* The access options that apply to one upload, and the headers that they make. One thread at a time. */
#pragma once

#include "deliver/access_options.h"
#include "deliver/endpoint.h"
#include "net/http_client.h"

struct access;

/* Reads each file once, so that a mistake shows at the start. `position` counts the uploads from 1. */
struct access *access_new(const struct access_options *options, const struct endpoint *endpoint, size_t position,
                          struct error *error);
void access_free(struct access *access); /* accepts NULL */

/* Reads the files again. */
int access_refresh(struct access *access, struct error *error);

/* These hold until the next refresh. */
const char *const *access_headers(const struct access *access, size_t *count);
struct http_tls access_tls(const struct access *access);

/* The value as it was given, without its scope; NULL if there is none. */
const char *access_value(const struct access *access, enum access_option option);
bool access_can_rotate(const struct access *access);

/* Overwrites every secret in the text with asterisks: some servers quote the request in their errors. */
void access_redact(const struct access *access, char *text);
