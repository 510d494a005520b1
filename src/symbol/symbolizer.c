#include "symbol/symbolizer.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/queue.h>
#include <xxhash.h>

#include "base/file.h"
#include "base/text.h"
#include "model/coverage.h"
#include "symbol/call_sites.h"
#include "symbol/debuginfod.h"
#include "symbol/kernel_source.h"
#include "symbol/line_cache.h"
#include "symbol/name_reader.h"

/* The budget goes in equal shares to the kernel's table, the cache, the idle readers and the lookup in progress. */
#define BUDGET_SHARES 4
/* Each may hold two descriptors. */
#define MAX_IDLE_READERS 64
#define DOWNLOAD_PATIENCE_NS (1 * NS_PER_S)

static const struct coverage_gap rewritten_file = {
    PROFILES_ALL, COVERAGE_PARTIAL, "a file was overwritten while in use, so its frames have no names",
    "restart the program; replace files by renaming, not by writing into them"};
static const struct coverage_gap shed_names = {PROFILES_ALL, COVERAGE_PARTIAL,
                                               "some names or lines do not fit in memory", "raise --max-memory"};

struct native_source {
    struct code_source source;
    struct symbolizer *symbolizer;
    struct elf_file *file;
    struct debug_files target_debug; /* from the target's root, which is gone by the time that names are wanted */
    uint64_t cache_owner;
    bool changed;
    bool provisional; /* its names are not the file's best: it changed, or a download is under way */
    bool shedding_reported;
    bool go_version_reported;
    /* Under the symbolizer's idle_mutex; NULL while a lookup has it. */
    struct name_reader *idle_reader;
    size_t idle_bytes;
    TAILQ_ENTRY(native_source) idle_link;
    char path[];
};

struct symbolizer {
    struct log *log;
    struct profiler_counters *counters;
    size_t share_bytes;
    int own_root_fd;
    struct code_source *kernel;
    struct debuginfod *debuginfod; /* or NULL */

    pthread_mutex_t lookup_mutex;
    struct line_cache *cache;

    /* Apart from lookup_mutex, so that releasing a source never waits for a lookup. */
    pthread_mutex_t idle_mutex;
    TAILQ_HEAD(, native_source) idle; /* least recently used first */
    size_t idle_bytes;
    size_t idle_count;
};

/* Needs idle_mutex. */
static struct name_reader *unlink_reader(struct native_source *native)
{
    struct symbolizer *symbolizer = native->symbolizer;
    struct name_reader *reader = native->idle_reader;
    if (reader) {
        TAILQ_REMOVE(&symbolizer->idle, native, idle_link);
        symbolizer->idle_bytes -= native->idle_bytes;
        symbolizer->idle_count--;
        native->idle_reader = NULL;
    }
    return reader;
}

static struct name_reader *take_idle_reader(struct native_source *native)
{
    pthread_mutex_lock(&native->symbolizer->idle_mutex);
    struct name_reader *reader = unlink_reader(native);
    pthread_mutex_unlock(&native->symbolizer->idle_mutex);
    return reader;
}

static void download_missing(struct native_source *native, struct debug_files *debug)
{
    struct debuginfod *client = native->symbolizer->debuginfod;
    if (!debug->separate && !debug_files_has_dwarf(native->file))
        debug->separate = debuginfod_find(client, elf_file_build_id(native->file), &native->provisional);
    char id[ELF_BUILD_ID_BYTES];
    if (!debug->supplement && debug_files_supplement_id(debug->separate ? debug->separate : native->file, id))
        debug->supplement = debuginfod_find(client, id, &native->provisional);
}

static struct name_reader *open_reader(struct native_source *native)
{
    struct symbolizer *symbolizer = native->symbolizer;
    debug_files_verify(&native->target_debug, native->file);
    struct debug_files debug = debug_files_hold(&native->target_debug);
    debug_files_find_installed(&debug, native->file, native->path, symbolizer->own_root_fd);
    debug_files_verify(&debug, native->file);
    native->provisional = false;
    if (symbolizer->debuginfod)
        download_missing(native, &debug);
    struct name_reader *reader =
        name_reader_new(native->file, &debug, text_base_name(native->path), symbolizer->share_bytes);
    debug_files_release(&debug);
    return reader;
}

/* NULL if the file can no longer be trusted, or memory is short. */
static struct name_reader *borrow_reader(struct native_source *native)
{
    struct name_reader *reader = take_idle_reader(native);
    bool had_changed = native->changed;
    native->changed = elf_file_changed(native->file); /* an intact copy may have taken its place */
    native->provisional |= native->changed;
    if (native->changed != had_changed)
        native->source.names_gap = native->changed ? &rewritten_file : NULL;
    if (native->changed && !had_changed) {
        counter_add(native->symbolizer->counters, files_malformed, 1);
        log_warning(native->symbolizer->log, "%s was rewritten while in use; its frames have no names", native->path);
    }
    if (reader && !native->provisional)
        return reader;
    name_reader_free(reader);
    return native->changed ? NULL : open_reader(native);
}

static void report_trouble(struct native_source *native, struct name_trouble trouble)
{
    struct symbolizer *symbolizer = native->symbolizer;
    if (trouble.shed)
        counter_add(symbolizer->counters, symbols_shed, 1);
    if (trouble.shed && !native->shedding_reported)
        log_warning(symbolizer->log, "some names or lines of %s do not fit in memory; raise --max-memory to get them",
                    native->path);
    if (trouble.unknown_go_version && !native->go_version_reported)
        log_warning(symbolizer->log, "%s was built by a Go version that Quartet cannot read; showing native frames",
                    native->path);
    if (trouble.shed)
        native->source.names_gap = &shed_names;
    native->shedding_reported |= trouble.shed;
    native->go_version_reported |= trouble.unknown_go_version;
}

static void return_reader(struct native_source *native, struct name_reader *reader)
{
    struct symbolizer *symbolizer = native->symbolizer;
    report_trouble(native, name_reader_take_trouble(reader));
    pthread_mutex_lock(&symbolizer->idle_mutex);
    native->idle_reader = reader;
    native->idle_bytes = name_reader_bytes(reader);
    TAILQ_INSERT_TAIL(&symbolizer->idle, native, idle_link);
    symbolizer->idle_bytes += native->idle_bytes;
    symbolizer->idle_count++;
    while (symbolizer->idle_bytes > symbolizer->share_bytes || symbolizer->idle_count > MAX_IDLE_READERS)
        name_reader_free(unlink_reader(TAILQ_FIRST(&symbolizer->idle)));
    pthread_mutex_unlock(&symbolizer->idle_mutex);
}

static void find_code(void *finder_context, const uint64_t *addresses, size_t count, code_visitor *visit, void *context)
{
    struct native_source *native = finder_context;
    struct name_reader *reader = borrow_reader(native);
    bool described = reader && name_reader_describe(reader, addresses, count, visit, context);
    if (reader)
        return_reader(native, reader);
    for (size_t i = 0; !described && i < count; i++) {
        char name[READABLE_NAME_BYTES];
        name_without_symbol(text_base_name(native->path), addresses[i], name);
        visit(context, i, &(struct code_line){.function = name}, 1);
    }
}

static void find_variables(void *finder_context, const uint64_t *addresses, size_t count, code_visitor *visit,
                           void *context)
{
    struct native_source *native = finder_context;
    struct name_reader *reader = borrow_reader(native);
    for (size_t i = 0; i < count; i++) {
        char name[READABLE_NAME_BYTES] = "";
        if (reader)
            name_reader_name_variable(reader, addresses[i], name);
        visit(context, i, &(struct code_line){.function = name}, 1);
    }
    if (reader)
        return_reader(native, reader);
}

static void look_up(struct code_source *source, line_finder *find, const uint64_t *addresses, size_t count,
                    code_visitor *visit, void *context)
{
    struct native_source *native = CONTAINER_OF(source, struct native_source, source);
    struct symbolizer *symbolizer = native->symbolizer;
    pthread_mutex_lock(&symbolizer->lookup_mutex);
    struct line_query query = {native->cache_owner + (find == find_variables), find, native, &native->provisional};
    line_cache_describe(symbolizer->cache, &query, addresses, count, visit, context);
    pthread_mutex_unlock(&symbolizer->lookup_mutex);
}

static void describe(struct code_source *source, const uint64_t *addresses, size_t count, code_visitor *visit,
                     void *context)
{
    look_up(source, find_code, addresses, count, visit, context);
}

static void copy_name(void *context, UNUSED size_t index, const struct code_line *lines, UNUSED size_t count)
{
    snprintf(context, READABLE_NAME_BYTES, "%s", lines[0].function);
}

static bool name_variable(struct code_source *source, uint64_t address, char *name, size_t name_bytes)
{
    char found[READABLE_NAME_BYTES] = "";
    look_up(source, find_variables, &address, 1, copy_name, found);
    snprintf(name, name_bytes, "%s", found);
    return found[0];
}

static size_t list_calls(struct code_source *source, uint64_t address, struct call_site *calls, size_t capacity)
{
    return call_sites_list(CONTAINER_OF(source, struct native_source, source)->file, address, calls, capacity);
}

static void destroy(struct code_source *source)
{
    struct native_source *native = CONTAINER_OF(source, struct native_source, source);
    name_reader_free(take_idle_reader(native));
    debug_files_release(&native->target_debug);
    elf_file_release(native->file);
    free(native);
}

/* Made from the content, so that a program that is started again and again finds its names still cached. */
static uint64_t make_cache_owner(const struct native_source *native)
{
    const char *module = text_base_name(native->path);
    uint64_t owner = XXH3_64bits(module, strlen(module));
    const struct elf_file *files[] = {native->file, native->target_debug.separate, native->target_debug.supplement};
    for (size_t i = 0; i < ARRAY_LENGTH(files); i++) {
        struct elf_identity identity = files[i] ? elf_file_identity(files[i]) : (struct elf_identity){0};
        owner = XXH3_64bits_withSeed(&identity, sizeof(identity), owner);
    }
    return owner;
}

struct code_source *symbolizer_native_source(struct symbolizer *symbolizer, struct elf_file *file, const char *path,
                                             int root_fd)
{
    static const struct code_source_ops ops = {describe, name_variable, destroy, list_calls};
    size_t path_bytes = strlen(path) + 1;
    struct native_source *native = calloc(1, sizeof(*native) + path_bytes);
    if (!native)
        return NULL;
    memcpy(native->path, path, path_bytes);
    struct elf_range code = elf_file_code(file);
    native->source = (struct code_source){
        .ops = &ops,
        .references = 1,
        .kind = CODE_NATIVE,
        .path = native->path,
        .build_id = elf_file_build_id(file),
        .start = code.address,
        .limit = code.address + code.size,
        .file_offset = code.offset,
    };
    native->symbolizer = symbolizer;
    native->file = elf_file_hold(file);
    debug_files_find(&native->target_debug, file, path, root_fd);
    native->cache_owner = make_cache_owner(native);
    return &native->source;
}

size_t symbolizer_source_bytes(struct code_source *source)
{
    const struct native_source *native = CONTAINER_OF(source, struct native_source, source);
    const struct elf_file *files[] = {native->file, native->target_debug.separate, native->target_debug.supplement};
    size_t bytes = sizeof(*native) + strlen(native->path);
    for (size_t i = 0; i < ARRAY_LENGTH(files); i++)
        bytes += files[i] ? elf_file_bytes(files[i]) : 0;
    return bytes;
}

struct debug_files symbolizer_source_debug_files(struct code_source *source)
{
    return debug_files_hold(&CONTAINER_OF(source, struct native_source, source)->target_debug);
}

struct code_source *symbolizer_kernel_source(struct symbolizer *symbolizer)
{
    return symbolizer->kernel;
}

struct symbolizer *symbolizer_new(const struct symbolizer_config *config, struct error *error)
{
    struct symbolizer *symbolizer = malloc(sizeof(*symbolizer));
    if (!symbolizer) {
        error_no_memory(error);
        return NULL;
    }
    size_t share_bytes = config->max_bytes / BUDGET_SHARES;
    *symbolizer = (struct symbolizer){
        .log = config->log,
        .counters = config->counters,
        .share_bytes = share_bytes,
        .own_root_fd = open("/", O_PATH | O_DIRECTORY | O_CLOEXEC),
        .kernel = kernel_source_new("/proc/kallsyms", share_bytes, config->log),
        .lookup_mutex = PTHREAD_MUTEX_INITIALIZER,
        .cache = line_cache_new(share_bytes),
        .idle_mutex = PTHREAD_MUTEX_INITIALIZER,
    };
    TAILQ_INIT(&symbolizer->idle);
    const char *urls = config->debuginfod_urls;
    if (!symbolizer->kernel || !symbolizer->cache)
        error_no_memory(error);
    else if (!urls || (symbolizer->debuginfod = debuginfod_new(urls, DOWNLOAD_PATIENCE_NS, config->log, error)))
        return symbolizer;
    symbolizer_free(symbolizer);
    return NULL;
}

void symbolizer_free(struct symbolizer *symbolizer)
{
    if (!symbolizer)
        return;
    pthread_mutex_destroy(&symbolizer->idle_mutex);
    line_cache_free(symbolizer->cache);
    pthread_mutex_destroy(&symbolizer->lookup_mutex);
    debuginfod_free(symbolizer->debuginfod);
    code_source_release(symbolizer->kernel);
    file_close(&symbolizer->own_root_fd);
    free(symbolizer);
}
