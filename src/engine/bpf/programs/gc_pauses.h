/* Reads what a runtime has noted of its collector's latest pause, for a sampled wait. See runtime/gc_pauses.h. */
#pragma once

#include "engine/bpf/programs/state.h"

/* By PID. The loader sizes it. */
struct {
    __uint(type, BPF_MAP_TYPE_HASH);
    __uint(map_flags, BPF_F_NO_PREALLOC);
    __type(key, uint32_t);
    __type(value, struct pause_probe);
} pause_probes SEC(".maps");

/* For the current thread, and a sample that has its wait. What cannot be read is zeros. */
__noinline int read_pause_words(struct scratch *scratch)
{
    if (!scratch)
        return 0;
    struct sample_record *sample = &scratch->sample;
    __builtin_memset(sample->pause_words, 0, sizeof(sample->pause_words));
    if (!sample->wait.lock_address)
        return 0;
    uint32_t pid = visible_id(bpf_get_current_task_btf()->group_leader->thread_pid);
    const struct pause_probe *probe = bpf_map_lookup_elem(&pause_probes, &pid);
#pragma unroll
    for (unsigned i = 0; probe && i < PAUSE_WORDS; i++) {
        if (probe->addresses[i])
            bpf_probe_read_user(&sample->pause_words[i], sizeof(uint64_t), (void *)probe->addresses[i]);
    }
    return 0;
}
