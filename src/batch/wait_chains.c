/*
 * What the waker did meanwhile
 *
 * Each wait is laid over the samples of the thread that it waited for. Where that thread was itself waiting for a
 * third, the overlap is laid over the third's samples, and so on. A thread's other work, at times when nobody waited
 * for it, is never counted.
 *
 * A single short wait seldom overlaps a sample, so like waits are summed in one tree, whose levels alternate:
 *
 *   a visit      a thread that was waited for, with the time for which it was
 *   a step       what samples of that thread showed, with the time that they stand for; a wait has visits below it
 *
 * A visit's time goes first to the sampled waits, whose overlap is known. CPU samples divide the rest, unless they are
 * far too few for it: then waits may have gone unsampled, and the rest is unknown.
 */
#include "batch/wait_chains.h"

#include <stdio.h>
#include <string.h>

#include "batch/idle_waits.h"
#include "model/wait_chain.h"

#define NO_NODE UINT32_MAX
#define BRIEF_NS (10 * NS_PER_MS)
#define DOMINANT_LEAD 0.6 /* of a visit's time, over all other processes together */
#define MAX_CPU_STRETCH 3
/* A window's steps are given out twice: by the waits' time, and an eighth of what is left to whichever comes next. */
#define MAX_STEPS 1000000
#define SPARE_PARTS 8
#define MAX_NODES 4096
#define NEGLIGIBLE_SHARE 1e-6

enum {
    STATE_RUNNING = WAIT_KIND_COUNT,
    STATE_IDLE,
    STATE_VISIT,
};

struct named_function {
    uint32_t name;
    uint32_t callers[OWN_FUNCTION_CALLERS];
};

struct node {
    struct node_key {
        uint32_t parent;
        uint32_t state; /* or an enum wait_kind */
        struct named_function function;
        struct thread_pool pool;
    } key;
    uint32_t pid; /* of a visit: the one that leads a majority vote */
    double lead_ns;
    double time_ns;
    double running_below_ns;
    double other_below_ns;
    double share;
    double share_below;
};

/* A part of a wait, on its way down the chain. */
struct stretch {
    uint64_t start_ns;
    uint64_t end_ns;
    double weight;
    unsigned depth;
};

void wait_chains_init(struct wait_chains *chains, struct wakers *wakers)
{
    *chains = (struct wait_chains){wakers, HASH_TABLE_OF(struct node, key), .spare_steps = MAX_STEPS};
}

void wait_chains_clear(struct wait_chains *chains)
{
    hash_table_clear(&chains->nodes);
    intern_table_clear(&chains->texts);
    array_clear(&chains->shares);
}

static struct node *node_at(const struct wait_chains *chains, uint32_t number)
{
    return hash_table_at(&chains->nodes, number);
}

static uint32_t add_node(struct wait_chains *chains, const struct node_key *key, double time_ns)
{
    struct node *node = hash_table_find(&chains->nodes, key);
    if (!node && chains->nodes.count < MAX_NODES)
        chains->out_of_memory |= !(node = hash_table_insert(&chains->nodes, key, NULL));
    if (!node)
        return NO_NODE;
    node->time_ns += time_ns;
    if (key->parent != NO_NODE && key->state == STATE_RUNNING)
        node_at(chains, key->parent)->running_below_ns += time_ns;
    else if (key->parent != NO_NODE)
        node_at(chains, key->parent)->other_below_ns += time_ns;
    return hash_table_index(&chains->nodes, node);
}

static struct named_function function_of(struct wait_chains *chains, const struct sample_set *set, uint32_t stack)
{
    struct own_function own = own_functions_find(&chains->wakers->functions, set, stack);
    struct named_function function = {.name = own.name};
    memcpy(function.callers, own.callers, sizeof(function.callers));
    return function;
}

static bool spend_step(struct wait_chains *chains)
{
    return chains->steps_left && chains->steps_left--;
}

static struct stretch cut(struct stretch stretch, uint64_t start_ns, uint64_t end_ns, double weight)
{
    return (struct stretch){MAX(stretch.start_ns, start_ns), MIN(stretch.end_ns, end_ns), stretch.weight * weight,
                            stretch.depth + 1};
}

static double time_of(struct stretch stretch)
{
    return stretch.end_ns > stretch.start_ns ? (double)(stretch.end_ns - stretch.start_ns) * stretch.weight : 0;
}

static void add_cpu_samples(struct wait_chains *chains, struct node_key step, uint64_t serial, struct stretch stretch)
{
    const struct thread_history *history = &chains->wakers->history;
    size_t index =
        thread_history_seek_stack(&history->cpu_samples, (struct history_position){serial, stretch.start_ns});
    for (step.state = STATE_RUNNING; index < history->cpu_samples.count && spend_step(chains); index++) {
        const struct past_stack *sample = &history->cpu_samples.items[index];
        if (sample->at.thread_serial != serial || sample->at.time_ns >= stretch.end_ns)
            break;
        step.function = function_of(chains, sample->set, sample->stack);
        add_node(chains, &step, history->cpu_sample_ns * stretch.weight);
    }
}

bool wait_chains_is_brief(const struct past_wait *wait)
{
    return wait->timed->woken_ns - wait->timed->start_ns < BRIEF_NS;
}

static void vote(struct node *visit, uint32_t pid, double time_ns)
{
    visit->lead_ns += visit->pid == pid ? time_ns : -time_ns;
    if (visit->lead_ns < 0) {
        visit->pid = pid;
        visit->lead_ns = -visit->lead_ns;
    }
}

static void add_visit(struct wait_chains *chains, uint32_t parent, struct past_wait *wait, struct stretch stretch);

static void add_wait(struct wait_chains *chains, struct node_key step, struct past_wait *wait, struct stretch stretch)
{
    const struct timed_wait *timed = wait->timed;
    struct stretch blocked = cut(stretch, timed->start_ns, timed->woken_ns, timed->weight);
    double runnable_ns = time_of(cut(stretch, timed->woken_ns, timed->end_ns, timed->weight));
    if (runnable_ns > 0 || time_of(blocked) > 0)
        step.function = function_of(chains, wait->set, wait->site);
    step.state = WAIT_CPU;
    if (runnable_ns > 0)
        add_node(chains, &step, runnable_ns);
    if (time_of(blocked) <= 0)
        return;
    enum wait_kind kind = wakers_kind_of(chains->wakers, wait);
    step.state = idle_waits_has(chains->wakers->classifier->idle, wait->set, timed->key, kind) ? STATE_IDLE : kind;
    uint32_t node = add_node(chains, &step, time_of(blocked));
    if (node != NO_NODE && blocked.depth < WAIT_CHAIN_MAX_STEPS)
        add_visit(chains, node, wait, blocked);
}

static void add_visit(struct wait_chains *chains, uint32_t parent, struct past_wait *wait, struct stretch stretch)
{
    struct waker awaited = wakers_awaited(chains->wakers, wait);
    uint64_t serial = awaited.at.thread_serial;
    /* What follows the release is the passing on. */
    stretch.end_ns = MIN(stretch.end_ns, awaited.at.time_ns);
    if (!serial || time_of(stretch) <= 0)
        return;
    struct named_function function =
        awaited.wake ? function_of(chains, awaited.wake->set, awaited.wake->stack) : (struct named_function){0};
    uint32_t pid = awaited.pool.pid;
    if (wait_chains_is_brief(wait))
        awaited.pool.pid = 0;
    struct node_key step = {
        .parent = add_node(chains, &(struct node_key){parent, STATE_VISIT, function, awaited.pool}, time_of(stretch)),
        .pool = awaited.pool};
    if (step.parent == NO_NODE)
        return;
    vote(node_at(chains, step.parent), pid, time_of(stretch));
    add_cpu_samples(chains, step, serial, stretch);
    struct thread_history *history = &chains->wakers->history;
    size_t index = thread_history_seek_wait(history, (struct history_position){serial, stretch.start_ns});
    index -= index && history->waits.items[index - 1].at.thread_serial == serial;
    for (; index < history->waits.count && spend_step(chains); index++) {
        struct past_wait *own = &history->waits.items[index];
        if (own->at.thread_serial != serial || own->at.time_ns >= stretch.end_ns)
            break;
        add_wait(chains, step, own, stretch);
    }
}

void wait_chains_begin(struct wait_chains *chains, double share_of_time)
{
    chains->lent_steps = chains->spare_steps / SPARE_PARTS;
    chains->spare_steps -= chains->lent_steps;
    chains->steps_left = chains->lent_steps + (size_t)(share_of_time * MAX_STEPS) + WAIT_CHAIN_MAX_STEPS;
}

bool wait_chains_add(struct wait_chains *chains, struct past_wait *wait)
{
    const struct window *window = &chains->wakers->history.window;
    add_visit(chains, NO_NODE, wait,
              (struct stretch){MAX(wait->timed->start_ns, window->start_ns), MIN(wait->timed->woken_ns, window->end_ns),
                               wait->timed->weight, 0});
    return chains->steps_left > 0;
}

static double share_of_parent(const struct node *node, const struct node *parent)
{
    if (node->key.state != STATE_RUNNING)
        return node->time_ns / MAX(parent->time_ns, parent->other_below_ns);
    double rest_ns = parent->time_ns - MIN(parent->time_ns, parent->other_below_ns);
    return node->time_ns * MIN(rest_ns / parent->running_below_ns, MAX_CPU_STRETCH) / parent->time_ns;
}

static size_t write_step(const struct wait_chains *chains, const struct node *node, bool is_last, char *text,
                         size_t room)
{
    uint32_t state = node->key.state;
    const struct node *visit = state == STATE_VISIT ? node : node_at(chains, node->key.parent);
    uint32_t pid = visit->lead_ns >= DOMINANT_LEAD * visit->time_ns ? visit->pid : 0;
    char thread[THREAD_NAME_BYTES];
    for (size_t i = 0; i < sizeof(thread); i++)
        thread[i] = node->key.pool.name[i] == ':' ? '_' : node->key.pool.name[i];
    const struct frame_symbols *symbols = chains->wakers->classifier->symbols;
    const char *function = frame_symbols_text(symbols, node->key.function.name);
    snprintf(text, room, "%u:%s:%s:%s", pid, thread,
             state == STATE_RUNNING ? WAIT_CHAIN_RUNNING
             : state == STATE_IDLE  ? WAIT_CHAIN_IDLE
             : state == STATE_VISIT ? WAIT_CHAIN_UNKNOWN
                                    : wait_kind_name(state),
             function[0] ? function : "[unsampled]");
    for (size_t i = 0; is_last && i < OWN_FUNCTION_CALLERS && node->key.function.callers[i]; i++) {
        const char *caller = frame_symbols_text(symbols, node->key.function.callers[i]);
        size_t length = strlen(text);
        if (length + strlen(WAIT_CHAIN_CALLER) + strlen(caller) >= room)
            break;
        snprintf(text + length, room - length, WAIT_CHAIN_CALLER "%s", caller);
    }
    for (char *separator = text; (separator = strchr(separator, ';'));)
        *separator = ',';
    return strlen(text);
}

static void add_share(struct wait_chains *chains, uint32_t last, double share)
{
    enum {
        STEP_BYTES = 320
    };
    uint32_t steps[WAIT_CHAIN_MAX_STEPS];
    size_t count = 0, length = 0;
    for (uint32_t at = last; at != NO_NODE && count < ARRAY_LENGTH(steps); at = node_at(chains, at)->key.parent)
        if (at == last || node_at(chains, at)->key.state != STATE_VISIT)
            steps[count++] = at;
    char text[WAIT_CHAIN_MAX_STEPS * STEP_BYTES];
    while (count--) {
        length += write_step(chains, node_at(chains, steps[count]), !count, text + length, STEP_BYTES);
        if (count)
            text[length++] = ';';
    }
    uint32_t number = intern_table_add(&chains->texts, text, length);
    chains->out_of_memory |= number == INTERN_NONE || !array_push(&chains->shares, (struct chain_share){number, share});
}

struct chain_division wait_chains_divide(struct wait_chains *chains)
{
    chains->spare_steps += MIN(chains->steps_left, chains->lent_steps);
    double total_ns = 0, running = 0, waiting = 0;
    for (uint32_t i = 0; i < chains->nodes.count; i++)
        total_ns += node_at(chains, i)->key.parent == NO_NODE ? node_at(chains, i)->time_ns : 0;
    /* A parent comes before its children. */
    for (uint32_t i = 0; i < chains->nodes.count; i++) {
        struct node *node = node_at(chains, i);
        struct node *parent = node->key.parent == NO_NODE ? NULL : node_at(chains, node->key.parent);
        node->share = parent ? parent->share * share_of_parent(node, parent) : node->time_ns / total_ns;
        if (parent)
            parent->share_below += node->share;
        if (parent && parent->key.parent == NO_NODE)
            *(node->key.state == STATE_RUNNING ? &running : &waiting) += node->share;
    }
    struct chain_division division = {.first_share = chains->shares.count};
    for (uint32_t i = 0; i < chains->nodes.count; i++) {
        const struct node *node = node_at(chains, i);
        if (node->share - node->share_below > NEGLIGIBLE_SHARE)
            add_share(chains, i, node->share - node->share_below);
    }
    hash_table_clear(&chains->nodes);
    division.share_count = chains->shares.count - division.first_share;
    division.state = running + waiting < 0.5 ? "unknown" : running >= waiting ? "running" : "waiting";
    return division;
}
