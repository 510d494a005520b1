#include "process/table/mappings_reopen.h"

#include <string.h>

#include "base/clock.h"
#include "process/table/mappings.h"

#define REVIEW_NS (4 * NS_PER_S)
#define FIRST_PAUSE_NS (2 * NS_PER_S)
#define LONGEST_PAUSE_NS (256 * NS_PER_S)
/* Slow file servers must not keep the tracker: a round is cut short, and rounds take one part in so many of the time.
 */
#define LONGEST_ROUND_NS (200 * NS_PER_MS)
#define TIME_SHARE 20

struct round {
    struct process_table *table;
    uint64_t now_ns;
    uint64_t deadline_ns; /* on the real clock */
    bool is_cut_short;
    struct hash_table failed; /* files, so that each is tried once however many map it */
    struct program *program;
    uint32_t tid;
};

static bool holder_has_gone(const struct process_table *table, const struct module *module)
{
    struct program *holder = table_running_program(table, module->held.pid);
    const struct mapping *mapping =
        holder ? address_space_find(&holder->space, module->held.address, UINT64_MAX) : NULL;
    return !mapping || mapping->module != module;
}

/* Returns whether any is due. A rewritten copy costs others their symbols, so it does not wait for a review. */
static bool mark_due_modules(struct process_table *table, uint64_t now_ns)
{
    bool is_review = now_ns - table->reopen_review_ns >= REVIEW_NS;
    if (is_review)
        table->reopen_review_ns = now_ns;
    bool any_is_due = false;
    for (size_t i = 0; i < module_cache_count(table->modules); i++) {
        struct module *module = module_cache_at(table->modules, i);
        struct reopening *reopening = &module->reopening;
        reopening->is_due = false;
        if (atomic_load(&module->references) == 1 || now_ns < reopening->allowed_ns)
            continue;
        bool has_changed =
            module->has_twins ? module_has_changed(module) : module->file && elf_file_was_copied_up(module->file);
        reopening->is_wanted |= has_changed || (is_review && module->file && holder_has_gone(table, module));
        reopening->is_due = reopening->is_wanted && (is_review || has_changed);
        any_is_due |= reopening->is_due;
    }
    return any_is_due;
}

static void back_off(struct reopening *reopening, uint64_t now_ns)
{
    reopening->pause_ns = MIN(MAX(2 * reopening->pause_ns, FIRST_PAUSE_NS), LONGEST_PAUSE_NS);
    reopening->allowed_ns = now_ns + reopening->pause_ns;
}

static bool is_worth_a_try(const struct round *round, const struct mapping *mapping)
{
    return mapping->module->reopening.is_due && !hash_table_find(&round->failed, &mapping->file);
}

static void try_mapping(void *context, const struct mapping_report *report)
{
    struct round *round = context;
    const struct mapping *found = address_space_find(&round->program->space, report->start, UINT64_MAX);
    if (round->is_cut_short || !found || !report->file.inode || !is_worth_a_try(round, found))
        return;
    struct mapping mapping = *found;
    struct file_viewer viewer = {round->tid, round->program->parent_pid};
    /* A container's own copy is good for it alone, so it gets another module. */
    bool is_copied_up = mapping.module->file && elf_file_was_copied_up(mapping.module->file) &&
                        memcmp(&mapping.file, &mapping.module->held.file, sizeof(mapping.file)) == 0;
    bool succeeded =
        mapping.module->file && !is_copied_up
            ? module_cache_reopen(round->table->modules, mapping.module, round->program->pid, viewer, report)
            : mappings_retry(round->table, round->program, round->tid, report, round->now_ns);
    if (!succeeded)
        hash_table_insert(&round->failed, &mapping.file, NULL);
    round->is_cut_short = clock_monotonic_ns() > round->deadline_ns;
    /* The others stay due, and so get their turn. */
    if (round->is_cut_short && !succeeded)
        back_off(&mapping.module->reopening, round->now_ns);
}

/* Through /proc, since a twin's path and exact range are not kept. */
static void try_program(struct round *round, struct program *program)
{
    for (size_t i = 0; i < program->space.current.count; i++) {
        if (is_worth_a_try(round, &program->space.current.items[i])) {
            round->program = program;
            round->tid = proc_live_thread(program->pid);
            proc_visit_mappings(round->tid, try_mapping, round);
            return;
        }
    }
}

void mappings_reopen(struct process_table *table, uint64_t now_ns)
{
    if (now_ns < table->reopen_allowed_ns || !mark_due_modules(table, now_ns))
        return;
    uint64_t start_ns = clock_monotonic_ns();
    struct round round = {.table = table,
                          .now_ns = now_ns,
                          .deadline_ns = start_ns + LONGEST_ROUND_NS,
                          .failed = HASH_SET_OF(struct file_key)};
    /* Those that came first tend to stay longest. */
    for (size_t i = 0; i < table->processes.count && !round.is_cut_short; i++) {
        struct program *program = ((struct process *)hash_table_at(&table->processes, i))->latest;
        if (program->end_ns == PROGRAM_RUNNING)
            try_program(&round, program);
    }
    hash_table_clear(&round.failed);
    for (size_t i = 0; i < module_cache_count(table->modules) && !round.is_cut_short; i++) {
        struct reopening *reopening = &module_cache_at(table->modules, i)->reopening;
        if (reopening->is_due)
            back_off(reopening, now_ns);
    }
    table->reopen_allowed_ns = now_ns + (clock_monotonic_ns() - start_ns) * TIME_SHARE;
}
