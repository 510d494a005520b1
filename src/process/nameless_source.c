#include "process/nameless_source.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/text.h"

bool nameless_source_is_generated(const char *path)
{
    return text_starts_with(path, "[anon") || text_starts_with(path, "/memfd:") ||
           text_starts_with(path, "/dev/zero") || text_starts_with(path, "/SYSV");
}

static void describe(struct code_source *source, const uint64_t *addresses, size_t count, code_visitor *visit,
                     void *context)
{
    /* Its addresses differ from run to run, so they would keep profiles from merging. */
    if (nameless_source_is_generated(source->path)) {
        for (size_t i = 0; i < count; i++)
            visit(context, i, &(struct code_line){.function = GENERATED_CODE_NAME}, 1);
        return;
    }
    for (size_t i = 0; i < count; i++) {
        char name[300];
        snprintf(name, sizeof(name), "%.255s+0x%" PRIx64, text_base_name(source->path),
                 addresses[i] & ~(uint64_t)0xfff);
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
