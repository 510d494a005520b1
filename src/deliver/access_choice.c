#include "deliver/access_choice.h"

#include <stdlib.h>
#include <string.h>

const struct access_row access_rows[ACCESS_OPTION_COUNT] = {
    [ACCESS_TOKEN] = {"--upload-token", ACCESS_GROUP_AUTHORIZATION, false},
    [ACCESS_TOKEN_FILE] = {"--upload-token-file", ACCESS_GROUP_AUTHORIZATION, true},
    [ACCESS_BASIC_AUTH] = {"--upload-basic-auth", ACCESS_GROUP_AUTHORIZATION, false},
    [ACCESS_BASIC_AUTH_FILE] = {"--upload-basic-auth-file", ACCESS_GROUP_AUTHORIZATION, true},
    [ACCESS_API_KEY] = {"--upload-api-key", ACCESS_GROUP_API_KEY, false},
    [ACCESS_API_KEY_FILE] = {"--upload-api-key-file", ACCESS_GROUP_API_KEY, true},
    [ACCESS_TENANT] = {"--upload-tenant", ACCESS_GROUP_TENANT, false},
    [ACCESS_HEADER] = {"--upload-header", ACCESS_GROUP_NONE, false},
    [ACCESS_HEADER_FILE] = {"--upload-header-file", ACCESS_GROUP_NONE, true},
    [ACCESS_CA_FILE] = {"--upload-ca-file", ACCESS_GROUP_CA, true},
    [ACCESS_CERT_FILE] = {"--upload-cert-file", ACCESS_GROUP_CERT, true},
    [ACCESS_KEY_FILE] = {"--upload-key-file", ACCESS_GROUP_KEY, true},
};

enum scope {
    SCOPE_OTHER_UPLOADS,
    SCOPE_ALL,
    SCOPE_KIND,
    SCOPE_POSITION,
};

/* Moves `value` past its scope. */
static enum scope read_scope(enum access_option option, const char **value, const struct backend *backend,
                             size_t position)
{
    const char *text = *value;
    size_t length = strcspn(text, "=");
    bool scoped = text[length] && text[length + 1];
    const struct backend *named = scoped ? backend_find(text, length) : NULL;
    enum scope scope = SCOPE_ALL;
    if (named)
        scope = named == backend ? SCOPE_KIND : SCOPE_OTHER_UPLOADS;
    else if (scoped && length && length <= 2 && strspn(text, "0123456789") == length)
        scope = strtoul(text, NULL, 10) == position ? SCOPE_POSITION : SCOPE_OTHER_UPLOADS;
    if (scope != SCOPE_ALL)
        *value += length + 1;
    return access_rows[option].group == ACCESS_GROUP_API_KEY && !backend->api_key_route ? SCOPE_OTHER_UPLOADS : scope;
}

int access_check_scopes(const struct access_options *options, const char *const *uploads, size_t upload_count,
                        struct error *error)
{
    for (int option = 0; upload_count && option < ACCESS_OPTION_COUNT; option++) {
        for (size_t i = 0; i < options->values[option].count; i++) {
            bool used = false;
            for (size_t upload = 0; upload < upload_count; upload++) {
                const char *value = options->values[option].items[i];
                const struct backend *backend = endpoint_backend(uploads[upload], NULL, error);
                if (!backend)
                    return error_prefix(error, "--upload");
                used |= read_scope(option, &value, backend, upload + 1) != SCOPE_OTHER_UPLOADS;
            }
            if (!used)
                return error_set(error, "%s applies to none of the uploads", access_rows[option].flag);
        }
    }
    return 0;
}

struct choice {
    enum scope scope;
    enum access_option option;
    const char *value;
    const char *rival_flag; /* another option with the same scope */
};

int access_choose(const struct access_options *options, const struct endpoint *endpoint, size_t position,
                  access_keeper *keep, void *context, struct error *error)
{
    struct choice choices[ACCESS_GROUP_COUNT] = {0};
    if (endpoint->url.credentials)
        choices[ACCESS_GROUP_AUTHORIZATION] =
            (struct choice){SCOPE_POSITION, ACCESS_BASIC_AUTH, endpoint->url.credentials, NULL};
    for (int option = 0; option < ACCESS_OPTION_COUNT; option++) {
        for (size_t i = 0; i < options->values[option].count; i++) {
            const char *value = options->values[option].items[i];
            enum scope scope = read_scope(option, &value, endpoint->kind, position);
            struct choice *choice = &choices[access_rows[option].group];
            if (scope == SCOPE_OTHER_UPLOADS || scope < choice->scope)
                continue;
            bool rivals = scope == choice->scope && (int)choice->option != option;
            if (access_rows[option].group != ACCESS_GROUP_NONE)
                *choice = (struct choice){scope, option, value, rivals ? access_rows[choice->option].flag : NULL};
            else if (keep(context, option, value, error) < 0)
                return -1;
        }
    }
    for (const struct choice *choice = choices; choice < choices + ACCESS_GROUP_COUNT; choice++) {
        if (choice->rival_flag)
            return error_set(error, "%s and %s cannot apply to the same upload; put KIND= before their values",
                             choice->rival_flag, access_rows[choice->option].flag);
        if (choice->value && keep(context, choice->option, choice->value, error) < 0)
            return -1;
    }
    if (choices[ACCESS_GROUP_KEY].value && !choices[ACCESS_GROUP_CERT].value)
        return error_set(error, "--upload-key-file needs --upload-cert-file");
    return 0;
}
