/* One "[KIND=]URL" of --upload. Errors never quote the URL, which may hold a password. */
#pragma once

#include "deliver/backend.h"
#include "net/url.h"

struct endpoint {
    const struct backend *backend;
    struct url url;
};

/* Reads only the kind. `url`, which may be NULL, gets the rest of the text. */
const struct backend *endpoint_backend(const char *upload, const char **url, struct error *error);

int endpoint_parse(struct endpoint *endpoint, const char *upload, struct error *error);
void endpoint_clear(struct endpoint *endpoint);
