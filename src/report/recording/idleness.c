#include "report/recording/idleness.h"

#include "model/work_clues.h"

#define MOSTLY 0.8
#define SHORTEST_IDLE_NS 10e6
#define START_AND_EXIT_NS 100e6

void idleness_judge_thread(struct report_thread *thread)
{
    double blocked_ns = 0;
    uint32_t longest = WAIT_LOCK;
    for (uint32_t kind = 0; kind < WAIT_KIND_COUNT; kind++) {
        if (kind == WAIT_CPU)
            continue;
        blocked_ns += thread->wait_ns[kind];
        longest = thread->wait_ns[kind] > thread->wait_ns[longest] ? kind : longest;
    }
    /* One wait is all its life, but for the moments that it needs to start and to exit. A CPU sample may catch those,
     * and on a busy machine it queues for them. */
    double longest_ns = thread->wait_ns[longest];
    thread->is_always_idle = wait_can_be_idle(longest) && thread->switches[longest] <= 1 && thread->cpu_samples <= 1 &&
                             thread->running_ns <= START_AND_EXIT_NS && longest_ns >= SHORTEST_IDLE_NS &&
                             longest_ns >= 0.99 * blocked_ns &&
                             longest_ns >= MOSTLY * (blocked_ns + thread->wait_ns[WAIT_CPU]);
    /* A thread that is busy in the other windows was stalled in the dormant ones, not idle. */
    double all_ns = blocked_ns + thread->wait_ns[WAIT_CPU] + thread->running_ns;
    thread->is_mostly_dormant = thread->dormant_ns >= MOSTLY * all_ns;
    thread->is_mostly_idle = thread->idle_ns >= MOSTLY * all_ns;
    thread->rests = work_thread_rests(
        (struct thread_time_ns){thread->running_ns, thread->wait_ns[WAIT_CPU], blocked_ns, thread->parked_ns});
    thread->is_always_idle &= !thread->awaits_peer;
}

static bool has_work_clue(const struct catalog *catalog, const struct report_context *context, uint32_t stack)
{
    return context->wait == WAIT_POLL || catalog->stacks.items[stack].waits_for_work ||
           work_is_profilers(catalog_text(catalog, catalog_thread(catalog, context->thread)->name));
}

static bool is_for_work(const struct catalog *catalog, const struct report_context *context, uint32_t stack)
{
    if (!context->attributes[ATTRIBUTE_IDLE])
        return !context->is_judged && has_work_clue(catalog, context, stack);
    /* A batch takes a thread that has been parked since the attach for idle. Later windows can show that it was stuck.
     */
    return !context->dormant || (context->wait != WAIT_CONDITION && context->wait != WAIT_TIMER) ||
           has_work_clue(catalog, context, stack) || catalog_thread(catalog, context->thread)->is_mostly_idle;
}

/* A stuck thread is as still as an idle one, so where its batch had a reason to withhold `idle`, that stands. */
static bool is_held_up(const struct catalog *catalog, const struct report_context *context, uint32_t stack)
{
    if (!context->is_judged || context->attributes[ATTRIBUTE_IDLE] || context->wait == WAIT_CPU)
        return false;
    const struct report_thread *thread = catalog_thread(catalog, context->thread);
    bool waits_for_work_elsewhere = thread->idle_ns > thread->parked_ns;
    return context->wait == WAIT_NETWORK || catalog->stacks.items[stack].is_mid_work || waits_for_work_elsewhere;
}

enum sample_class idleness_classify(const struct catalog *catalog, const struct report_context *context, uint32_t stack)
{
    const struct report_thread *thread = catalog_thread(catalog, context->thread);
    bool is_paused = context->attributes[ATTRIBUTE_CAUSE] && context->wait != WAIT_CPU;
    if (context->wait == NO_WAIT || is_paused || idleness_awaits_peer(context) || is_held_up(catalog, context, stack))
        return CLASS_PLAIN;
    if (thread->is_always_idle || (thread->rests && context->wait == WAIT_CPU))
        return CLASS_IDLE;
    if (!wait_can_be_idle(context->wait))
        return CLASS_PLAIN;
    if (context->dormant && thread->is_mostly_dormant)
        return CLASS_IDLE;
    if (!is_for_work(catalog, context, stack))
        return CLASS_PLAIN;
    return thread->rests ? CLASS_IDLE : CLASS_WAIT_FOR_WORK;
}

bool idleness_awaits_peer(const struct report_context *context)
{
    return context->attributes[ATTRIBUTE_PEER] && !context->attributes[ATTRIBUTE_IDLE];
}
