/* Any JIT compiler that lists its code in a perf map or a jitdump file, such as Node's. Such code keeps frame
 * pointers, so only its symbols are needed. */
#include <stdio.h>
#include <string.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/text.h"
#include "elf/parser.h"
#include "elf/safe_file.h"
#include "elf/safe_open.h"
#include "process/mapped_file.h"
#include "process/nameless_source.h"
#include "runtime/erlang/erlang.h"
#include "runtime/jit/erlang_symbol.h"
#include "runtime/jit/map_file.h"
#include "runtime/name_cache.h"
#include "runtime/runtime.h"

static const struct coverage_gap too_many_symbols = {
    PROFILES_ALL, COVERAGE_PARTIAL, "some symbols of its generated code do not fit in memory", "raise --max-memory"};
static const struct coverage_gap listed_too_fast = {
    PROFILES_ALL, COVERAGE_PARTIAL,
    "it listed generated code faster than Quartet will read, and such code has no symbols until the list is read",
    NULL};

struct jit_shared {
    atomic_size_t index_bytes;
    struct read_allowance allowance;
    struct system_clock clock;
    struct name_cache *names; /* of addresses in runs */
};

struct jit_runtime {
    struct runtime base;
    struct map_file file;
    uint64_t realm;
    bool told_of_overflow;
    bool told_of_length;
};

static void shared_free(void *shared)
{
    name_cache_free(((struct jit_shared *)shared)->names);
    free(shared);
}

static void *shared_new(const struct runtime_context *context)
{
    struct jit_shared *shared = calloc(1, sizeof(*shared));
    if (!shared || !(shared->names = name_cache_new(context->max_cache_bytes))) {
        free(shared);
        return NULL;
    }
    system_clock_init(&shared->clock);
    return shared;
}

static void destroy(struct attachment *attachment)
{
    struct jit_runtime *jit = (struct jit_runtime *)attachment;
    jit->file.allowance->file_count--;
    code_index_clear(&jit->file.index);
    safe_file_close(&jit->file.fd);
    free(jit);
}

/* A program announces its jitdump by mapping it as code. The copy holds its module, which is NULL if there is none. */
static struct mapping find_jitdump(struct program *program)
{
    struct mapping dump = {0};
    pthread_mutex_lock(&program->mutex);
    for (size_t i = 0; i < program->space.current.count && !dump.module; i++) {
        const struct mapping *mapping = &program->space.current.items[i];
        const char *name = text_base_name(mapping->module->source->path);
        if (!mapping->module->file && text_starts_with(name, "jit-") && text_ends_with(name, ".dump")) {
            dump = *mapping;
            module_hold(dump.module);
        }
    }
    pthread_mutex_unlock(&program->mutex);
    return dump;
}

static int open_perf_map(const struct program *program)
{
    struct proc_status process;
    if (!proc_read_status(program->pid, &process))
        return -1;
    char path[48];
    snprintf(path, sizeof(path), "/tmp/perf-%u.map", process.own_pid);
    int root_fd = process_access_open_root(program->access);
    int fd = root_fd < 0 ? -1 : safe_open_in_root(root_fd, path, NULL);
    file_close(&root_fd);
    /* Anyone can write to /tmp, and an earlier process with this id may have left its map. */
    struct stat status;
    if (fd >= 0 && (safe_file_status(fd, &status) < 0 || (status.st_uid != process.uid && status.st_uid != 0) ||
                    status.st_mtime + 1 < process.start_s))
        safe_file_close(&fd);
    return fd;
}

static uint64_t now_ns(const struct runtime_context *context)
{
    struct clock *clock = &((struct jit_shared *)context->shared)->clock.clock;
    return clock->now_ns(clock);
}

static enum runtime_verdict attach(struct runtime_context *context, const struct runtime_candidate *candidate,
                                   struct runtime **runtime)
{
    struct program *program = candidate->program;
    bool is_erlang = erlang_is_run_by(program);
    struct mapping dump = find_jitdump(program);
    /* A jitdump has times, but no runs. */
    int fd = is_erlang || !dump.module ? open_perf_map(program) : -1;
    bool is_jitdump = fd < 0 && dump.module;
    if (is_jitdump)
        fd = mapped_file_open((struct file_viewer){program->pid, program->parent_pid},
                              &(struct mapping_report){dump.start, dump.limit, 0, dump.file, dump.module->source->path},
                              NULL);
    module_release(dump.module);
    struct jit_runtime *jit = fd < 0 ? NULL : calloc(1, sizeof(*jit));
    if (!jit) {
        safe_file_close(&fd);
        return RUNTIME_NOT_READY;
    }
    jit->base.attachment.destroy = destroy;
    struct jit_shared *shared = context->shared;
    shared->allowance.file_count++;
    jit->file = (struct map_file){
        .fd = fd, .may_stall = safe_file_may_stall(fd), .is_jitdump = is_jitdump, .allowance = &shared->allowance};
    code_index_init(&jit->file.index, &shared->index_bytes, context->max_cache_bytes);
    jit->realm = name_cache_new_realm(shared->names);
    jit->file.by_runs = is_erlang && !is_jitdump;
    if (jit->file.by_runs)
        code_index_widen_pages(&jit->file.index);
    map_file_read(&jit->file, now_ns(context));
    *runtime = &jit->base;
    return RUNTIME_ATTACHED;
}

static void refresh(struct runtime *runtime, struct program *program)
{
    struct jit_runtime *jit = (struct jit_runtime *)runtime;
    map_file_read(&jit->file, now_ns(runtime->context));
    if (jit->file.gave_up)
        program_add_gap(program, &parser_gave_up_gap);
    if (jit->file.overflowed && !jit->told_of_overflow) {
        jit->told_of_overflow = true;
        program_add_gap(program, &too_many_symbols);
        counter_add(runtime->context->counters, symbols_shed, 1);
        log_warning(
            runtime->context->log,
            "some symbols of the generated code in process %u do not fit in memory; raise --max-memory to get them",
            program->pid);
    }
    if (jit->file.too_long && !jit->told_of_length) {
        jit->told_of_length = true;
        program_add_gap(program, &listed_too_fast);
        counter_add(runtime->context->counters, symbols_shed, 1);
        log_warning(runtime->context->log,
                    "generated code is listed faster than Quartet will read; process %u lacks symbols meanwhile",
                    program->pid);
    }
}

static bool name_in_run(struct jit_runtime *jit, const struct jit_code *run, uint64_t address,
                        char text[MAP_SYMBOL_MAX_BYTES + 1], struct code_line *line)
{
    struct name_cache *names = ((struct jit_shared *)jit->base.context->shared)->names;
    /* Realms count up from the lowest bit. */
    struct name_key key = {jit->realm ^ (uint64_t)run->text_hash << 31, address};
    struct cached_name name = {0};
    if (!name_cache_find(names, key, &name)) {
        struct jit_code function;
        if (!map_file_narrow(&jit->file, run, address, &function) ||
            !map_file_symbol(&jit->file, &function, text, line))
            return false;
        snprintf(name.function, sizeof(name.function), "%s", line->function);
        name_cache_put(names, key, &name);
    }
    snprintf(text, MAP_SYMBOL_MAX_BYTES + 1, "%s", name.function);
    *line = (struct code_line){.function = text};
    return true;
}

static bool find_name(struct jit_runtime *jit, uint64_t address, uint64_t time_ns, char text[MAP_SYMBOL_MAX_BYTES + 1],
                      struct code_line *line)
{
    struct map_file *file = &jit->file;
    /* Until the file has been read that far, a later line may still replace what the index has. */
    const struct jit_code *code = file->read_ns >= time_ns ? code_index_find(&file->index, address, time_ns) : NULL;
    if (!code ||
        !(file->by_runs ? name_in_run(jit, code, address, text, line) : map_file_symbol(file, code, text, line)))
        return false;
    if (!line->file)
        erlang_symbol_rewrite(text);
    return true;
}

static void translate(struct runtime *runtime, const struct runtime_sample *sample, struct runtime_stack *stack)
{
    struct jit_runtime *jit = (struct jit_runtime *)runtime;
    if (jit->file.read_ns < sample->time_ns)
        map_file_read(&jit->file, now_ns(runtime->context));
    for (size_t i = 0; i < sample->depth; i++) {
        char text[MAP_SYMBOL_MAX_BYTES + 1];
        struct code_line line;
        if (find_name(jit, sample->addresses[i], sample->time_ns, text, &line)) {
            runtime_stack_add_named(stack, runtime->context->symbols, &line);
            if (strcmp(line.function, ERLANG_SCHEDULER_LOOP) == 0) {
                stack->is_whole = true;
                return;
            }
        } else {
            const struct code_source *source = sample->frames[i].source;
            if (source && nameless_source_is_generated(source->path))
                counter_add(runtime->context->counters, jit_frames_unnamed, 1);
            runtime_stack_keep(stack, sample, i);
        }
    }
}

const struct runtime_ops jit_runtime = {
    .path = "[jit]",
    .shared_new = shared_new,
    .shared_free = shared_free,
    .attach = attach,
    .refresh = refresh,
    .translate = translate,
};
