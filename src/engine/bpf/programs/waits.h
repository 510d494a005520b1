/* The scheduler hooks. They keep each thread's exact totals, and draw the waits whose stack is worth taking. */
#pragma once

#include "engine/bpf/programs/describe_wait.h"
#include "engine/bpf/programs/walk.h"

/* A wait's chance grows with its length up to this, so that a thousand idle threads cannot crowd out a busy one. */
#define MAX_SHARE_NS (10 * NS_PER_MS)
#define ADAPT_NS (250 * NS_PER_MS)
#define BURST_NS (500 * NS_PER_MS)

/* Keeps the stacks of one class of waits on one CPU within the plan's rate. */
struct wait_throttle {
    uint64_t threshold_ns;
    uint64_t since_ns;
    uint64_t shares_ns;
    uint32_t seen;
    uint32_t taken;
};

struct cpu_state {
    uint64_t switched_to; /* the task that on_switch last saw arrive */
    /* The stack of a drawn wait is taken a moment later, once its thread's memory is the current one. */
    uint64_t pending;
    struct wait wait;
    uint64_t share_ns;
    uint64_t threshold_ns;
    struct wait_throttle throttles[2]; /* for locks and for the rest */
};

struct {
    __uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
    __uint(max_entries, 1);
    __type(key, uint32_t);
    __type(value, struct cpu_state);
} cpu_states SEC(".maps");

static __always_inline struct cpu_state *this_cpu(void)
{
    uint32_t key = 0;
    return bpf_map_lookup_elem(&cpu_states, &key);
}

/* Past its planned end a window is over, whether or not the host has said so yet. */
static __always_inline struct wait_windows windows_at(const struct window_plan *plan, uint64_t now_ns)
{
    return now_ns < plan->end_ns ? plan->windows : (struct wait_windows){plan->windows.start_ns, plan->end_ns};
}

/* Picks the threshold that would have given the right number of stacks for the waits just seen. */
static __always_inline void adapt(struct wait_throttle *throttle, uint64_t interval_ns, uint64_t now_ns)
{
    uint64_t elapsed_ns = now_ns - throttle->since_ns;
    if (elapsed_ns < ADAPT_NS && throttle->taken * interval_ns < BURST_NS)
        return;
    bool all_fit = throttle->seen * interval_ns <= elapsed_ns;
    uint64_t threshold_ns = all_fit ? 0 : (throttle->shares_ns >> 8) * interval_ns / ((elapsed_ns >> 8) + 1);
    *throttle = (struct wait_throttle){.threshold_ns = threshold_ns, .since_ns = now_ns};
}

static __always_inline void draw(struct thread_state *state, const struct wait *wait, const struct window_plan *plan)
{
    struct cpu_state *cpu = this_cpu();
    if (!cpu)
        return;
    struct wait_throttle *throttle = wait->kind == WAIT_LOCK ? &cpu->throttles[0] : &cpu->throttles[1];
    adapt(throttle, plan->wait_interval_ns, wait->end_ns);

    uint64_t length_ns = wait->end_ns - wait->start_ns;
    uint64_t share_ns = MIN(length_ns, MAX_SHARE_NS);
    uint64_t threshold_ns = throttle->threshold_ns;
    throttle->seen++;
    throttle->shares_ns += share_ns;
    /* A wait that is long for this thread is what someone will come looking for. */
    if (length_ns >= MAX_SHARE_NS && length_ns > 2 * state->longest_wait_ns)
        threshold_ns = 0;
    state->longest_wait_ns = MAX(state->longest_wait_ns, length_ns);
    if (share_ns < threshold_ns && (bpf_get_prandom_u32() >> 8) * threshold_ns >= share_ns << 24)
        return;
    throttle->taken++;
    cpu->pending = true;
    cpu->wait = *wait;
    cpu->share_ns = share_ns;
    cpu->threshold_ns = threshold_ns;
}

static __always_inline void begin_change(struct thread_state *state)
{
    state->version++;
    keep_order();
}

static __always_inline void end_change(struct thread_state *state, uint8_t phase, uint64_t now_ns)
{
    state->event_ns = now_ns;
    state->phase = phase;
    keep_order();
    state->version++;
}

static __always_inline void switch_in(struct task_struct *task, struct thread_state *state,
                                      const struct window_plan *plan, uint64_t now_ns)
{
    struct wait wait;
    bool waited = describe_wait(&wait, task, state, plan, now_ns) && wait.start_ns <= now_ns;
    begin_change(state);
    if (waited) {
        struct wait_windows windows = windows_at(plan, now_ns);
        if (state->account.window_start_ns < windows.start_ns)
            state->longest_wait_ns -= state->longest_wait_ns / 4;
        wait_account_charge(&state->account, &wait, windows);
        if (wait.kind != WAIT_CPU && wait.kind != WAIT_OTHER)
            state->last_kind = wait.kind;
    }
    end_change(state, PHASE_RUNNING, now_ns);
    if (waited && state->detail == THREAD_STACKS)
        draw(state, &wait, plan);
}

/* The arguments are whether it is a preemption, the two tasks, and the state of the one that leaves. */
SEC("tp_btf/sched_switch")
int on_switch(uint64_t *arguments)
{
    const struct window_plan *plan = current_plan();
    if (!(plan->profiles & PROFILES_OF_WAITS))
        return 0;
    struct task_struct *previous = (struct task_struct *)arguments[1];
    struct task_struct *next = (struct task_struct *)arguments[2];
    struct cpu_state *cpu = this_cpu();
    if (cpu)
        cpu->switched_to = (uint64_t)next;
    struct thread_state *leaving = previous->tgid ? recorded_thread(previous) : NULL;
    struct thread_state *arriving = next->tgid ? recorded_thread(next) : NULL;
    uint64_t now_ns = 0;
    if (leaving && leaving->phase != PHASE_EXITED) {
        now_ns = bpf_ktime_get_ns();
        uint32_t sleep_state = (uint8_t)arguments[0] ? 0 : (uint32_t)arguments[3];
        begin_change(leaving);
        leaving->sleep_state = (uint8_t)sleep_state;
        end_change(leaving, sleep_state ? PHASE_BLOCKED : PHASE_PREEMPTED, now_ns);
    }
    if (arriving && arriving->phase != PHASE_EXITED)
        switch_in(next, arriving, plan, now_ns ? now_ns : bpf_ktime_get_ns());
    return 0;
}

SEC("tp_btf/sched_wakeup")
int on_wakeup(uint64_t *arguments)
{
    struct thread_state *state =
        current_plan()->profiles & PROFILES_OF_WAITS ? recorded_thread((struct task_struct *)arguments[0]) : NULL;
    if (state)
        state->woken_ns = bpf_ktime_get_ns();
    return 0;
}

static __always_inline uint32_t profile_of_wait(uint32_t kind, uint32_t profiles)
{
    bool lock_alone = !(profiles & PROFILE_BIT(PROFILE_OFFCPU));
    return lock_alone || (kind == WAIT_LOCK && profiles & PROFILE_BIT(PROFILE_LOCK)) ? PROFILE_LOCK : PROFILE_OFFCPU;
}

/* Some kernels do not report every switch. A thread whose arrival went unseen would lose its whole wait. */
static __always_inline void catch_up(struct task_struct *task)
{
    const struct window_plan *plan = current_plan();
    struct thread_state *state = plan->profiles & PROFILES_OF_WAITS ? recorded_thread(task) : NULL;
    if (state && (state->phase == PHASE_BLOCKED || state->phase == PHASE_PREEMPTED) &&
        state->event_ns >= plan->tracking_since_ns)
        switch_in(task, state, plan, bpf_ktime_get_ns());
}

static __always_inline void sample_drawn_wait(void *context)
{
    struct cpu_state *cpu = this_cpu();
    if (!cpu)
        return;
    struct task_struct *task = bpf_get_current_task_btf();
    if (cpu->switched_to != (uint64_t)task)
        catch_up(task);
    if (!cpu->pending)
        return;
    cpu->pending = false;
    struct thread_state *state = recorded_thread(task);
    if (!state || state->event_ns != cpu->wait.end_ns)
        return;
    uint32_t profile = profile_of_wait(cpu->wait.kind, current_plan()->profiles);
    bool sent = false;
    struct scratch *scratch = claim_scratch();
    if (scratch) {
        struct sample_record *sample = &scratch->sample;
        sample->wait = cpu->wait;
        sample->share_ns = cpu->share_ns;
        sample->threshold_ns = cpu->threshold_ns;
        set_kernel_depth(sample, bpf_get_stack(context, sample->frames, KERNEL_STACK_BYTES, 0));
        sent = !fill_head(&sample->head, task, state, RECORD_WAIT, sample->wait.end_ns) ||
               send_sample(scratch, profile, true);
        release_scratch(scratch);
    }
    if (!sent) /* its time is in the thread's totals all the same */
        count_loss(profile, 0, 0);
}

/* The loader keeps whichever of these two the kernel has. */
SEC("tp_btf/sched_exit_tp")
int on_resume(void *context)
{
    sample_drawn_wait(context);
    return 0;
}

SEC("fexit/schedule")
int on_schedule_return(void *context)
{
    sample_drawn_wait(context);
    return 0;
}

SEC("tp_btf/sched_process_exit")
int on_thread_exit(void *context UNUSED)
{
    struct task_struct *task = bpf_get_current_task_btf();
    struct thread_state *state = recorded_thread(task);
    if (!state)
        return 0;
    uint64_t now_ns = bpf_ktime_get_ns();
    begin_change(state);
    end_change(state, PHASE_EXITED, now_ns);

    /* Also during a pause that has only just begun: the window before it may still lack this thread's totals. */
    const struct window_plan *plan = current_plan();
    uint32_t profiles = plan->profiles | (now_ns - plan->windows.start_ns < NS_PER_S ? plan->previous_profiles : 0);
    struct scratch *scratch = profiles & PROFILES_OF_WAITS ? claim_scratch() : NULL;
    if (scratch) {
        fill_head(&scratch->thread.head, task, state, RECORD_THREAD, now_ns);
        bpf_probe_read_kernel(&scratch->thread.account, sizeof(state->account), &state->account);
        scratch->thread.ongoing.start_ns = 0;
    }
    for (uint32_t profile = PROFILE_LOCK; profile <= PROFILE_OFFCPU; profile++) {
        if (profiles & PROFILE_BIT(profile) &&
            !(scratch && send(profile, &scratch->thread, sizeof(scratch->thread), false)))
            count_loss(profile, 0, 0);
    }
    if (scratch)
        release_scratch(scratch);
    return 0;
}
