#include "deliver/endpoint.h"

#include <stdio.h>
#include <string.h>

const struct backend *endpoint_backend(const char *upload, const char **url, struct error *error)
{
    const struct backend *alone = backend_find(upload, strlen(upload));
    if (alone && alone->is_otlp) {
        if (url)
            *url = NULL;
        return alone;
    }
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

static int take_address_from_variables(struct endpoint *endpoint, struct error *error)
{
    const struct backend *over_grpc = backend_find("otlp-grpc", strlen("otlp-grpc"));
    int is_grpc = endpoint->kind == over_grpc ? 1 : otlp_variables_choose_grpc(error);
    endpoint->backend = is_grpc > 0 ? over_grpc : endpoint->kind;
    endpoint->has_whole_path = true;
    return is_grpc < 0 ? -1 : otlp_variables_read_url(&endpoint->url, is_grpc, error);
}

int endpoint_parse(struct endpoint *endpoint, const char *upload, struct error *error)
{
    const char *url;
    const struct backend *kind = endpoint_backend(upload, &url, error);
    *endpoint = (struct endpoint){.backend = kind, .kind = kind};
    if (!kind || (url ? url_parse(&endpoint->url, url, error) : take_address_from_variables(endpoint, error)) < 0)
        return -1;
    if (!kind->is_otlp || otlp_variables_read(&endpoint->variables, &endpoint->url, error) == 0)
        return 0;
    endpoint_clear(endpoint);
    return -1;
}

void endpoint_clear(struct endpoint *endpoint)
{
    url_clear(&endpoint->url);
}
