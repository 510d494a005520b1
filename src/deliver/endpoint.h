/* One "[KIND=]URL" of --upload, or an OTLP kind alone. Errors never quote the URL, which may hold a password. */
#pragma once

#include "deliver/backend.h"
#include "deliver/otlp/variables.h"
#include "net/url.h"

struct endpoint {
    const struct backend *backend;
    const struct backend *kind; /* as it was written; a variable can make "otlp" go over gRPC */
    struct url url;
    bool has_whole_path;             /* it takes no route */
    struct otlp_variables variables; /* all zeros for other backends */
};

/* Reads only the kind. `url`, which may be NULL, gets the rest of the text, or NULL if the kind stands alone. */
const struct backend *endpoint_backend(const char *upload, const char **url, struct error *error);

int endpoint_parse(struct endpoint *endpoint, const char *upload, struct error *error);
void endpoint_clear(struct endpoint *endpoint);
