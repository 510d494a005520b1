/*
 * Who ended a wait
 *
 * sched_waking runs in whatever is on the CPU, so it has to tell three things apart:
 *
 *   a system call, on the thread's own kernel stack   the thread is the waker
 *   a send on a socket, on an interrupt's stack       loopback delivers in a softirq of the sender, but any interrupt
 *                                                     may land there too; the host decides by the kernel's frames
 *   anything else                                     an interrupt, and the thread under it is nobody
 *
 * The preempt count would say more, but on x86-64 a program can reach it only if the kernel lists its data symbols.
 *
 * Most wake-ups cost one comparison. The variate that will decide whether a wait is sampled is drawn beforehand, so the
 * hook goes on only for a wait that is long or likely to be sampled. It then notes the waker, which the wait's record
 * takes along, and sends the waker's stack within a budget of its own. The host pairs the two (batch/wakers.c).
 *
 * In a convoy, most waiters are woken by a fellow that held the lock for a moment. So each wake-up also names a
 * releaser: of the holds that are known to overlap the wait, the longest. An earlier hold is known from the futex's
 * slot, or from the waker itself if it has just been woken from a like wait by the call that it now makes.
 *
 * Slots have no lock. Each says whose it is, so a collision loses a label.
 */
#pragma once

#include "engine/bpf/programs/describe_wait.h"
#include "engine/bpf/programs/throttle.h"
#include "engine/bpf/programs/walk.h"

#define WAKE_SLOTS 2048
#define FUTEX_SLOT_BITS 9
#define ALWAYS_NOTED_NS (50 * NS_PER_US)
/* A wait's chance also grows with the time for which it will be runnable. */
#define RUNNABLE_MARGIN 4
/* Wakers get one stack for this many of a class of waits. */
#define WAKER_STACK_COST 4
/* One broadcast may end a thousand waits, and each walk delays the thread that all of them wait for. */
#define BURST_STACKS 8
#define BURST_GAP_NS (10 * NS_PER_MS)
#define KERNEL_STACK_SIZE (16 * KIB)
#define PF_KTHREAD 0x00200000

struct hold {
    uint64_t thread;
    uint64_t start_ns;
    uint64_t end_ns;
};

/* The last wake-up of a thread that was looked at. */
struct wake_slot {
    uint64_t time_ns;
    uint64_t waker;
    struct hold hold;
    int32_t call;
    uint32_t flags;
};

struct futex_slot {
    uint64_t key;
    uint64_t last_wake_ns;
    struct hold hold;
};

struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(max_entries, WAKE_SLOTS);
    __type(key, uint32_t);
    __type(value, struct wake_slot);
} wake_slots SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(max_entries, 1 << FUTEX_SLOT_BITS);
    __type(key, uint32_t);
    __type(value, struct futex_slot);
} futex_slots SEC(".maps");

static __always_inline struct wake_slot *wake_slot_of(const struct thread_state *state)
{
    uint32_t index = state->serial % WAKE_SLOTS;
    return bpf_map_lookup_elem(&wake_slots, &index);
}

/* For the record of the wait that the thread has just ended. */
static __always_inline void describe_wake(struct sample_record *sample, const struct thread_state *state)
{
    const struct wake_slot *slot = wake_slot_of(state);
    if (slot && slot->time_ns == sample->wait.woken_ns)
        sample->wake = (struct wake){slot->time_ns, slot->waker, slot->hold.thread, slot->hold.end_ns, slot->flags};
    else
        sample->wake.waker = 0;
}

static __always_inline uint64_t blocked_since(const struct thread_state *state)
{
    return MAX(state->event_ns, current_plan()->tracking_since_ns);
}

/* As a wait ends, for the thread's next one. */
static __always_inline void prepare_for_waker(struct cpu_state *cpu, struct thread_state *state, uint32_t kind,
                                              uint64_t threshold_ns)
{
    state->variate = random_variate(cpu);
    if (wait_goes_to_lock_stream(kind))
        state->lock_threshold_ns = MIN(threshold_ns, UINT32_MAX);
    else
        state->other_threshold_ns = MIN(threshold_ns, UINT32_MAX);
}

static __always_inline bool may_be_sampled(const struct thread_state *state, uint64_t share_ns)
{
    uint64_t threshold_ns =
        wait_goes_to_lock_stream(state->cause.kind) ? state->lock_threshold_ns : state->other_threshold_ns;
    return is_sampled(share_ns, threshold_ns, state->variate);
}

/* Sets the hold in the woken thread's slot, which has the rest already. */
__noinline int find_releaser(struct wake_slot *wake, struct thread_state *woken, struct thread_state *waker)
{
    if (!wake || !woken || !waker)
        return 0;
    uint64_t start_ns = blocked_since(woken), now_ns = wake->time_ns, address = woken->cause.lock_address;
    struct hold own = {waker->serial, start_ns, now_ns}, earlier = {0};
    const struct wake_slot *before = wake_slot_of(waker);
    if (before && before->time_ns == waker->woken_ns && before->call == wake->call &&
        waker->cause.kind == woken->cause.kind && waker->cause.lock_address == address) {
        earlier = before->hold;
        own.start_ns = MAX(start_ns, MIN(waker->run_start_ns, now_ns));
    }
    uint64_t key = hash_mix(hash_mix(0, (uint64_t)bpf_get_current_task_btf()->tgid), address);
    uint32_t index = key >> (64 - FUTEX_SLOT_BITS);
    struct futex_slot *futex = address ? bpf_map_lookup_elem(&futex_slots, &index) : NULL;
    if (futex && futex->key == key) {
        earlier = futex->hold;
        own.start_ns = MAX(own.start_ns, MIN(futex->last_wake_ns, now_ns));
    }
    bool is_passed_on = wait_overlap(earlier.start_ns, earlier.end_ns, start_ns, now_ns) > 2 * (now_ns - own.start_ns);
    wake->hold = is_passed_on ? earlier : own;
    if (futex)
        *futex = (struct futex_slot){key, now_ns, wake->hold};
    return 0;
}

static __always_inline bool may_deliver_to(const struct thread_state *woken, const struct wait_call *call)
{
    unsigned kind = wait_kind_of_call(call);
    bool sends = kind == WAIT_NETWORK || kind == WAIT_BY_DESCRIPTOR || call->number == __NR_close ||
                 call->number == __NR_shutdown || call->number == __NR_exit_group ||
                 call->number == __NR_io_uring_enter;
    return sends &&
           (woken->cause.kind == WAIT_NETWORK || woken->cause.kind == WAIT_POLL || woken->phase == PHASE_UNSEEN);
}

static __always_inline bool wants_waker_stack(struct cpu_state *cpu, const struct thread_state *woken, uint64_t waker,
                                              uint64_t now_ns)
{
    struct waker_burst *burst = &cpu->waker_burst;
    if (burst->waker != waker || now_ns - burst->since_ns >= BURST_GAP_NS)
        *burst = (struct waker_burst){waker, now_ns, 0};
    if (burst->taken >= BURST_STACKS)
        return false;
    uint64_t blocked_ns = now_ns - blocked_since(woken), share_ns = MIN(blocked_ns, MAX_SHARE_NS);
    bool is_unusual = blocked_ns >= MAX_SHARE_NS && blocked_ns > 2 * woken->longest_wait_ns;
    if (!is_unusual && !may_be_sampled(woken, share_ns))
        return false;
    /* A short wait that is sampled stands for many. */
    share_ns = MAX(share_ns, MAX_SHARE_NS / 8);
    struct throttle *throttle = &cpu->waker_throttle;
    uint64_t threshold_ns = throttle_threshold(throttle, current_plan(), share_ns * WAKER_STACK_COST, now_ns);
    throttle->seen += WAKER_STACK_COST - 1;
    if (!is_unusual && !is_sampled(share_ns, threshold_ns, random_variate(cpu)))
        return false;
    throttle->taken += WAKER_STACK_COST;
    burst->taken++;
    return true;
}

/* Returns one more than the index of a claimed scratch with the waker's values, or 0 if there is no stack to send. */
__noinline int note_wake(struct thread_state *woken, int is_on_own_stack)
{
    struct task_struct *task = bpf_get_current_task_btf();
    struct thread_state *waker = woken && !(task->flags & PF_KTHREAD) ? recorded_thread(task) : NULL;
    if (!waker || waker->detail != THREAD_STACKS || woken->detail != THREAD_STACKS || waker->serial == woken->serial)
        return 0;
    /* An interrupt that comes from user mode may use the thread's stack, but it leaves no call's number. */
    struct wait_call call = current_call(task);
    if (call.number < 0 || (!is_on_own_stack && !may_deliver_to(woken, &call)))
        return 0;
    struct wake_slot *wake = wake_slot_of(woken);
    struct cpu_state *cpu = this_cpu();
    if (!wake || !cpu)
        return 0;
    uint64_t now_ns = woken->woken_ns;
    uint32_t flags = (is_on_own_stack ? 0 : WAKE_IN_INTERRUPT) | (task->flags & PF_EXITING ? WAKE_AT_EXIT : 0);
    *wake = (struct wake_slot){now_ns, waker->serial, {waker->serial, now_ns, now_ns}, (int32_t)call.number, flags};
    if (is_on_own_stack)
        find_releaser(wake, woken, waker);

    /* Waits come first: without a stack of its own, this one borrows that of a like wake-up. */
    uint32_t profile = wait_profile(WAIT_OTHER, tracked_profiles(current_plan()));
    bool wants_stack = wants_waker_stack(cpu, woken, waker->serial, now_ns);
    struct scratch *scratch = wants_stack && !ring_is_fuller_than(ring_of(profile), 4) ? claim_scratch() : NULL;
    if (!scratch)
        return 0;
    scratch->sample.wake = (struct wake){.time_ns = now_ns, .flags = flags};
    if (fill_head(&scratch->sample.head, task, waker, RECORD_WAKER, now_ns))
        return (int)scratch->index + 1;
    release_scratch(scratch);
    return 0;
}

/* As the current thread, or an interrupt on top of it, wakes `task`. */
static __always_inline void report_waker(struct hook hook, struct task_struct *task, struct thread_state *woken)
{
    uint64_t blocked_ns = woken->woken_ns - woken->event_ns;
    if (blocked_ns < ALWAYS_NOTED_NS && !may_be_sampled(woken, blocked_ns * RUNNABLE_MARGIN))
        return;
    if ((woken->phase != PHASE_BLOCKED && woken->phase != PHASE_UNSEEN) || !task->mm)
        return;
    /* A tracepoint's arguments lie on the stack that is in use, and the saved registers at the top of the thread's. */
    uint64_t depth = (uint64_t)bpf_task_pt_regs(bpf_get_current_task_btf()) - (uint64_t)hook.context;
    keep_check(depth);
    uint32_t number = note_wake(woken, depth < KERNEL_STACK_SIZE), index = number - 1;
    struct scratch *scratch = number ? bpf_map_lookup_elem(&scratches, &index) : NULL;
    if (!scratch)
        return;
    struct sample_record *sample = &scratch->sample;
    set_kernel_depth(sample, sample->wake.flags & WAKE_IN_INTERRUPT
                                 ? bpf_get_stack(hook.context, sample->words, KERNEL_STACK_BYTES, 0)
                                 : 0);
    struct thread_state *state = recorded_thread(bpf_get_current_task_btf());
    uint32_t profile = wait_profile(WAIT_OTHER, tracked_profiles(current_plan()));
    if (state)
        send_sample(hook, scratch, state, profile, true);
    release_scratch(scratch);
}
