#include "cli/doctor/process_check.h"

#include <string.h>

#include "base/budget.h"
#include "base/file.h"
#include "cli/doctor/findings.h"
#include "cli/doctor/process_trial.h"
#include "elf/go_table.h"
#include "engine/perf/access.h"
#include "process/process_table.h"
#include "runtime/detector.h"
#include "runtime/unread_runtimes.h"
#include "symbol/debug_files.h"

#define MEMORY_BYTES (128 * MIB)

struct check_state {
    struct program *program;
    const char *engine;
    json_t *coverage; /* NULL if it could not be recorded */
    struct error failure;
    json_t *files;
    unsigned unreadable;
    unsigned without_names;
    unsigned without_rules;
};

/* NULL if only exported functions have symbols. */
static const char *symbols_of(const struct module *module, uint32_t pid)
{
    struct debug_files debug = {0};
    int root_fd = proc_open_root(pid);
    debug_files_find(&debug, module->file, module->source->path, root_fd);
    debug_files_verify(&debug, module->file);
    struct elf_range section;
    const char *symbols = debug_files_has_dwarf(module->file)                          ? "debug information"
                          : debug.separate                                             ? "debug file"
                          : go_table_is_likely(module->file)                           ? "Go's table"
                          : elf_file_section(module->file, ".symtab", &section)        ? "symbol table"
                          : elf_file_section(module->file, ".gnu_debugdata", &section) ? "symbol table"
                                                                                       : NULL;
    debug_files_release(&debug);
    file_close(&root_fd);
    return symbols;
}

/* NULL if the rules have to be inferred. */
static const char *rules_of(const struct module *module)
{
    return go_table_is_likely(module->file)           ? "Go's table"
           : unwind_table_has_eh_frame(module->table) ? ".eh_frame"
                                                      : NULL;
}

static void examine_files(struct check_state *check_state)
{
    const struct address_space *space = &check_state->program->space;
    struct hash_table seen = HASH_SET_OF(struct module *);
    for (size_t i = 0; i < space->current.count; i++) {
        const struct module *module = space->current.items[i].module;
        bool is_new = false;
        if (!space->current.items[i].file.inode || !hash_table_insert(&seen, &module, &is_new) || !is_new)
            continue;
        const char *symbols = module->file ? symbols_of(module, check_state->program->pid) : "unreadable";
        const char *rules = module->file ? rules_of(module) : "unreadable";
        check_state->unreadable += !module->file;
        check_state->without_names += !symbols;
        check_state->without_rules += !rules;
        json_array_append_new(check_state->files,
                              json_pack("{so ss ss ss}", "path", finding_text(module->source->path), "build_id",
                                        module->source->build_id, "symbols", symbols ? symbols : "exports only",
                                        "unwind", rules ? rules : "inferred"));
    }
    hash_table_clear(&seen);
}

static json_t *judge_files(const struct check_state *check_state, unsigned lacking, const char *what,
                           const char *remedy)
{
    char detail[128];
    size_t count = json_array_size(check_state->files);
    if (!count)
        return finding_new(VERDICT_FAILS, "its mappings cannot be read", "Run Quartet with sudo");
    snprintf(detail, sizeof(detail), "%zu of %zu files have %s", count - lacking - check_state->unreadable, count,
             what);
    if (check_state->unreadable)
        return finding_new(VERDICT_LIMITED, detail, "A deleted or private file can be read only with sudo");
    return finding_new(lacking ? VERDICT_LIMITED : VERDICT_WORKS, detail, lacking ? remedy : NULL);
}

static json_t *judge_access(const struct check_state *check_state)
{
    const struct program *program = check_state->program;
    struct error refusal;
    if (!check_state->engine)
        return finding_new(VERDICT_FAILS, "no engine works here", NULL);
    if (strcmp(check_state->engine, "perf") == 0 && perf_access_check_process(program->pid, &refusal) < 0)
        return finding_new(VERDICT_FAILS, "it may not be sampled", refusal.text);
    if (!check_state->coverage)
        return finding_new(VERDICT_FAILS, "it could not be recorded", check_state->failure.text);
    uint8_t byte;
    if (!program->space.current.count ||
        process_access_read(program->access, program->space.current.items[0].start, &byte, sizeof(byte)))
        return finding_new(VERDICT_WORKS, "it may be sampled", NULL);
    perf_access_explain_ptrace(program->pid, &refusal);
    return finding_new(VERDICT_LIMITED, "it may be sampled, but its memory may not be read", refusal.text);
}

static bool has_text(const json_t *gap, const char *key, const char *text)
{
    return strcmp(json_string_value(json_object_get(gap, key)), text) == 0;
}

/* As opposed to one in the stacks of every profile, or one of a descendant. */
static bool is_own_alloc_gap(const struct check_state *check_state, const json_t *gap)
{
    if (!has_text(gap, "profile", "alloc") ||
        !(has_text(gap, "comm", "") || has_text(gap, "comm", check_state->program->comm)))
        return false;
    for (size_t i = 0; i < json_array_size(check_state->coverage); i++) {
        const json_t *other = json_array_get(check_state->coverage, i);
        if (has_text(other, "profile", "cpu") &&
            json_equal(json_object_get(other, "reason"), json_object_get(gap, "reason")))
            return false;
    }
    return true;
}

static json_t *judge_allocations(const struct check_state *check_state)
{
    if (!check_state->coverage)
        return finding_new(VERDICT_LIMITED, "unknown, since it could not be recorded", NULL);
    const json_t *worst = NULL;
    for (size_t i = 0; i < json_array_size(check_state->coverage); i++) {
        const json_t *gap = json_array_get(check_state->coverage, i);
        if (is_own_alloc_gap(check_state, gap) && (!worst || has_text(gap, "state", "none")))
            worst = gap;
    }
    if (!worst)
        return finding_new(VERDICT_WORKS, "its allocations are measured", NULL);
    return finding_new(VERDICT_LIMITED, has_text(worst, "state", "none") ? "not measured" : "partly not measured",
                       has_text(worst, "remedy", "") ? NULL : json_string_value(json_object_get(worst, "remedy")));
}

static json_t *name_runtime(struct program *program)
{
    struct runtime *runtimes[RUNTIME_ID_COUNT];
    const char *path = runtimes_of(program, runtimes) && runtimes[0]->context->id != RUNTIME_ID_otel
                           ? runtimes[0]->context->ops->path
                           : NULL;
    if (path) /* in brackets */
        return json_stringn(path + 1, strlen(path) - 2);
    for (size_t i = 0; i < program->space.current.count; i++) {
        const struct module *module = program->space.current.items[i].module;
        const struct unread_runtime *unread = module->file ? unread_runtime_find(module) : NULL;
        if (unread)
            return json_string(unread->name);
    }
    const struct module *executable = program->executable;
    return json_string(!executable || !executable->file       ? "unknown"
                       : go_table_is_likely(executable->file) ? "go"
                                                              : "native");
}

static json_t *describe(struct check_state *check_state, json_t *notes)
{
    check_state->files = json_array();
    examine_files(check_state);
    json_t *checks = json_pack(
        "{so so so so}", "access", judge_access(check_state), "symbols",
        judge_files(check_state, check_state->without_names, "names for all functions",
                    "Install the others' debug packages (-dbgsym, -debuginfo), or record with --debuginfod URL"),
        "unwind",
        judge_files(check_state, check_state->without_rules, "unwind data",
                    "Build the others with -fasynchronous-unwind-tables; their rules are inferred from their code"),
        "alloc", judge_allocations(check_state));
    return json_pack("{sI so so so so sO so}", "pid", (json_int_t)check_state->program->pid, "name",
                     finding_text(check_state->program->comm), "runtime", name_runtime(check_state->program), "checks",
                     checks, "files", check_state->files, "notes", notes, "coverage",
                     check_state->coverage ? json_incref(check_state->coverage) : json_array());
}

static void ignore_sampler(void *context UNUSED, struct file_viewer viewer UNUSED,
                           const struct mapping_report *report UNUSED, struct module *module UNUSED)
{
}

static void ignore_program(void *context UNUSED, struct program *program UNUSED)
{
}

static struct program *find_no_parent(void *context UNUSED, const struct program *program UNUSED)
{
    return NULL;
}

json_t *process_check_run(uint32_t pid, const char *engine, const char *shim_path, struct error *error)
{
    struct budget budget = budget_divide(MEMORY_BYTES);
    struct profiler_counters counters = {0};
    json_t *notes = json_array();
    struct log *log = findings_log_new(notes);
    struct symbolizer *symbolizer = symbolizer_new(
        &(struct symbolizer_config){.log = log, .counters = &counters, .max_bytes = budget.symbol_bytes}, NULL);
    struct detector *detector = detector_new(&(struct detector_config){.log = log,
                                                                       .counters = &counters,
                                                                       .max_bytes = budget.runtime_bytes,
                                                                       .runtime_added = ignore_program,
                                                                       .find_parent = find_no_parent});
    struct process_table_config config = {.log = log,
                                          .counters = &counters,
                                          .symbolizer = symbolizer,
                                          .max_bytes = budget.process_bytes,
                                          .observer = {.sampler_mapped = ignore_sampler,
                                                       .program_changed = ignore_program,
                                                       .program_ended = ignore_program,
                                                       .program_known = ignore_program}};
    struct process_table *table = symbolizer && detector ? process_table_new(&config) : NULL;
    struct check_state check_state = {.engine = engine};
    if (table) {
        process_table_scan(table, pid, 1);
        process_table_await_maps(table, 1);
        check_state.program = process_table_find(table, pid, UINT64_MAX);
    }
    json_t *findings = NULL;
    if (check_state.program) {
        detector_examine(detector, check_state.program, 1);
        detector_wait(detector, 5 * NS_PER_S);
        detector_advance(detector, 1);
        check_state.coverage = engine ? process_trial_run(pid, engine, shim_path, &check_state.failure) : NULL;
        findings = describe(&check_state, notes);
        json_decref(check_state.coverage);
    }
    if (!findings)
        error_set_errno(error, table && !check_state.program ? ESRCH : ENOMEM, "cannot examine PID %u", pid);
    program_release(check_state.program);
    detector_stop(detector);
    process_table_free(table);
    detector_free(detector);
    symbolizer_free(symbolizer);
    log_free(log);
    json_decref(notes);
    return findings;
}
