#include "process/nameless_source.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/text.h"

static void describe(struct code_source *source, const uint64_t *addresses, size_t count, code_visitor *visit,
                     void *context)
{
    const char *module = strcmp(source->path, "[anon]") == 0 ? "anon" : text_base_name(source->path);
    for (size_t i = 0; i < count; i++) {
        char name[300];
        snprintf(name, sizeof(name), "%.255s+0x%" PRIx64, module, addresses[i] & ~(uint64_t)0xfff);
        visit(context, i, &(struct code_line){.function = name}, 1);
    }
}

static void destroy(struct code_source *source)
{
    free(source);
}

struct code_source *nameless_source_new(const char *path)
{
    static const struct code_source_ops ops = {.describe = describe, .destroy = destroy};
    size_t path_bytes = strlen(path) + 1;
    struct code_source *source = malloc(sizeof(*source) + path_bytes);
    if (source) {
        *source = (struct code_source){.ops = &ops,
                                       .references = 1,
                                       .kind = CODE_NATIVE,
                                       .path = memcpy(source + 1, path, path_bytes),
                                       .build_id = "",
                                       .limit = INT64_MAX};
    }
    return source;
}
