#include "process/module_cache.h"

#include <elf.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/auxv.h>
#include <xxhash.h>

#include "base/file.h"
#include "process/nameless_source.h"

/* Long enough to keep the symbols of a program that is run again and again. */
#define IDLE_NS (10 * NS_PER_S)
/* Several times what a program with its debug files takes. */
#define ORDINARY_BYTES (32 * KIB)

struct cached_module {
    struct elf_identity identity;
    struct module *module;
    struct file_key file;
    uint64_t used_ns;
    size_t bytes;
};

/* Only for the copy that the module keeps open: any other's inode number could be given to a new file. */
struct known_file {
    struct file_key file;
    struct module *module;
};

struct module_cache {
    struct symbolizer *symbolizer;
    struct profiler_counters *counters;
    struct log *log;
    struct hash_table modules;
    struct hash_table files;
    struct module *anonymous;
    struct module *vdso;
    uint32_t last_table_id;
    size_t bytes;
    size_t max_bytes;
    int told_code;
};

/* Every process of this word size has the same one as ours. */
static struct module *open_vdso(struct module_cache *cache)
{
    const Elf64_Ehdr *header = (const Elf64_Ehdr *)getauxval(AT_SYSINFO_EHDR);
    struct elf_file *file =
        header ? elf_file_from_memory(header, header->e_shoff + (size_t)header->e_shnum * header->e_shentsize, NULL)
               : NULL;
    struct code_source *source =
        file ? symbolizer_native_source(cache->symbolizer, file, "[vdso]", -1) : nameless_source_new("[vdso]");
    struct module *module = module_new(source, file, ++cache->last_table_id);
    elf_file_release(file);
    return module;
}

struct module_cache *module_cache_new(struct symbolizer *symbolizer, struct profiler_counters *counters,
                                      struct log *log, size_t max_bytes)
{
    struct module_cache *cache = malloc(sizeof(*cache));
    if (!cache)
        return NULL;
    *cache = (struct module_cache){.symbolizer = symbolizer,
                                   .counters = counters,
                                   .log = log,
                                   .max_bytes = max_bytes,
                                   .modules = HASH_TABLE_OF(struct cached_module, identity),
                                   .files = HASH_TABLE_OF(struct known_file, file)};
    cache->anonymous = module_new(nameless_source_new("[anon]"), NULL, 0);
    cache->vdso = open_vdso(cache);
    if (cache->anonymous && cache->vdso)
        return cache;
    module_cache_free(cache);
    return NULL;
}

void module_cache_free(struct module_cache *cache)
{
    if (!cache)
        return;
    for (size_t i = 0; i < cache->modules.count; i++)
        module_release(((struct cached_module *)hash_table_at(&cache->modules, i))->module);
    hash_table_clear(&cache->modules);
    hash_table_clear(&cache->files);
    module_release(cache->anonymous);
    module_release(cache->vdso);
    free(cache);
}

/* Files with swollen headers must leave room for the others. */
static bool has_room(struct module_cache *cache, size_t bytes, const char *path)
{
    if (cache->bytes + bytes <= (bytes > ORDINARY_BYTES ? cache->max_bytes / 2 : cache->max_bytes))
        return true;
    log_warning(cache->log, "too many files are mapped, so %s gets no names; raise --max-memory", path);
    return false;
}

static struct module *add_module(struct module_cache *cache, struct file_viewer viewer, struct elf_file *file,
                                 const struct mapping_report *report, const char *path)
{
    struct file_key key = report->file;
    struct elf_identity identity = elf_file_identity(file);
    struct cached_module *cached = hash_table_find(&cache->modules, &identity);
    if (cached && cached->module->file && !elf_file_changed(cached->module->file))
        return module_hold(cached->module);
    /* The rewritten copy stays listed under another key until the sweep, since processes may still map it. */
    while (hash_table_find(&cache->modules, &identity))
        identity.low++;

    int root_fd = mapped_file_open_root(viewer, report);
    struct code_source *source = symbolizer_native_source(cache->symbolizer, file, path, root_fd);
    file_close(&root_fd);
    size_t bytes = source ? symbolizer_source_bytes(source) : 0;
    if (!has_room(cache, bytes, path)) {
        code_source_release(source);
        return NULL;
    }
    struct module *module = module_new(source, file, ++cache->last_table_id);
    cached = module ? hash_table_insert(&cache->modules, &identity, NULL) : NULL;
    if (!cached) {
        module_release(module);
        return NULL;
    }
    *cached = (struct cached_module){identity, module, key, 0, bytes};
    cache->bytes += bytes;
    struct known_file *known = hash_table_insert(&cache->files, &key, NULL);
    if (known)
        known->module = module;
    return module_hold(module);
}

/* One for each path, however often it is mapped. */
static struct module *add_nameless(struct module_cache *cache, const char *path)
{
    XXH128_hash_t hash = XXH3_128bits(path, strlen(path));
    struct elf_identity identity = {hash.low64, hash.high64};
    struct cached_module *cached = hash_table_find(&cache->modules, &identity);
    if (cached)
        return module_hold(cached->module);
    size_t bytes = sizeof(*cached) + sizeof(struct module) + sizeof(struct code_source) + strlen(path);
    struct module *module = has_room(cache, bytes, path) ? module_new(nameless_source_new(path), NULL, 0) : NULL;
    cached = module ? hash_table_insert(&cache->modules, &identity, NULL) : NULL;
    if (!cached) {
        module_release(module);
        return NULL;
    }
    *cached = (struct cached_module){.identity = identity, .module = module, .bytes = bytes};
    cache->bytes += bytes;
    return module_hold(module);
}

/* Most causes are everyday ones, such as a program that has already gone. */
static void explain_unreadable(struct module_cache *cache, const char *path, uint32_t tid, const struct error *error)
{
    const char *advice = error->code == ETIMEDOUT ? "its file system does not answer"
                         : error->code == EMFILE  ? "too many files are open; raise the limit of ulimit -n"
                         : error->code == EACCES || error->code == EPERM
                             ? "reading it takes CAP_SYS_PTRACE and CAP_DAC_READ_SEARCH, and CAP_CHECKPOINT_RESTORE "
                               "if it was deleted"
                             : NULL;
    if (advice && error->code != cache->told_code) {
        cache->told_code = error->code;
        log_warning(cache->log, "no names for %s in process %u: %s", path, tid, advice);
    }
    log_debug(cache->log, "no symbols or unwind data for %s in process %u: %s", path, tid, error->text);
}

static struct module *open_module(struct module_cache *cache, struct file_viewer viewer,
                                  const struct mapping_report *report)
{
    char path[PATH_MAX];
    snprintf(path, sizeof(path), "%s", report->path);
    proc_trim_deleted(path);

    struct error error;
    int fd = mapped_file_open(viewer, report, &error);
    struct elf_file *file = fd < 0 ? NULL : elf_file_open(fd, &error);
    if (!file) {
        if (fd >= 0 && error.code == ENOEXEC)
            counter_add(cache->counters, files_malformed, 1);
        else
            counter_add(cache->counters, files_unreadable, 1);
        explain_unreadable(cache, path, viewer.tid, &error);
        return add_nameless(cache, path);
    }
    struct module *module = add_module(cache, viewer, file, report, path);
    elf_file_release(file);
    return module;
}

struct module *module_cache_get(struct module_cache *cache, struct file_viewer viewer,
                                const struct mapping_report *report)
{
    /* A 32-bit process has another vDSO, and it lies low. */
    if (!report->file.inode)
        return module_hold(strcmp(report->path, "[vdso]") == 0 && report->start > UINT32_MAX ? cache->vdso
                                                                                             : cache->anonymous);
    struct known_file *known = hash_table_find(&cache->files, &report->file);
    if (known && !elf_file_changed(known->module->file))
        return module_hold(known->module);
    return open_module(cache, viewer, report);
}

void module_cache_list_deleted(struct module_cache *cache, struct hash_table *deleted)
{
    for (size_t i = 0; i < cache->modules.count; i++) {
        struct cached_module *cached = hash_table_at(&cache->modules, i);
        if (module_is_deleted(cached->module))
            hash_table_insert(deleted, &cached->module, NULL);
    }
}

void module_cache_sweep(struct module_cache *cache, uint64_t now_ns,
                        void (*evicted)(void *context, struct module *module), void *context)
{
    for (size_t i = cache->modules.count; i--;) {
        struct cached_module *cached = hash_table_at(&cache->modules, i);
        bool mapped = atomic_load(&cached->module->references) > 1;
        if (mapped || !cached->used_ns)
            cached->used_ns = now_ns;
        bool is_crowded = cache->bytes > cache->max_bytes / 2;
        if (mapped || (now_ns - cached->used_ns < IDLE_NS && !is_crowded && !module_is_deleted(cached->module)))
            continue;
        struct known_file *known = hash_table_find(&cache->files, &cached->file);
        if (known && known->module == cached->module)
            hash_table_remove(&cache->files, known);
        cache->bytes -= cached->bytes;
        if (cached->module->file)
            evicted(context, cached->module);
        module_release(cached->module);
        hash_table_remove(&cache->modules, cached);
    }
}
