#include "deliver/access.h"

#include <string.h>
#include <strings.h>
#include <unistd.h>

#include "base/file.h"
#include "base/text.h"
#include "deliver/secret_text.h"
#include "net/base64.h"

/* A shorter match in a server's words is more likely chance than an echo. */
#define MIN_SECRET_BYTES 4

typedef ARRAY_OF(char *) strings;

struct access {
    strings values[ACCESS_OPTION_COUNT]; /* paths are absolute */
    bool skip_tls_verification;
    char *query;
    strings headers;
    strings secrets;
};

enum scope {
    SCOPE_OTHER_UPLOADS,
    SCOPE_ALL,
    SCOPE_KIND,
    SCOPE_POSITION,
};

/* Of the options in one group, an upload uses only the most narrowly scoped value. */
enum group {
    GROUP_NONE, /* it uses every value */
    GROUP_AUTHORIZATION,
    GROUP_API_KEY,
    GROUP_TENANT,
    GROUP_CA,
    GROUP_CERT,
    GROUP_KEY,
    GROUP_COUNT,
};

/* Takes the string, which is NULL if making it failed. */
static int keep(strings *list, char *text, struct error *error)
{
    if (text && array_push(list, text))
        return 0;
    free(text);
    return error_no_memory(error);
}

static void clear(strings *list)
{
    for (size_t i = 0; i < list->count; i++)
        free(list->items[i]);
    array_clear(list);
}

static int add_header(struct access *access, const char *start, const char *secret, struct error *error)
{
    if (secret_text_check(secret, error) < 0 || keep(&access->secrets, strdup(secret), error) < 0)
        return -1;
    size_t name_bytes = strcspn(start, ":") + 1;
    for (size_t i = 0; i < access->headers.count; i++) {
        if (strncasecmp(access->headers.items[i], start, name_bytes) == 0)
            return error_set(error, "the header %.*s is already set", (int)name_bytes - 1, start);
    }
    return keep(&access->headers, text_format("%s%s", start, secret), error);
}

static int check_word(const char *text, struct error *error)
{
    if (secret_text_check(text, error) < 0)
        return -1;
    for (; *text; text++) {
        if (*text <= ' ' || *text > '~' || *text == '"' || *text == '\'')
            return error_set(error, "it contains a space, a quote or a character outside ASCII");
    }
    return 0;
}

static int add_token(struct access *access, char *text, struct error *error)
{
    if (strncasecmp(text, "Bearer ", 7) == 0)
        text = secret_text_trim(text + 7);
    return check_word(text, error) < 0 ? -1 : add_header(access, "Authorization: Bearer ", text, error);
}

static int add_basic_auth(struct access *access, char *text, struct error *error)
{
    if (secret_text_check(text, error) < 0)
        return -1;
    const char *colon = strchr(text, ':');
    if (!colon)
        return error_set(error, "it must be USER:PASSWORD");
    if (keep(&access->secrets, strdup(colon[1] ? colon + 1 : text), error) < 0)
        return -1;
    char *encoded = base64_encode(text, strlen(text));
    int result = encoded ? add_header(access, "Authorization: Basic ", encoded, error) : error_no_memory(error);
    free(encoded);
    return result;
}

static int add_api_key(struct access *access, char *text, struct error *error)
{
    return check_word(text, error) < 0 ? -1 : add_header(access, "DD-API-KEY: ", text, error);
}

static int add_tenant(struct access *access, char *text, struct error *error)
{
    if (add_header(access, "X-Scope-OrgID: ", text, error) < 0)
        return -1;
    /* A tenant is no secret, and helps in a server's error. */
    free(access->secrets.items[--access->secrets.count]);
    return 0;
}

static int add_custom_header(struct access *access, char *text, struct error *error)
{
    const char *value = secret_text_header_value(text, error);
    if (!value)
        return -1;
    /* A server may quote the credential without the scheme before it. */
    const char *last_word = strrchr(value, ' ');
    if (last_word && keep(&access->secrets, strdup(last_word + 1), error) < 0)
        return -1;
    char *start = text_format("%.*s: ", (int)strcspn(text, ":"), text);
    int result = start ? add_header(access, start, value, error) : error_no_memory(error);
    free(start);
    return result;
}

static int add_header_lines(struct access *access, char *text, struct error *error)
{
    char *rest;
    unsigned count = 0;
    for (char *line = strtok_r(text, "\r\n", &rest); line; line = strtok_r(NULL, "\r\n", &rest)) {
        line = secret_text_trim(line);
        if (!line[0] || line[0] == '#')
            continue;
        count++;
        if (add_custom_header(access, line, error) < 0)
            return error_prefix(error, "header %u", count);
    }
    return count ? 0 : error_set(error, "it holds no header");
}

static const struct {
    const char *flag;
    enum group group;
    bool is_file;
    int (*add)(struct access *access, char *trimmed, struct error *error); /* NULL for a file that libcurl reads */
} option_table[ACCESS_OPTION_COUNT] = {
    [ACCESS_TOKEN] = {"--upload-token", GROUP_AUTHORIZATION, false, add_token},
    [ACCESS_TOKEN_FILE] = {"--upload-token-file", GROUP_AUTHORIZATION, true, add_token},
    [ACCESS_BASIC_AUTH] = {"--upload-basic-auth", GROUP_AUTHORIZATION, false, add_basic_auth},
    [ACCESS_BASIC_AUTH_FILE] = {"--upload-basic-auth-file", GROUP_AUTHORIZATION, true, add_basic_auth},
    [ACCESS_API_KEY] = {"--upload-api-key", GROUP_API_KEY, false, add_api_key},
    [ACCESS_API_KEY_FILE] = {"--upload-api-key-file", GROUP_API_KEY, true, add_api_key},
    [ACCESS_TENANT] = {"--upload-tenant", GROUP_TENANT, false, add_tenant},
    [ACCESS_HEADER] = {"--upload-header", GROUP_NONE, false, add_custom_header},
    [ACCESS_HEADER_FILE] = {"--upload-header-file", GROUP_NONE, true, add_header_lines},
    [ACCESS_CA_FILE] = {"--upload-ca-file", GROUP_CA, true, NULL},
    [ACCESS_CERT_FILE] = {"--upload-cert-file", GROUP_CERT, true, NULL},
    [ACCESS_KEY_FILE] = {"--upload-key-file", GROUP_KEY, true, NULL},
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
    return option_table[option].group == GROUP_API_KEY && !backend->api_key_route ? SCOPE_OTHER_UPLOADS : scope;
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
                return error_set(error, "%s applies to none of the uploads", option_table[option].flag);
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

static int keep_value(struct access *access, enum access_option option, const char *value, struct error *error)
{
    return keep(&access->values[option], option_table[option].is_file ? file_absolute_path(value) : strdup(value),
                error);
}

static int choose_values(struct access *access, const struct access_options *options, const struct endpoint *endpoint,
                         size_t position, struct error *error)
{
    struct choice choices[GROUP_COUNT] = {0};
    if (endpoint->url.credentials)
        choices[GROUP_AUTHORIZATION] =
            (struct choice){SCOPE_POSITION, ACCESS_BASIC_AUTH, endpoint->url.credentials, NULL};
    for (int option = 0; option < ACCESS_OPTION_COUNT; option++) {
        for (size_t i = 0; i < options->values[option].count; i++) {
            const char *value = options->values[option].items[i];
            enum scope scope = read_scope(option, &value, endpoint->backend, position);
            struct choice *choice = &choices[option_table[option].group];
            if (scope == SCOPE_OTHER_UPLOADS || scope < choice->scope)
                continue;
            bool rivals = scope == choice->scope && (int)choice->option != option;
            if (option_table[option].group != GROUP_NONE)
                *choice = (struct choice){scope, option, value, rivals ? option_table[choice->option].flag : NULL};
            else if (keep_value(access, option, value, error) < 0)
                return -1;
        }
    }
    for (const struct choice *choice = choices; choice < choices + GROUP_COUNT; choice++) {
        if (choice->rival_flag)
            return error_set(error, "%s and %s cannot apply to the same upload; put KIND= before their values",
                             choice->rival_flag, option_table[choice->option].flag);
        if (choice->value && keep_value(access, choice->option, choice->value, error) < 0)
            return -1;
    }
    if (access_value(access, ACCESS_KEY_FILE) && !access_value(access, ACCESS_CERT_FILE))
        return error_set(error, "--upload-key-file needs --upload-cert-file");
    return 0;
}

struct access *access_new(const struct access_options *options, const struct endpoint *endpoint, size_t position,
                          struct error *error)
{
    struct access *access = calloc(1, sizeof(*access));
    if (!access || !(access->query = strdup(endpoint->url.query ?: ""))) {
        free(access);
        error_no_memory(error);
        return NULL;
    }
    access->skip_tls_verification = options->skip_tls_verification;
    if (choose_values(access, options, endpoint, position, error) == 0 && access_refresh(access, error) == 0)
        return access;
    access_free(access);
    return NULL;
}

void access_free(struct access *access)
{
    if (!access)
        return;
    for (int option = 0; option < ACCESS_OPTION_COUNT; option++)
        clear(&access->values[option]);
    clear(&access->headers);
    clear(&access->secrets);
    free(access->query);
    free(access);
}

static int apply_value(struct access *access, enum access_option option, const char *value, struct error *error)
{
    if (!option_table[option].add)
        return faccessat(AT_FDCWD, value, R_OK, AT_EACCESS) < 0 ? error_set_errno(error, errno, "cannot read it") : 0;
    char *text = option_table[option].is_file ? secret_text_read(value, error) : strdup(value);
    if (!text)
        return option_table[option].is_file ? -1 : error_no_memory(error);
    int result = option_table[option].add(access, secret_text_trim(text), error);
    free(text);
    return result;
}

static int add_query_secrets(struct access *access, struct error *error)
{
    for (const char *field = access->query; *field; field += strspn(field, "&")) {
        size_t length = strcspn(field, "&");
        const char *equals = memchr(field, '=', length);
        const char *value = equals ? equals + 1 : field;
        field += length;
        if (keep(&access->secrets, strndup(value, (size_t)(field - value)), error) < 0)
            return -1;
    }
    return 0;
}

int access_refresh(struct access *access, struct error *error)
{
    clear(&access->headers);
    clear(&access->secrets);
    for (int option = 0; option < ACCESS_OPTION_COUNT; option++) {
        for (size_t i = 0; i < access->values[option].count; i++) {
            const char *value = access->values[option].items[i];
            bool is_file = option_table[option].is_file;
            if (apply_value(access, option, value, error) < 0)
                return error_prefix(error, "%s%s%s", option_table[option].flag, is_file ? " " : "",
                                    is_file ? value : "");
        }
    }
    return add_query_secrets(access, error);
}

const char *const *access_headers(const struct access *access, size_t *count)
{
    *count = access->headers.count;
    return (const char *const *)access->headers.items;
}

struct http_tls access_tls(const struct access *access)
{
    return (struct http_tls){access_value(access, ACCESS_CA_FILE), access_value(access, ACCESS_CERT_FILE),
                             access_value(access, ACCESS_KEY_FILE), access->skip_tls_verification};
}

const char *access_value(const struct access *access, enum access_option option)
{
    return access->values[option].count ? access->values[option].items[0] : NULL;
}

bool access_can_rotate(const struct access *access)
{
    for (int option = 0; option < ACCESS_OPTION_COUNT; option++) {
        if (option_table[option].is_file && access->values[option].count)
            return true;
    }
    return false;
}

void access_redact(const struct access *access, char *text)
{
    /* Any long run of a secret counts, since a reply may quote it cut short or with escapes in it. */
    enum {
        RUN_BYTES = 8
    };
    size_t length = strlen(text);
    char *original = strdup(text);
    if (!original) {
        text[0] = '\0';
        return;
    }
    for (size_t i = 0; i < access->secrets.count; i++) {
        const char *secret = access->secrets.items[i];
        size_t secret_bytes = strlen(secret);
        size_t run_bytes = MIN(secret_bytes, RUN_BYTES);
        for (size_t at = 0; run_bytes >= MIN_SECRET_BYTES && at + run_bytes <= length; at++) {
            if (memmem(secret, secret_bytes, original + at, run_bytes))
                memset(text + at, '*', run_bytes);
        }
    }
    free(original);
}
