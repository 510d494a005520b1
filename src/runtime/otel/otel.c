/* OpenTelemetry's thread context. It is no language and has no frames, but it is found, loaded and read like one: a
 * process without the variable costs nothing. */
#include "base/text.h"
#include "elf/cursor.h"
#include "elf/thread_local.h"
#include "model/context_reading.h"
#include "process/resource.h"
#include "runtime/otel/record.h"
#include "runtime/runtime.h"

struct otel_module {
    struct runtime_module base;
    struct tls_place pointer;
};

struct otel {
    struct runtime base;
    atomic_size_t keys_asked_for;
};

static void destroy(struct attachment *attachment)
{
    free(attachment);
}

static struct runtime_module *analyse(struct runtime_context *context UNUSED, struct module *file_module)
{
    struct tls_place pointer = thread_local_find(file_module->file, "otel_thread_ctx_v1");
    struct otel_module *module = pointer.kind != TLS_NONE ? malloc(sizeof(*module)) : NULL;
    if (!module)
        return NULL;
    *module = (struct otel_module){{.attachment.destroy = destroy}, pointer};
    return &module->base;
}

static bool runs_on_musl(const struct program *program)
{
    bool found = false;
    for (size_t i = 0; !found && i < program->space.current.count; i++) {
        const char *path = program->space.current.items[i].module->source->path;
        found = text_starts_with(text_base_name(path), "ld-musl-") || text_ends_with(path, "musl/libc.so") ||
                text_ends_with(path, "musl/lib/libc.so");
    }
    return found;
}

static enum runtime_verdict attach(struct runtime_context *context UNUSED, const struct runtime_candidate *candidate,
                                   struct runtime **runtime)
{
    struct otel *otel = calloc(1, sizeof(*otel));
    if (!otel)
        return RUNTIME_NOT_READY;
    otel->base.attachment.destroy = destroy;
    struct tls_place *pointer = &((struct otel_settings *)&otel->base.settings)->pointer;
    *pointer = ((const struct otel_module *)candidate->module)->pointer;
    pointer->slot += candidate->mapping->bias;
    pointer->is_musl = runs_on_musl(candidate->program);
    resource_expect_published(candidate->program->resource);
    *runtime = &otel->base;
    return RUNTIME_ATTACHED;
}

static void begin(struct runtime *runtime UNUSED, struct runtime_walk *walk, const struct unwind_cursor *cursor UNUSED)
{
    otel_copy_record(walk);
}

/* The program publishes a key before it uses it, so one more look finds it. */
static void ask_for_key(struct otel *otel, struct program *program, size_t key)
{
    if (key < otel->keys_asked_for)
        return;
    otel->keys_asked_for = key + 1;
    resource_expect_published(program->resource);
}

static void read_context(struct runtime *runtime, struct program *program, const struct runtime_walk *walk,
                         struct context_reading *reading)
{
    const struct otel_record *record = (const struct otel_record *)walk->words;
    size_t copied_bytes = walk->word_count * sizeof(*walk->words);
    if (copied_bytes < sizeof(*record))
        return;
    context_reading_add_ids(reading, record->trace_id, record->span_id);
    size_t entry_bytes = MIN(MIN(record->entry_bytes, OTEL_MAX_ENTRY_BYTES), copied_bytes - sizeof(*record));
    reading->is_cut |= entry_bytes < record->entry_bytes;
    struct cursor entries = cursor_over(record + 1, entry_bytes);
    struct resource_attributes *published = entry_bytes ? resource_published(program->resource) : NULL;
    while (cursor_left(&entries)) {
        size_t key = cursor_u8(&entries);
        struct cursor value = cursor_take(&entries, cursor_u8(&entries));
        if (entries.failed)
            break;
        if (published && key < published->thread_keys.count)
            context_reading_add_label(reading, "otel_", published->thread_keys.items[key], SIZE_MAX,
                                      (const char *)value.at, cursor_left(&value));
        else
            ask_for_key((struct otel *)runtime, program, key);
    }
    resource_attributes_release(published);
}

const struct runtime_ops otel_runtime = {
    .path = "[otel]",
    .launcher = "ddtrace-run",
    .attaches_without_reading = true,
    .analyse = analyse,
    .attach = attach,
    .begin = begin,
    .read_context = read_context,
};
