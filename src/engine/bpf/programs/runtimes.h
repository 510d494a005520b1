/* Lets a program's language runtime take part in the walk. */
#pragma once

#include "engine/bpf/programs/state.h"
#include "runtime/table.h"

/* By PID. The loader sizes it from the memory budget. */
struct {
    __uint(type, BPF_MAP_TYPE_HASH);
    __uint(map_flags, BPF_F_NO_PREALLOC);
    __type(key, uint32_t);
    __type(value, struct kernel_runtime);
} runtimes SEC(".maps");

#define BEGIN_CASE(name, begin, step) \
    case RUNTIME_ID_##name:           \
        (void)begin(walk);            \
        break;

/* Sets sample.runtime_id. */
__noinline int begin_runtime(struct scratch *scratch, uint32_t profile)
{
    if (!scratch)
        return 0;
    struct sample_record *sample = &scratch->sample;
    uint32_t pid = sample->head.program.pid; /* Linux 6.1 takes no key from the memory of an argument */
    struct kernel_runtime *runtime = bpf_map_lookup_elem(&runtimes, &pid);
    if (!runtime)
        return 0;
    if (!runtime->generation)
        runtime->generation = sample->head.program.generation;
    struct thread_state *state = recorded_thread(bpf_get_current_task_btf());
    if (!state || runtime->generation != sample->head.program.generation)
        return 0;

    struct runtime_walk *walk = &scratch->runtime;
    bpf_probe_read_kernel(&walk->settings, sizeof(walk->settings), &runtime->settings);
    __builtin_memset(walk->state, 0, sizeof(walk->state));
    walk->thread_pointer = sample->thread_pointer;
    walk->thread_hint = state->runtime_hint;
    walk->profile = profile;
    walk->tid = sample->head.tid;
    walk->depth = walk->urgent = walk->word_count = 0;
    sample->runtime_id = runtime->id;
    switch (sample->runtime_id) { /* NOLINT(bugprone-branch-clone) */
        RUNTIMES(BEGIN_CASE)      // NOLINT(bugprone-branch-clone): rows may share a function
    }
    return 0;
}

#define STEP_CASE(name, begin, step) \
    case RUNTIME_ID_##name:          \
        return step(&scratch->runtime, &scratch->sample.cursor);

__noinline int step_in_runtime(struct scratch *scratch)
{
    if (!scratch)
        return RUNTIME_STEP_NATIVE;
    scratch->runtime.depth = scratch->sample.user_depth;
    switch (scratch->sample.runtime_id) { /* NOLINT(bugprone-branch-clone) */
        RUNTIMES(STEP_CASE)               // NOLINT(bugprone-branch-clone): rows may share a function
    }
    return RUNTIME_STEP_NATIVE;
}

/* Puts the runtime's words after the sample's frames. Returns whether the host should come at once. */
__noinline int finish_runtime(struct scratch *scratch)
{
    if (!scratch)
        return false;
    struct sample_record *sample = &scratch->sample;
    struct thread_state *state = recorded_thread(bpf_get_current_task_btf());
    if (state)
        state->runtime_hint = scratch->runtime.thread_hint;
    uint64_t first = (uint64_t)sample->kernel_depth + sample->user_depth;
    uint64_t count = scratch->runtime.word_count;
    keep_check(first);
    keep_check(count);
    if (first > RECORD_KERNEL_FRAMES + UNWIND_MAX_FRAMES || count > RUNTIME_MAX_WORDS)
        return false;
    bpf_probe_read_kernel(&sample->frames[first], count * sizeof(*sample->frames), scratch->runtime.words);
    sample->word_count = count;
    return scratch->runtime.urgent != 0;
}
