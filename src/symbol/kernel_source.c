#include "symbol/kernel_source.h"

#include <bpf/bpf.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <xxhash.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/hash_table.h"
#include "base/text.h"
#include "model/coverage.h"
#include "symbol/kernel_lookup.h"
#include "symbol/kernel_symbols.h"
#include "symbol/line_cache.h"
#include "symbol/readable_name.h"

/* Where the list of BPF programs is not ours to see, this is how long a new one can go unnoticed. */
#define BLIND_RELOAD_NS (60 * NS_PER_S)
#define MAX_BPF_PROGRAMS 65536
#define FAMILIAR_NS (60 * NS_PER_S)
#define MAX_FAMILIAR_ADDRESSES 4096

struct familiar_address {
    uint64_t address;
};

struct kernel_source {
    struct code_source source;
    const char *kallsyms_path;
    size_t max_bytes;
    struct log *log;
    pthread_mutex_t mutex;
    int program_fd; /* where there is one, nothing below is used */
    struct kernel_symbols table;
    uint64_t loaded_code;       /* the fingerprint that the table or the cache is good for */
    struct line_cache *cache;   /* takes the table's place when that does not fit */
    struct hash_table familiar; /* addresses outside the image that were named while the table was current */
    uint64_t familiar_since_ns;
    bool cache_provisional;
    bool unreadable;
};

/* Changes when a module or a BPF program comes or goes, at a small fraction of the cost of reading the symbols. */
static uint64_t fingerprint_loaded_code(void)
{
    uint64_t hash = 1;
    FILE *modules = fopen("/proc/modules", "re");
    for (char line[1024]; modules && fgets(line, sizeof(line), modules);) {
        const char *address = strstr(line, " 0x");
        hash = XXH3_64bits_withSeed(line, strcspn(line, " "), hash);
        if (address)
            hash = XXH3_64bits_withSeed(address, strlen(address), hash);
    }
    if (modules)
        fclose(modules);
    uint32_t id = 0;
    for (int i = 0; i < MAX_BPF_PROGRAMS && bpf_prog_get_next_id(id, &id) == 0; i++)
        hash = XXH3_64bits_withSeed(&id, sizeof(id), hash);
    return errno == ENOENT ? hash : hash + clock_monotonic_ns() / BLIND_RELOAD_NS;
}

/* `module` is in brackets, or NULL. */
static void visit_symbol(const char *symbol, size_t length, const char *module, size_t index, code_visitor *visit,
                         void *context)
{
    char system_name[READABLE_NAME_BYTES];
    char name[READABLE_NAME_BYTES];
    struct code_line line = {.function = "[kernel]"};
    if (length) {
        snprintf(system_name, sizeof(system_name), "%.*s", (int)length, symbol);
        readable_name(system_name, name);
        line = (struct code_line){.function = name, .system_name = system_name, .file = module};
    }
    visit(context, index, &line, 1);
}

static void visit_program(int program_fd, const uint64_t *addresses, size_t count, code_visitor *visit, void *context)
{
    for (size_t i = 0; i < count; i++) {
        struct kernel_lookup lookup = {.address = addresses[i]};
        LIBBPF_OPTS(bpf_test_run_opts, run, .ctx_in = &lookup, .ctx_size_in = sizeof(lookup));
        const char *text = (const char *)lookup.text;
        bool is_named = bpf_prog_test_run_opts(program_fd, &run) == 0 && !text_starts_with(text, "0x");
        size_t length = is_named ? strcspn(text, " ") : 0;
        visit_symbol(text, length, text[length] ? text + length + 1 : NULL, i, visit, context);
    }
}

static void visit_table(const struct kernel_symbols *table, const uint64_t *addresses, size_t count,
                        code_visitor *visit, void *context)
{
    for (size_t i = 0; i < count; i++) {
        const char *entry = kernel_symbols_find(table, addresses[i]) ?: "";
        size_t length = strcspn(entry, "\t");
        visit_symbol(entry, length, entry[length] ? entry + length + 1 : NULL, i, visit, context);
    }
}

static void report_failure(struct kernel_source *kernel, const struct error *error)
{
    kernel->unreadable = error->code == EPERM || error->code == EACCES || error->code == ENOENT;
    static const struct coverage_gap hidden = {PROFILES_ALL, COVERAGE_PARTIAL, "kernel frames have no symbols",
                                               "give Quartet CAP_SYSLOG, and set kernel.kptr_restrict below 2"};
    if (kernel->unreadable)
        kernel->source.symbols_gap = &hidden;
    log_warning(kernel->log, "kernel frames have no symbols: %s%s", error->text,
                error->code == EPERM ? "; that takes CAP_SYSLOG, and kernel.kptr_restrict below 2" : "");
}

static void find_by_streaming(void *finder_context, const uint64_t *addresses, size_t count, code_visitor *visit,
                              void *context)
{
    struct kernel_source *kernel = finder_context;
    struct kernel_symbols table = {0};
    struct error error;
    kernel->cache_provisional = kernel_symbols_load_only(&table, kernel->kallsyms_path, addresses, count, &error) != 0;
    if (kernel->cache_provisional)
        report_failure(kernel, &error);
    visit_table(&table, addresses, count, visit, context);
    kernel_symbols_clear(&table);
}

/* Reading the symbols takes a tenth of a second, and where programs keep being loaded every batch would. Other code
 * can hardly have come to stand, so soon, at each of the very addresses that were named before. Notes the new ones. */
static bool are_all_familiar(struct kernel_source *kernel, const uint64_t *addresses, size_t count)
{
    uint64_t now_ns = clock_monotonic_ns();
    if (now_ns - kernel->familiar_since_ns > FAMILIAR_NS || kernel->familiar.count >= MAX_FAMILIAR_ADDRESSES) {
        hash_table_clear(&kernel->familiar);
        kernel->familiar_since_ns = now_ns;
    }
    bool are_all = kernel->table.symbols.count && !kernel->table.image_only;
    for (size_t i = 0; kernel->table.symbols.count && i < count; i++) {
        bool is_new = true;
        if (addresses[i] >= kernel->table.image_start && addresses[i] < kernel->table.image_limit)
            continue;
        are_all &= kernel->familiar.count < MAX_FAMILIAR_ADDRESSES &&
                   hash_table_insert(&kernel->familiar, &addresses[i], &is_new) && !is_new;
    }
    return are_all;
}

static void refresh_table(struct kernel_source *kernel, const uint64_t *addresses, size_t count)
{
    struct kernel_symbols *table = &kernel->table;
    if (addresses[0] >= table->image_start && addresses[count - 1] < table->image_limit)
        return;
    if (are_all_familiar(kernel, addresses, count))
        return;
    uint64_t loaded_code = fingerprint_loaded_code();
    bool current = loaded_code == kernel->loaded_code && table->symbols.count && !table->image_only;
    kernel->loaded_code = loaded_code;
    struct error error;
    if (current || kernel->cache ||
        kernel_symbols_load(table, kernel->kallsyms_path, addresses, count, kernel->max_bytes, &error) == 0)
        return;
    if (error.code == E2BIG)
        kernel->cache = line_cache_new(kernel->max_bytes);
    else
        report_failure(kernel, &error);
}

static void describe(struct code_source *source, const uint64_t *addresses, size_t count, code_visitor *visit,
                     void *context)
{
    struct kernel_source *kernel = CONTAINER_OF(source, struct kernel_source, source);
    if (!count)
        return;
    pthread_mutex_lock(&kernel->mutex);
    if (kernel->program_fd < 0 && !kernel->unreadable)
        refresh_table(kernel, addresses, count);
    if (kernel->program_fd >= 0) {
        visit_program(kernel->program_fd, addresses, count, visit, context);
    } else if (kernel->cache && !kernel->unreadable) {
        struct line_query query = {kernel->loaded_code, find_by_streaming, kernel, &kernel->cache_provisional};
        line_cache_describe(kernel->cache, &query, addresses, count, visit, context);
    } else {
        visit_table(&kernel->table, addresses, count, visit, context);
    }
    pthread_mutex_unlock(&kernel->mutex);
}

static void destroy(struct code_source *source)
{
    struct kernel_source *kernel = CONTAINER_OF(source, struct kernel_source, source);
    file_close(&kernel->program_fd);
    kernel_symbols_clear(&kernel->table);
    line_cache_free(kernel->cache);
    hash_table_clear(&kernel->familiar);
    pthread_mutex_destroy(&kernel->mutex);
    free(kernel);
}

struct code_source *kernel_source_new(const char *kallsyms_path, size_t max_bytes, struct log *log)
{
    static const struct code_source_ops ops = {.describe = describe, .destroy = destroy};
    struct kernel_source *kernel = malloc(sizeof(*kernel));
    if (!kernel)
        return NULL;
    *kernel = (struct kernel_source){
        .source = {.ops = &ops,
                   .references = 1,
                   .kind = CODE_KERNEL,
                   .path = "[kernel.kallsyms]",
                   .build_id = "",
                   .start = 1ULL << 63,
                   .limit = UINT64_MAX},
        .kallsyms_path = kallsyms_path,
        .max_bytes = max_bytes,
        .log = log,
        .program_fd = -1,
        .familiar = HASH_TABLE_OF(struct familiar_address, address),
        .mutex = PTHREAD_MUTEX_INITIALIZER,
    };
    return &kernel->source;
}

void kernel_source_use_program(struct code_source *source, int program_fd)
{
    struct kernel_source *kernel = CONTAINER_OF(source, struct kernel_source, source);
    /* The program would name them all the same, against the wish of whoever hid them. */
    int own_fd = kernel_symbols_are_shown(kernel->kallsyms_path) ? fcntl(program_fd, F_DUPFD_CLOEXEC, 0) : -1;
    pthread_mutex_lock(&kernel->mutex);
    file_close(&kernel->program_fd);
    kernel->program_fd = own_fd;
    pthread_mutex_unlock(&kernel->mutex);
}
