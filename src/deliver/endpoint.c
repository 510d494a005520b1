#include "deliver/endpoint.h"

#include <stdio.h>
#include <string.h>

const struct backend *endpoint_backend(const char *upload, const char **url, struct error *error)
{
    /* An "=" after the scheme belongs to the URL. */
    size_t length = strcspn(upload, "=:/");
    bool has_kind = upload[length] == '=';
    if (url)
        *url = has_kind ? upload + length + 1 : upload;
    const struct backend *backend = has_kind ? backend_find(upload, length) : backends[0];
    if (backend)
        return backend;
    char known[256] = "";
    for (size_t i = 0, used = 0; backends[i]; i++)
        used += (size_t)snprintf(known + used, sizeof(known) - used, "%s%s", i ? ", " : "", backends[i]->name);
    error_set(error, "unknown kind \"%.*s\"; the kinds are %s", (int)MIN(length, 32), upload, known);
    return NULL;
}

int endpoint_parse(struct endpoint *endpoint, const char *upload, struct error *error)
{
    const char *url;
    *endpoint = (struct endpoint){.backend = endpoint_backend(upload, &url, error)};
    return endpoint->backend ? url_parse(&endpoint->url, url, error) : -1;
}

void endpoint_clear(struct endpoint *endpoint)
{
    url_clear(&endpoint->url);
}
