#include "model/attribute.h"

#include <string.h>

#define FORMAT(id, name, type, profiles, flags) {name, ATTRIBUTE_IS_##type, profiles, flags},

const struct attribute_format attribute_formats[ATTRIBUTE_COUNT] = {ATTRIBUTES(FORMAT)};

#define CHECK(id, name, type, profiles, flags) \
    _Static_assert(!((flags)&KEPT_BY_SERIES) || ATTRIBUTE_IS_##type == ATTRIBUTE_IS_TEXT, "a series has only texts");
ATTRIBUTES(CHECK)

enum attribute attribute_named(const char *name, size_t length)
{
    for (enum attribute attribute = 0; attribute < ATTRIBUTE_COUNT; attribute++) {
        const char *known = attribute_formats[attribute].name;
        if (strncmp(known, name, length) == 0 && !known[length])
            return attribute;
    }
    return ATTRIBUTE_COUNT;
}

bool label_key_is_reserved(const char *key)
{
    static const char *const of_processes[] = {"comm",      "service_name", "hostname", "container_id",
                                               "container", "namespace",    "pod"};
    for (size_t i = 0; i < sizeof(of_processes) / sizeof(*of_processes); i++) {
        if (strcmp(of_processes[i], key) == 0)
            return true;
    }
    /* pprof's own readers give these a meaning. */
    return attribute_named(key, strlen(key)) != ATTRIBUTE_COUNT || strncmp(key, "pprof::", strlen("pprof::")) == 0;
}
