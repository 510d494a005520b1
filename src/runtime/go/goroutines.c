#include "runtime/go/goroutines.h"

#include <errno.h>
#include <string.h>

#include "base/clock.h"
#include "base/text.h"
#include "runtime/context_gaps.h"
#include "runtime/go/goroutine_census.h"
#include "runtime/go/goroutine_groups.h"
#include "runtime/go/labels.h"

#define MAX_GOROUTINES (64 * MIB)
#define MAX_REASONS 64
#define REASON_BYTES 40

struct goroutines {
    struct runtime_context *context;
    struct go_variables variables;
    struct code_source *source;
    uint64_t bias;
    struct goroutine_zones zones;
    struct goroutine_ages ages;
    struct goroutine_groups groups;
    size_t charged_bytes;       /* the groups', in the context's task_bytes */
    char *reasons[MAX_REASONS]; /* NULL until read */
};

struct pass {
    struct goroutines *goroutines;
    struct task_reading *reading;
    struct goroutine_target target;
    goroutine_pick_list picks;
    struct goroutine_stack stack;
    struct frame frames[GOROUTINE_MAX_DEPTH + 1];
    struct runtime_walk labels;
    struct context_reading context;
};

struct goroutines *goroutines_new(struct runtime_context *context, const struct go_variables *variables,
                                  struct code_source *source, uint64_t bias)
{
    struct goroutines *goroutines = malloc(sizeof(*goroutines));
    if (!goroutines)
        return NULL;
    *goroutines = (struct goroutines){context, *variables, code_source_hold(source), .bias = bias};
    goroutine_groups_init(&goroutines->groups);
    return goroutines;
}

void goroutines_free(struct goroutines *goroutines)
{
    if (!goroutines)
        return;
    goroutine_groups_clear(&goroutines->groups);
    goroutines->context->task_bytes -= goroutines->charged_bytes;
    goroutine_ages_clear(&goroutines->ages, &goroutines->context->task_bytes);
    array_clear(&goroutines->zones.scores);
    for (size_t i = 0; i < MAX_REASONS; i++)
        free(goroutines->reasons[i]);
    code_source_release(goroutines->source);
    free(goroutines);
}

/* Their numbers change between releases, so the program's own table gives their words. "" if it cannot. */
static const char *reason_of(struct pass *pass, uint32_t number)
{
    struct goroutines *goroutines = pass->goroutines;
    if (number == GOROUTINE_RUNNABLE)
        return "runnable";
    if (number >= MAX_REASONS || !number)
        return "";
    if (goroutines->reasons[number])
        return goroutines->reasons[number];
    uint64_t string[2], table = goroutines->variables.wait_reasons + goroutines->bias;
    char text[REASON_BYTES];
    if (process_access_read(pass->target.access, table + number * sizeof(string), string, sizeof(string)) &&
        string[1] <= sizeof(text) && process_access_read(pass->target.access, string[0], text, string[1]))
        goroutines->reasons[number] = text_clean_copy(text, string[1]);
    return goroutines->reasons[number] ?: "";
}

static enum wait_kind kind_of(const char *reason)
{
    static const struct {
        const char *start;
        enum wait_kind kind;
    } kinds[] = {
        {"runnable", WAIT_CPU},      {"preempted", WAIT_CPU},    {"sync.Mutex", WAIT_LOCK},
        {"sync.RWMutex", WAIT_LOCK}, {"sync.", WAIT_CONDITION},  {"semacquire", WAIT_CONDITION},
        {"chan ", WAIT_CONDITION},   {"select", WAIT_CONDITION}, {"IO wait", WAIT_NETWORK},
        {"sleep", WAIT_TIMER},
    };
    for (size_t i = 0; i < ARRAY_LENGTH(kinds); i++)
        if (text_starts_with(reason, kinds[i].start))
            return kinds[i].kind;
    return WAIT_OTHER;
}

static struct stack stack_of(struct pass *pass, const struct goroutine_group *group,
                             const struct goroutine_sample *sample)
{
    const struct goroutine_signature *signature = &group->signature;
    const struct goroutines *goroutines = pass->goroutines;
    const struct elf_range *code = &goroutines->variables.code;
    size_t depth = 0;
    if (!sample->depth)
        pass->frames[depth++] = (struct frame){NULL, !signature->pc        ? MARKER_OVERFLOW
                                                     : group->has_met_swap ? MARKER_SWAPPED
                                                                           : MARKER_UNKNOWN};
    const uint64_t *calls = sample->depth ? sample->calls : &signature->entry;
    for (size_t i = 0; i < MAX(sample->depth, signature->entry != 0); i++) {
        uint64_t address = calls[i] - goroutines->bias;
        /* A plugin's code is in another file. */
        pass->frames[depth++] = address - code->address < code->size ? (struct frame){goroutines->source, address}
                                                                     : (struct frame){NULL, MARKER_UNKNOWN};
    }
    if (sample->depth && sample->status != UNWIND_COMPLETE)
        pass->frames[depth++] = (struct frame){NULL, MARKER_UNWIND + (uint64_t)sample->status};
    return (struct stack){pass->frames, depth};
}

static struct sample_context context_of(struct pass *pass, const struct goroutine_sample *sample)
{
    context_reading_reset(&pass->context);
    go_labels_read(sample->label_words, sample->label_word_count, &pass->context);
    if (pass->context.is_cut)
        program_add_gap(pass->reading->program, &context_gap_too_many_labels);
    return context_reading_finish(&pass->context);
}

static void add_share(void *context, const struct goroutine_group *group, const struct goroutine_sample *sample,
                      double share)
{
    struct pass *pass = context;
    const char *reason = reason_of(pass, group->signature.reason);
    struct suspended_task task = {.stack = stack_of(pass, group, sample),
                                  .wait = sample->socket.kind == GO_SOCKET_NONE ? WAIT_OTHER : kind_of(reason),
                                  .is_idle = sample->socket.kind == GO_SOCKET_SERVED,
                                  .reason = reason,
                                  .peer = sample->socket.peer,
                                  .context = context_of(pass, sample)};
    const double counts[] = {group->count - group->old_count, group->old_count - group->old_wait_count,
                             group->old_wait_count};
    for (size_t age = 0; age < ARRAY_LENGTH(counts); age++) {
        task.is_old = age >= 1;
        task.has_old_wait = age == 2;
        if (counts[age] > 0)
            task_reading_add(pass->reading, &task, share * counts[age]);
    }
}

static bool see_goroutine(void *context, struct listed_goroutine listed, const struct goroutine *goroutine)
{
    struct pass *pass = context;
    struct goroutines *goroutines = pass->goroutines;
    struct goroutine_pick *pick = &pass->picks.items[listed.pick];
    struct goroutine_oldness oldness = goroutine_ages_see(&goroutines->ages, listed.place, goroutine);
    struct goroutine_group *group = goroutine_groups_count(&goroutines->groups, goroutine, oldness, pick->weight);
    if (!group)
        return false;
    pick->kinds += (float)(1 / MAX(group->last_count, group->count));
    double weight = goroutine_groups_draw(&goroutines->groups, group, oldness, pick->weight, pass->reading);
    struct goroutine_stack *stack = &pass->stack;
    if (weight <= 0)
        return true;
    if (!goroutine_read_stack(&pass->target, listed.address, &goroutine->signature, goroutine->stack_top, stack)) {
        /* The others of its group stand for it. */
        group->has_met_swap |= stack->is_swapped;
        pass->reading->has_met_swap |= stack->is_swapped;
        return true;
    }
    go_labels_copy(&pass->labels, stack->labels);
    struct goroutine_sample sample = {stack->calls, (uint32_t)stack->depth, stack->status,
                                      {0},          pass->labels.words,     pass->labels.word_count};
    const char *reason = reason_of(pass, goroutine->signature.reason);
    if (kind_of(reason) == WAIT_NETWORK)
        sample.socket = goroutine_find_socket(&pass->target, listed.address, stack, group->last.socket.word);
    else if (strcmp(reason, "select") == 0)
        sample.socket = goroutine_find_http_socket(&pass->target, listed.address, stack);
    goroutine_groups_add_sample(&goroutines->groups, group, &sample, weight);
    return true;
}

/* Where all programs' groups do not fit, some begin anew with each reading. */
static void charge_groups(struct goroutines *goroutines)
{
    struct runtime_context *context = goroutines->context;
    context->task_bytes -= goroutines->charged_bytes;
    if (context->task_bytes + goroutines->groups.bytes > context->max_cache_bytes)
        goroutine_groups_clear(&goroutines->groups);
    context->task_bytes += goroutines->charged_bytes = goroutines->groups.bytes;
}

static bool read_list(struct pass *pass, uint64_t list, size_t length)
{
    struct goroutines *goroutines = pass->goroutines;
    goroutine_ages_begin(&goroutines->ages, length, clock_monotonic_ns(), &goroutines->context->task_bytes,
                         goroutines->context->max_cache_bytes);
    goroutine_groups_begin(&goroutines->groups, pass->reading->quota);
    struct goroutine_census census = {&pass->target, list, length, &pass->picks, pass->reading, see_goroutine, pass};
    bool is_read =
        goroutine_zones_pick(&goroutines->zones, length, pass->reading, &pass->picks) && goroutine_census_take(&census);
    goroutine_zones_score(&goroutines->zones, &pass->picks);
    goroutine_groups_end(&goroutines->groups, is_read ? add_share : NULL, pass);
    charge_groups(goroutines);
    array_clear(&pass->picks);
    return is_read;
}

enum task_verdict goroutines_read(struct goroutines *goroutines, struct task_reading *reading)
{
    const struct go_variables *variables = &goroutines->variables;
    struct goroutine_target target = {reading->program->access, variables, goroutines->bias};
    /* The tracker learns of an exec a little late. One call sees one address space, so the witness vouches for the
     * list.
     */
    struct {
        uint64_t list;
        uint64_t length;
        uint8_t witness[sizeof(variables->witness_bytes)];
    } seen;
    const struct memory_range ranges[] = {{variables->goroutines + target.bias, 2 * sizeof(uint64_t)},
                                          {variables->witness + target.bias, sizeof(seen.witness)}};
    if (!process_access_read_ranges(target.access, ranges, ARRAY_LENGTH(ranges), &seen)) {
        reading->has_met_swap = errno == ENODATA;
        return errno == EPERM ? TASKS_UNUSED : TASKS_FAILED;
    }
    if (memcmp(seen.witness, variables->witness_bytes, sizeof(seen.witness)) != 0 || seen.length > MAX_GOROUTINES)
        return TASKS_FAILED;
    struct pass *pass = malloc(sizeof(*pass));
    if (!pass)
        return TASKS_FAILED;
    pass->goroutines = goroutines;
    pass->reading = reading;
    pass->target = target;
    pass->labels.settings = go_labels_settings(variables, target.bias);
    pass->labels.access = target.access;
    pass->picks = (goroutine_pick_list){0};
    bool is_read = read_list(pass, seen.list, seen.length);
    free(pass);
    return is_read ? TASKS_READ : TASKS_FAILED;
}
