/* Diverts threads until the sampler says that it has routed all calls. One stop is enough unless the loader is busy or
 * the program is very large. */
#include "inject/injection.h"

#include <unistd.h>

#include "base/clock.h"
#include "base/random.h"
#include "inject/x86_64/diversion.h"
#include "process/sampler_reach.h"

#define MAX_STOPS 200
#define PAUSE_US 2000
#define FIRST_POLL_US 50
#define LOCK_POLLS 20
/* A thread that was diverted just before the deadline still gets this long. */
#define ANSWER_NS NS_PER_S

static bool read_target(const struct target *target, uint64_t address, void *bytes, size_t count)
{
    return process_access_read(target->program->access, address, bytes, count);
}

/* A stop while it is held would mostly be for nothing. */
static void wait_for_loader(const struct target *target)
{
    uint32_t word = 0;
    for (int polls = 0; polls < LOCK_POLLS && target->request.loader_lock &&
                        read_target(target, target->request.loader_lock, &word, sizeof(word)) && word;
         polls++)
        usleep(FIRST_POLL_US);
}

static enum refusal await_answer(struct target *target, uint64_t address)
{
    uint64_t began_ns = clock_monotonic_ns(), ticket;
    for (;;) {
        uint64_t waited_ns = clock_monotonic_ns() - began_ns;
        if (!read_target(target, address + offsetof(struct injection_request, finished_ticket), &ticket,
                         sizeof(ticket)))
            return REFUSAL_NO_THREAD;
        if (ticket == target->request.ticket)
            break;
        if (waited_ns > ANSWER_NS)
            return REFUSAL_NO_ANSWER;
        usleep((useconds_t)(FIRST_POLL_US + waited_ns / NS_PER_US / 16));
    }
    struct injection_request answer;
    if (!read_target(target, address, &answer, sizeof(answer)) || answer.ticket != ticket)
        return REFUSAL_NO_THREAD;
    switch (answer.outcome) {
    case INJECTION_ROUTED:
        return REFUSAL_NONE;
    case INJECTION_LOADER_BUSY:
    case INJECTION_UNFINISHED:
        target->request.sampler = answer.sampler;
        return REFUSAL_LOADER_BUSY;
    case INJECTION_NO_ALLOCATOR:
        return REFUSAL_NO_ALLOCATOR;
    case INJECTION_PROTECTED:
        return REFUSAL_PROTECTED;
    default:
        return answer.load_result == -EMFILE || answer.load_result == -ENFILE  ? REFUSAL_NO_DESCRIPTOR
               : answer.load_result == -EPERM || answer.load_result == -EACCES ? REFUSAL_NOT_MAPPED
                                                                               : REFUSAL_NO_MEMORY;
    }
}

static enum refusal stop_once(struct target *target, const struct injection_settings *settings, id_list *tried,
                              struct injection_report *report)
{
    target->request.interval_bytes = settings->interval_bytes;
    target->request.seed = random_bits();
    target->request.ticket = random_bits() | 1;
    target->request.has_xsave = __builtin_cpu_supports("avx") != 0;
    wait_for_loader(target);
    struct chosen_thread thread;
    struct diversion diversion;
    enum refusal refusal = thread_choose(target->program->pid, tried, &thread);
    if (refusal)
        return refusal;
    refusal = diversion_start(target, &thread, MAX(settings->deadline_ns, clock_monotonic_ns() + 100 * NS_PER_MS),
                              &diversion);
    if (refusal == REFUSAL_NO_THREAD && !array_push(tried, thread.tid))
        refusal = REFUSAL_NO_ANSWER;
    /* The kernel says the same of a thread that is exiting. */
    if (refusal == REFUSAL_FORBIDDEN && proc_has_ended(thread.tid))
        refusal = REFUSAL_NO_THREAD;
    uint64_t ended_ns = diversion.released_ns;
    if (!refusal) {
        refusal = await_answer(target, diversion.request_address);
        ended_ns = clock_monotonic_ns();
    }
    report->stops += diversion.asked_ns != 0;
    report->longest_stop_ns = MAX(report->longest_stop_ns, ended_ns - diversion.asked_ns);
    return refusal;
}

/* By the sampler's own word, also where that is another version's. */
static bool is_done(struct program *program, bool has_python)
{
    struct alloc_marker_reach reach;
    return sampler_is_active(program) && (!has_python || !sampler_reach_read(program, &reach) || !reach.is_injected ||
                                          reach.python == ALLOC_MARKER_PYTHON_SEEN);
}

enum refusal injection_run(struct program *program, const struct injection_settings *settings,
                           struct injection_report *report)
{
    *report = (struct injection_report){0};
    struct target target;
    id_list tried = {0};
    enum refusal refusal = target_inspect(&target, program);
    bool was_done = is_done(program, target.has_python && !refusal);
    while (!refusal && !was_done) {
        refusal = stop_once(&target, settings, &tried, report);
        if ((refusal != REFUSAL_NO_THREAD && refusal != REFUSAL_LOADER_BUSY) || report->stops >= MAX_STOPS ||
            clock_monotonic_ns() >= settings->deadline_ns)
            break;
        usleep((useconds_t)(PAUSE_US * (1 + tried.count)));
        /* Threads and their stacks come and go, and a thread that ended may have mapped the sampler first. */
        if (refusal == REFUSAL_NO_THREAD) {
            target_clear(&target);
            refusal = target_inspect(&target, program);
        } else {
            refusal = REFUSAL_NONE;
        }
    }
    array_clear(&tried);
    target_clear(&target);
    return was_done ? REFUSAL_NONE : refusal;
}
