#include "model/sample_context.h"

#include <stdio.h>
#include <string.h>

const char *sample_context_request(struct sample_context context)
{
    const char *const ids[] = {context.trace_id, context.root_span_id, context.span_id};
    for (size_t i = 0; i < sizeof(ids) / sizeof(*ids); i++) {
        if (ids[i] && ids[i][0])
            return ids[i];
    }
    return NULL;
}

bool sample_context_next_label(const char **rest, struct program_label *label)
{
    const char *key = *rest ? strchr(*rest, '\n') : NULL, *value = key ? strchr(key, '\t') : NULL;
    if (!value)
        return false;
    *rest = strchrnul(value, '\n');
    snprintf(label->key, sizeof(label->key), "%.*s", (int)(value - key - 1), key + 1);
    snprintf(label->value, sizeof(label->value), "%.*s", (int)(*rest - value - 1), value + 1);
    return true;
}
