#include "deliver/batch_manifest.h"

#include <jansson.h>
#include <string.h>

#include "base/text.h"

static int read_profile_list(const json_t *list, unsigned *profiles, struct error *error)
{
    *profiles = 0;
    if (!json_is_array(list))
        return error_set(error, "\"profiles\" is not a list");
    for (size_t i = 0; i < json_array_size(list); i++) {
        const char *name = json_string_value(json_array_get(list, i));
        int kind = 0;
        while (kind < PROFILE_COUNT && (!name || strcmp(name, profile_formats[kind].file_name) != 0))
            kind++;
        if (kind == PROFILE_COUNT)
            return error_set(error, "entry %zu of \"profiles\" is not a profile that this release knows", i + 1);
        *profiles |= PROFILE_BIT(kind);
    }
    return 0;
}

static int read_fields(json_t *root, struct batch *batch, unsigned *profiles, struct error *error)
{
    json_error_t failure;
    json_int_t version, seq, start_ns, end_ns;
    json_t *list;
    if (json_unpack_ex(root, &failure, 0, "{sI}", "format_version", &version) < 0)
        return error_set(error, "%s", failure.text);
    if (version < 1 || version > BATCH_FORMAT_VERSION)
        return error_set(error, "format version %lld needs a newer Quartet", version);
    if (json_unpack_ex(root, &failure, 0, "{sIsIsIso}", "seq", &seq, "start_ns", &start_ns, "end_ns", &end_ns,
                       "profiles", &list) < 0)
        return error_set(error, "%s", failure.text);
    if (seq < 0 || start_ns < 0 || end_ns < start_ns)
        return error_set(error, "\"seq\", \"start_ns\" or \"end_ns\" is out of range");
    batch->seq = (uint64_t)seq;
    batch->start_ns = (uint64_t)start_ns;
    batch->end_ns = (uint64_t)end_ns;
    return read_profile_list(list, profiles, error);
}

int batch_manifest_read(struct batch *batch, unsigned *profiles, struct error *error)
{
    json_error_t failure;
    json_t *root = json_loadb((const char *)batch->manifest.bytes, batch->manifest.size, 0, &failure);
    if (!root)
        return error_set(error, "line %d: %s", failure.line, failure.text);
    int result = read_fields(root, batch, profiles, error);
    json_decref(root);
    return result;
}

/* As Quartet writes it, where it needs no escape. Jansson's parser can abort when an allocation fails, so an agent
 * keeps away from it. */
static bool find_plain_hostname(const struct blob *manifest, char *hostname, size_t hostname_bytes)
{
    static const char key[] = "\n \"hostname\": \"";
    const char *line = manifest->size ? memmem(manifest->bytes, manifest->size, key, strlen(key)) : NULL;
    if (!line)
        return false;
    const char *name = line + strlen(key);
    const char *end = memchr(name, '"', manifest->size - (size_t)(name - (const char *)manifest->bytes));
    if (!end || memchr(name, '\\', (size_t)(end - name)))
        return false;
    text_clean(hostname, hostname_bytes, name, (size_t)(end - name));
    return true;
}

void batch_manifest_hostname(const struct batch *batch, char *hostname, size_t hostname_bytes)
{
    if (find_plain_hostname(&batch->manifest, hostname, hostname_bytes))
        return;
    json_t *root = json_loadb((const char *)batch->manifest.bytes, batch->manifest.size, 0, NULL);
    const char *name = json_string_value(json_object_get(root, "hostname"));
    text_clean(hostname, hostname_bytes, name ? name : "", hostname_bytes);
    json_decref(root);
}

static bool parse_program_labels(const struct blob *manifest, struct intern_table *keys)
{
    json_error_t failure;
    json_t *root = json_loadb((const char *)manifest->bytes, manifest->size, 0, &failure);
    const json_t *list = json_object_get(root, "program_labels");
    bool fits = root || json_error_code(&failure) != json_error_out_of_memory;
    for (size_t i = 0; fits && i < json_array_size(list); i++) {
        const char *key = json_string_value(json_array_get(list, i));
        fits = !key || intern_table_add(keys, key, strlen(key)) != INTERN_NONE;
    }
    json_decref(root);
    return fits;
}

/* Without the parser where it can, as the host's name is. */
bool batch_manifest_program_labels(const struct batch *batch, struct intern_table *keys)
{
    static const char name[] = "\"program_labels\"", opening[] = "\n \"program_labels\": [", indent[] = "\n  \"";
    const struct blob *manifest = &batch->manifest;
    if (!manifest->size || !memmem(manifest->bytes, manifest->size, name, strlen(name)))
        return true;
    const char *at = memmem(manifest->bytes, manifest->size, opening, strlen(opening));
    const char *end = (const char *)manifest->bytes + manifest->size;
    for (at = at ? at + strlen(opening) : end; end - at > (ptrdiff_t)strlen(indent);) {
        const char *key = at + strlen(indent), *quote = memchr(key, '"', (size_t)(end - key - 1));
        if (memcmp(at, indent, strlen(indent)) != 0 || !quote || memchr(key, '\\', (size_t)(quote - key)))
            break;
        if (intern_table_add(keys, key, (size_t)(quote - key)) == INTERN_NONE)
            return false;
        at = quote + 1 + (quote[1] == ',');
    }
    return (at < end && *at == ']') || (end - at >= 3 && memcmp(at, "\n ]", 3) == 0) ||
           parse_program_labels(manifest, keys);
}
