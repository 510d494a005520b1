#include "process/table/mappings_reopen.h"

#include <string.h>

#include "base/clock.h"
#include "process/table/mappings.h"
#include "process/table/maps_queue.h"

#define REVIEW_NS (4 * NS_PER_S)
#define FIRST_PAUSE_NS (2 * NS_PER_S)
#define LONGEST_PAUSE_NS (256 * NS_PER_S)
/* Slow file servers must not keep the tracker: a round is cut short, and rounds take one part in so many of the time.
 */
#define LONGEST_ROUND_NS (200 * NS_PER_MS)
#define TIME_SHARE 20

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

static bool is_worth_a_try(const struct reopen_round *round, const struct mapping *mapping)
{
    return mapping->module->reopening.is_due && !hash_table_find(&round->failed, &mapping->file);
}

static bool is_cut_short(const struct reopen_round *round)
{
    return round->spent_ns > LONGEST_ROUND_NS;
}

static void try_mapping(struct process_table *table, struct program *program, uint32_t tid,
                        const struct mapping_report *report, uint64_t now_ns)
{
    struct reopen_round *round = &table->reopen_round;
    const struct mapping *found = address_space_find(&program->space, report->start, UINT64_MAX);
    if (!found || found->is_fresh || !report->file.inode || !is_worth_a_try(round, found))
        return;
    uint64_t start_ns = clock_monotonic_ns();
    struct mapping mapping = *found;
    struct file_viewer viewer = {tid, program->parent_pid};
    /* A container's own copy is good for it alone, so it gets another module. */
    bool is_copied_up = mapping.module->file && elf_file_was_copied_up(mapping.module->file) &&
                        memcmp(&mapping.file, &mapping.module->held.file, sizeof(mapping.file)) == 0;
    bool succeeded = mapping.module->file && !is_copied_up
                         ? module_cache_reopen(table->modules, mapping.module, program->pid, viewer, report)
                         : mappings_retry(table, program, tid, report, now_ns);
    if (!succeeded)
        hash_table_insert(&round->failed, &mapping.file, NULL);
    round->spent_ns += clock_monotonic_ns() - start_ns;
    /* The others stay due, and so get their turn. */
    if (is_cut_short(round) && !succeeded)
        back_off(&mapping.module->reopening, now_ns);
}

void mappings_reopen_through(struct process_table *table, struct program *program, const struct maps_snapshot *snapshot,
                             uint64_t now_ns)
{
    struct reopen_round *round = &table->reopen_round;
    for (size_t i = 0; round->is_open && !is_cut_short(round) && i < snapshot->mappings.count; i++)
        try_mapping(table, program, snapshot->tid, &snapshot->mappings.items[i], now_ns);
    round->spent_ns += snapshot->cpu_ns;
}

/* Through /proc, since a twin's path and exact range are not kept. */
static void try_program(struct process_table *table, struct program *program)
{
    for (size_t i = 0; program->end_ns == PROGRAM_RUNNING && i < program->space.current.count; i++) {
        if (is_worth_a_try(&table->reopen_round, &program->space.current.items[i])) {
            maps_queue_add(table, program, MAPS_TO_REOPEN);
            return;
        }
    }
}

static void end_round(struct process_table *table, uint64_t now_ns)
{
    struct reopen_round *round = &table->reopen_round;
    round->is_open = false;
    hash_table_clear(&round->failed);
    for (size_t i = 0; i < module_cache_count(table->modules) && !is_cut_short(round); i++) {
        struct reopening *reopening = &module_cache_at(table->modules, i)->reopening;
        if (reopening->is_due)
            back_off(reopening, now_ns);
    }
    table->reopen_allowed_ns = now_ns + round->spent_ns * TIME_SHARE;
}

void mappings_reopen_continue(struct process_table *table, uint64_t now_ns)
{
    struct reopen_round *round = &table->reopen_round;
    /* Those that came first tend to stay longest. */
    while (round->is_open && !process_table_expects_maps(table, MAPS_TO_REOPEN)) {
        if (round->next < table->processes.count && !is_cut_short(round))
            try_program(table, ((struct process *)hash_table_at(&table->processes, round->next++))->latest);
        else
            end_round(table, now_ns);
    }
}

void mappings_reopen(struct process_table *table, uint64_t now_ns)
{
    if (!table->reopen_round.is_open && now_ns >= table->reopen_allowed_ns && mark_due_modules(table, now_ns))
        table->reopen_round = (struct reopen_round){.is_open = true, .failed = HASH_SET_OF(struct file_key)};
    mappings_reopen_continue(table, now_ns);
}
