#include "report/catalog.h"

#include <string.h>

#include "base/text.h"

struct named_frame {
    uint32_t name;
    uint32_t frame;
};

static uint32_t fail(struct catalog *catalog)
{
    catalog->failed = true;
    return 0;
}

static uint32_t add_entry(struct catalog *catalog, struct hash_table *table, const void *key)
{
    void *entry = hash_table_insert(table, key, NULL);
    return entry ? hash_table_index(table, entry) : fail(catalog);
}

bool catalog_init(struct catalog *catalog)
{
    *catalog = (struct catalog){
        .frames = HASH_TABLE_OF(struct report_frame, key),
        .frames_by_name = HASH_TABLE_OF(struct named_frame, name),
        .processes = HASH_TABLE_OF(struct report_process, key),
        .threads = HASH_TABLE_OF(struct report_thread, key),
        .contexts = HASH_SET_OF(struct report_context),
    };
    catalog_add_text(catalog, "");
    if (!catalog->failed)
        catalog_add_frame_named(catalog, "[no stack]");
    if (!catalog->failed)
        catalog_add_stack(catalog, NULL, 0);
    catalog_add_process(catalog, &(struct report_process_key){.pid = NO_ID});
    catalog_add_thread(catalog, &(struct report_thread_key){.tid = NO_ID});
    catalog_add_context(catalog, &(struct report_context){.wait = NO_WAIT});
    return !catalog->failed;
}

void catalog_clear(struct catalog *catalog)
{
    intern_table_clear(&catalog->texts);
    hash_table_clear(&catalog->frames);
    hash_table_clear(&catalog->frames_by_name);
    intern_table_clear(&catalog->stack_frames);
    array_clear(&catalog->stacks);
    hash_table_clear(&catalog->processes);
    hash_table_clear(&catalog->threads);
    hash_table_clear(&catalog->contexts);
}

uint32_t catalog_add_text(struct catalog *catalog, const char *text)
{
    if (!text)
        return 0;
    size_t length = strlen(text);
    uint32_t number = intern_table_find(&catalog->texts, text, length);
    if (number != INTERN_NONE)
        return number;
    char *clean = text_clean_copy(text, length);
    number = clean ? intern_table_add(&catalog->texts, clean, strlen(clean)) : INTERN_NONE;
    free(clean);
    return number == INTERN_NONE ? fail(catalog) : number;
}

uint32_t catalog_add_frame(struct catalog *catalog, const struct report_frame_key *key)
{
    bool created;
    struct report_frame *frame = hash_table_insert(&catalog->frames, key, &created);
    if (!frame)
        return fail(catalog);
    uint32_t number = hash_table_index(&catalog->frames, frame);
    if (!created)
        return number;
    frame->traits = frame_traits_of(catalog_text(catalog, key->name), catalog_text(catalog, key->file),
                                    catalog_text(catalog, key->module));
    struct named_frame *named = hash_table_insert(&catalog->frames_by_name, &key->name, &created);
    if (!named)
        return fail(catalog);
    if (created || key->module)
        named->frame = number;
    return number;
}

uint32_t catalog_add_frame_named(struct catalog *catalog, const char *name)
{
    struct report_frame_key key = {.name = catalog_add_text(catalog, name)};
    const struct named_frame *named = hash_table_find(&catalog->frames_by_name, &key.name);
    if (named) {
        key = catalog_frame(catalog, named->frame)->key;
        key.line = key.is_inlined = 0;
    }
    return catalog_add_frame(catalog, &key);
}

/* The innermost function of the user's own; failing that, the innermost outside the kernel, or the leaf. */
static uint32_t find_owner(const struct catalog *catalog, const uint32_t *frames, size_t depth)
{
    bool interpreted = false;
    for (size_t i = 0; i < depth; i++)
        interpreted |= catalog_frame(catalog, frames[i])->traits.origin == ORIGIN_RUNTIME;
    size_t fallback = depth;
    for (size_t i = 0; i < depth; i++) {
        const struct frame_traits *traits = &catalog_frame(catalog, frames[i])->traits;
        if (traits->origin == ORIGIN_KERNEL || traits->origin == ORIGIN_MARKER)
            continue;
        if (!traits->plumbing && !(interpreted && traits->interpreter))
            return (uint32_t)i;
        if (fallback == depth || (catalog_frame(catalog, frames[fallback])->traits.unnamed && !traits->unnamed))
            fallback = i;
    }
    return fallback == depth ? 0 : (uint32_t)fallback;
}

uint32_t catalog_add_stack(struct catalog *catalog, const uint32_t *frames, size_t depth)
{
    static const uint32_t no_stack = 0;
    if (!depth) {
        frames = &no_stack;
        depth = 1;
    }
    if (!array_reserve(&catalog->stacks, catalog->stacks.count + 1))
        return fail(catalog);
    uint32_t number = intern_table_add(&catalog->stack_frames, frames, depth * sizeof(*frames));
    if (number == INTERN_NONE)
        return fail(catalog);
    if (number < catalog->stacks.count)
        return number;

    struct report_stack stack = {.owner = find_owner(catalog, frames, depth)};
    for (size_t i = 0; i < depth; i++) {
        const struct frame_traits *traits = &catalog_frame(catalog, frames[i])->traits;
        /* Further out, a worker's loop is just the caller of whatever the work waits for. */
        stack.waits_for_work |= traits->waits_for_work && i <= stack.owner;
        if (traits->origin == ORIGIN_MARKER) {
            const char *name = catalog_frame_name(catalog, frames[i]);
            stack.is_lost |= strcmp(name, "[lost]") == 0 || strcmp(name, "[overflow]") == 0;
        }
    }
    catalog->stacks.items[catalog->stacks.count++] = stack;
    return number;
}

size_t catalog_stack_caller(const struct catalog *catalog, uint32_t stack, size_t position)
{
    const uint32_t *frames = catalog_stack_frames(catalog, stack);
    const struct report_frame *callee = catalog_frame(catalog, frames[position]);
    for (size_t i = position + 1; i < catalog_stack_depth(catalog, stack); i++) {
        const struct report_frame *frame = catalog_frame(catalog, frames[i]);
        bool is_its_interpreter = frame->traits.interpreter && callee->traits.origin == ORIGIN_RUNTIME;
        if (!frame->traits.plumbing && !is_its_interpreter && frame->traits.origin != ORIGIN_MARKER &&
            !frame->key.is_inlined && frame->key.name != callee->key.name)
            return i;
    }
    return 0;
}

uint32_t catalog_add_process(struct catalog *catalog, const struct report_process_key *key)
{
    return add_entry(catalog, &catalog->processes, key);
}

uint32_t catalog_add_thread(struct catalog *catalog, const struct report_thread_key *key)
{
    return add_entry(catalog, &catalog->threads, key);
}

uint32_t catalog_add_context(struct catalog *catalog, const struct report_context *context)
{
    return add_entry(catalog, &catalog->contexts, context);
}

uint32_t catalog_find_type(const struct catalog *catalog, const char *name)
{
    for (uint32_t type = 0; type < catalog->type_count; type++)
        if (strcmp(catalog_text(catalog, catalog->types[type].name), name) == 0)
            return type;
    return NO_TYPE;
}
