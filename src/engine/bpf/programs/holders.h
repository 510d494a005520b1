/*
 * The stack of a lock's holder
 *
 * A program can walk only the current thread's stack, so a waiter cannot take its holder's. It leaves a request, and
 * the holder answers at the first moment that it is the current thread in one of the hooks:
 *
 *   waiter, as it blocks   reads the owner's id from the lock, and puts a request in the owner's slot or joins the one
 *                          that is there. After a new one it reads the owner again, and withdraws if that has changed.
 *   holder                 answers when it resumes, at a tick of the CPU clock, or at the latest when it wakes a
 *                          waiter, which it must do to let go of the lock. That last one always frees the slot.
 *   host                   pairs the wait with the answer by the holder's id and the request's time, which both carry
 *                          (collect/holders.c)
 *
 * Waits and answers are both sampled, and a label needs both. So they use the same random variate, and a wait that is
 * sampled mostly finds that its answer was too. Slots have no lock: a race or a collision loses a label.
 */
#pragma once

#include "engine/bpf/programs/describe_wait.h"
#include "engine/bpf/programs/throttle.h"
#include "engine/bpf/programs/walk.h"
#include "model/lock_owner.h"

/* An array, so that asking costs a context switch almost nothing. */
#define REQUEST_SLOTS 1024

struct holder_request {
    uint64_t owner; /* see owner_key; 0 while the slot is free */
    uint64_t since_ns;
    uint64_t variate; /* the lowest of its waiters' */
    uint64_t unused;
};

struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(max_entries, REQUEST_SLOTS);
    __type(key, uint32_t);
    __type(value, struct holder_request);
} holder_requests SEC(".maps");

static __always_inline uint64_t owner_key(struct task_struct *task, uint32_t own_tid)
{
    return (uint64_t)task->tgid << 32 | own_tid;
}

static __always_inline uint32_t owner_hash(uint64_t owner)
{
    return (uint32_t)((owner >> 32) * 61 + owner);
}

static __always_inline struct holder_request *request_slot(uint64_t owner)
{
    uint32_t index = owner_hash(owner) % REQUEST_SLOTS;
    return bpf_map_lookup_elem(&holder_requests, &index);
}

/* The owner_key of threads that have blocked, since a program cannot look a thread up by its id. A wait whose owner is
 * missing here is left to be proved by the owner's answer, or by names. */
#define KNOWN_THREAD_SLOTS 8192

struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(max_entries, KNOWN_THREAD_SLOTS);
    __type(key, uint32_t);
    __type(value, uint64_t);
} known_threads SEC(".maps");

static __always_inline uint64_t *known_thread_slot(uint64_t owner)
{
    uint32_t index = owner_hash(owner) % KNOWN_THREAD_SLOTS;
    return bpf_map_lookup_elem(&known_threads, &index);
}

static __always_inline struct holder_request *request_for(struct task_struct *task, const struct thread_state *state)
{
    uint64_t owner = owner_key(task, state->own_tid);
    struct holder_request *request = request_slot(owner);
    return request && request->owner == owner ? request : NULL;
}

/* A waiter often preempts the owner just long enough to block, which says nothing of what the owner is doing. */
#define BRIEF_PREEMPTION_NS NS_PER_MS

static __always_inline bool answers_on_resuming(struct task_struct *task, const struct thread_state *state,
                                                const struct wait *ended)
{
    const struct holder_request *request = request_for(task, state);
    return request &&
           (ended->kind != WAIT_CPU || ended->end_ns >= MAX(ended->start_ns, request->since_ns) + BRIEF_PREEMPTION_NS);
}

static __always_inline uint32_t read_owner(enum lock_shape shape, uint64_t address)
{
    struct lock_words words;
    return bpf_probe_read_user(&words, sizeof(words), (void *)LOCK_WORDS_ADDRESS(address))
               ? 0
               : lock_owner(shape, address, &words);
}

/* As the current thread blocks. Settles its wait's kind too, if the owner is known. */
static __always_inline void ask_for_holder(struct task_struct *task, struct thread_state *state, uint64_t now_ns)
{
    uint64_t self = owner_key(task, state->own_tid);
    uint64_t *known = known_thread_slot(self);
    if (known && *known != self)
        *known = self;
    enum lock_shape shape = state->cause.lock_shape;
    if (shape == LOCK_SHAPE_OTHER)
        return;
    uint32_t holder_tid = read_owner(shape, state->cause.lock_address);
    uint64_t owner = owner_key(task, holder_tid);
    known = known_thread_slot(owner);
    if (holder_tid && known && *known == owner)
        state->cause.kind = WAIT_LOCK;
    bool is_wanted = holder_tid && current_plan()->profiles & PROFILE_BIT(PROFILE_LOCK);
    struct holder_request *request = is_wanted ? request_slot(owner) : NULL;
    if (!request)
        return;
    if (request->owner == owner) {
        request->variate = MIN(request->variate, state->variate);
    } else {
        request->since_ns = now_ns;
        request->variate = state->variate;
        __sync_lock_test_and_set(&request->owner, owner);
        /* An owner that let go just now would answer from wherever it is next. */
        if (read_owner(shape, state->cause.lock_address) != holder_tid) {
            request->owner = 0;
            return;
        }
    }
    state->holder_tid = holder_tid;
    state->asked_ns = request->since_ns;
}

/* Returns one more than the index of a claimed scratch with the answer's values, or 0 if there is no answer to send. */
__noinline int begin_answer(uint64_t waited_since_ns, int is_letting_go)
{
    struct task_struct *task = bpf_get_current_task_btf();
    struct thread_state *state = recorded_thread(task);
    struct holder_request *request = state ? request_for(task, state) : NULL;
    struct cpu_state *cpu = request ? this_cpu() : NULL;
    if (!cpu)
        return 0;
    const struct window_plan *plan = current_plan();
    uint64_t now_ns = bpf_ktime_get_ns();
    uint64_t asked_ns = request->since_ns;
    uint64_t share_ns = MIN(now_ns - asked_ns, MAX_SHARE_NS);
    bool sampled =
        is_sampled(share_ns, throttle_threshold(&cpu->holder_throttle, plan, share_ns, now_ns), request->variate);
    if (sampled || is_letting_go)
        request->owner = 0;
    struct scratch *scratch = sampled && plan->profiles & PROFILE_BIT(PROFILE_LOCK) ? claim_scratch() : NULL;
    if (!scratch)
        return 0;
    cpu->holder_throttle.taken++;
    struct sample_record *sample = &scratch->sample;
    sample->wait = (struct wait){.start_ns = waited_since_ns, .holder_tid = state->own_tid, .asked_ns = asked_ns};
    sample->kernel_depth = 0;
    if (fill_head(&sample->head, task, state, RECORD_HOLDER, now_ns))
        return (int)scratch->index + 1;
    release_scratch(scratch);
    return 0;
}

/* For the current thread. `waited_since_ns` is when the wait that it has just ended began, or 0. */
static __always_inline void answer_as_holder(struct hook hook, uint64_t waited_since_ns, bool is_letting_go)
{
    uint32_t number = begin_answer(waited_since_ns, is_letting_go), index = number - 1;
    struct scratch *scratch = number ? bpf_map_lookup_elem(&scratches, &index) : NULL;
    if (!scratch)
        return;
    struct thread_state *state = recorded_thread(bpf_get_current_task_btf());
    if (!state || !send_sample(hook, scratch, state, PROFILE_LOCK, true))
        count_loss(PROFILE_LOCK, 0, 0);
    release_scratch(scratch);
}

/* As the current thread, or an interrupt on top of it, wakes this one. */
static __always_inline void answer_on_waking(struct hook hook, const struct thread_state *woken)
{
    if (!woken->cause.lock_address)
        return;
    if (current_call(bpf_get_current_task_btf()).number == __NR_futex)
        answer_as_holder(hook, 0, true);
}
