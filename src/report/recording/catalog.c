#include "report/recording/catalog.h"

#include <string.h>

#include "base/text.h"
#include "model/work_clues.h"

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
        .room = SIZE_MAX,
    };
    catalog_add_text(catalog, "");
    if (!catalog->failed)
        catalog_add_frame_named(catalog, "[no stack]");
    if (!catalog->failed)
        catalog_add_stack(catalog, NULL, 0);
    catalog_add_process(catalog, &(struct report_process_key){.pid = NO_ID});
    catalog_add_thread(catalog, (struct report_thread_key){.tid = NO_ID}, NULL);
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

static bool is_user_code(const struct frame_traits *traits)
{
    return traits->origin == ORIGIN_NATIVE || traits->origin == ORIGIN_RUNTIME;
}

/* The innermost function of the user's own, or `depth` if there is none. */
static size_t find_own_function(const struct catalog *catalog, const uint32_t *frames, size_t depth)
{
    bool interpreted = false, is_parked = strcmp(catalog_frame_name(catalog, frames[0]), "runtime.gopark") == 0;
    size_t first = 0;
    for (size_t i = 0; i < depth; i++) {
        const struct frame_traits *traits = &catalog_frame(catalog, frames[i])->traits;
        interpreted |= traits->origin == ORIGIN_RUNTIME;
        first = traits->is_lock ? i : first;
    }
    /* A program may itself be an installed package, or a stripped shell around its libraries. */
    size_t in_package = depth;
    for (size_t i = first; i < depth; i++) {
        const struct frame_traits *traits = &catalog_frame(catalog, frames[i])->traits;
        if (!is_user_code(traits) || traits->plumbing || (interpreted && traits->interpreter) ||
            (is_parked && traits->is_go_client))
            continue;
        if (traits->in_package)
            in_package = MIN(in_package, i);
        else if (in_package == depth || !(traits->unnamed || traits->interpreter))
            return i;
    }
    return in_package;
}

/* The innermost function outside the kernel, if possible one that says something; or the leaf. */
static size_t find_stand_in(const struct catalog *catalog, const uint32_t *frames, size_t depth)
{
    size_t innermost = depth;
    for (size_t i = 0; i < depth; i++) {
        const struct frame_traits *traits = &catalog_frame(catalog, frames[i])->traits;
        if (is_user_code(traits) && !traits->is_internal)
            return i;
        if (is_user_code(traits) && innermost == depth)
            innermost = i;
    }
    return innermost == depth ? 0 : innermost;
}

static struct report_stack describe_stack(const struct catalog *catalog, const uint32_t *frames, size_t depth)
{
    size_t own = find_own_function(catalog, frames, depth);
    struct report_stack stack = {.owner = (uint32_t)(own < depth ? own : find_stand_in(catalog, frames, depth))};
    const struct frame_traits *owner = &catalog_frame(catalog, frames[stack.owner])->traits;
    stack.has_own_function = own < depth && !owner->has_own_threads;
    stack.has_code = owner->origin != ORIGIN_MARKER;
    struct work_clues clues = {0};
    for (size_t i = 0; i < depth; i++) {
        const struct frame_traits *traits = &catalog_frame(catalog, frames[i])->traits;
        work_clues_add(&clues, traits);
        if (traits->origin == ORIGIN_MARKER) {
            const char *name = catalog_frame_name(catalog, frames[i]);
            stack.is_lost |= strcmp(name, "[lost]") == 0 || strcmp(name, "[overflow]") == 0;
            stack.is_swapped |= strcmp(name, "[swapped out]") == 0;
            stack.lacks_root |= strcmp(name, "[truncated]") == 0 || text_starts_with(name, "[unwind failed");
        }
    }
    stack.waits_for_work = work_clues_result(&clues) != WORK_CLUE_NONE;
    stack.is_mid_work = clues.is_in_job || (work_clues_is_deep(&clues) && !stack.waits_for_work);
    return stack;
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
    if (number == catalog->stacks.count)
        catalog->stacks.items[catalog->stacks.count++] = describe_stack(catalog, frames, depth);
    return number;
}

uint32_t catalog_add_folded_stack(struct catalog *catalog, const uint32_t *frames, size_t depth)
{
    if (!depth)
        return 0;
    uint32_t kept[] = {frames[describe_stack(catalog, frames, depth).owner],
                       catalog_add_frame_named(catalog, "[folded]")};
    return catalog_add_stack(catalog, kept, ARRAY_LENGTH(kept));
}

size_t catalog_stack_caller(const struct catalog *catalog, uint32_t stack, size_t position)
{
    const uint32_t *frames = catalog_stack_frames(catalog, stack);
    const struct report_frame *callee = catalog_frame(catalog, frames[position]);
    for (size_t i = position + 1; i < catalog_stack_depth(catalog, stack); i++) {
        const struct report_frame *frame = catalog_frame(catalog, frames[i]);
        bool is_its_interpreter = frame->traits.interpreter && callee->traits.origin == ORIGIN_RUNTIME;
        if (!frame->traits.plumbing && !is_its_interpreter && frame->traits.origin != ORIGIN_MARKER &&
            !frame->key.is_inlined && (!frame->traits.in_package || callee->traits.in_package) &&
            frame->key.name != callee->key.name)
            return i;
    }
    return 0;
}

static bool has_room(const struct catalog *catalog, const struct hash_table *table, const void *key)
{
    return catalog->processes.count + catalog->threads.count < catalog->room || hash_table_find(table, key);
}

uint32_t catalog_add_process(struct catalog *catalog, const struct report_process_key *key)
{
    if (key->pid < 0 || has_room(catalog, &catalog->processes, key))
        return add_entry(catalog, &catalog->processes, key);
    catalog->has_folded = true;
    return add_entry(catalog, &catalog->processes, &(struct report_process_key){FOLDED_ID, key->host, key->comm});
}

uint32_t catalog_add_pool_name(struct catalog *catalog, const char *thread_name)
{
    char pool[256];
    size_t length = 0;
    for (const char *at = thread_name; *at && length + 1 < sizeof(pool); length++) {
        size_t digits = strspn(at, "0123456789");
        pool[length] = (char)(digits ? '*' : *at);
        at += digits ?: 1;
    }
    pool[length] = '\0';
    return catalog_add_text(catalog, pool);
}

uint32_t catalog_add_thread(struct catalog *catalog, struct report_thread_key key, const char *name)
{
    if (catalog->failed)
        return 0;
    const struct report_process_key *process = &catalog_process(catalog, key.process)->key;
    if (key.tid != NO_ID && (process->pid == FOLDED_ID || !has_room(catalog, &catalog->threads, &key))) {
        catalog->has_folded = true;
        key.tid = FOLDED_ID;
    }
    bool is_of_pool = key.tid == FOLDED_ID && name && strcmp(name, catalog_text(catalog, process->comm)) != 0;
    uint32_t text = is_of_pool ? catalog_add_pool_name(catalog, name) : catalog_add_text(catalog, name);
    key.group = key.tid < 0 ? text : 0;
    uint32_t thread = add_entry(catalog, &catalog->threads, &key);
    if (text && !catalog->failed)
        catalog_thread(catalog, thread)->name = text;
    return thread;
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

enum wait_kind catalog_wait_kind(const char *name)
{
    enum wait_kind kind = 0;
    while (kind < WAIT_OTHER && strcmp(wait_kind_name(kind), name) != 0)
        kind++;
    return kind;
}

bool catalog_has_namesake(const struct catalog *catalog, uint32_t process)
{
    for (uint32_t other = 0; other < catalog->processes.count; other++)
        if (other != process &&
            catalog_process(catalog, other)->key.comm == catalog_process(catalog, process)->key.comm)
            return true;
    return false;
}

struct frame_traits catalog_traits_of_name(const struct catalog *catalog, const char *name, size_t length)
{
    uint32_t text = intern_table_find(&catalog->texts, name, length);
    const struct named_frame *named = hash_table_find(&catalog->frames_by_name, &text);
    return named ? catalog_frame(catalog, named->frame)->traits : (struct frame_traits){0};
}
