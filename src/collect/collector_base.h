/* What the collectors have in common. */
#pragma once

#include "collect/collector.h"
#include "engine/stream.h"
#include "model/sample_set.h"

/* The first member of each collector. */
struct collector_base {
    struct collector collector;
    struct collector_config config;
    struct stream *stream;
    uint64_t closed_until_ns;
};

/* Allocates `bytes` of zeros and opens the stream. */
void *collector_base_new(size_t bytes, const struct collector_ops *ops, enum profile_kind kind,
                         const struct collector_config *config, struct error *error);
void collector_base_free(struct collector_base *base);

/* Whether a record is left over from a pause. One that only just missed the previous window is not. */
bool collector_is_stale(const struct collector_base *base, const struct window *window, uint64_t time_ns);

/* While closing a window: how far records can be read without passing the end of the next. */
uint64_t collector_latest_horizon(const struct collector_base *base);

/* Counts the sample, and adds its thread and stack. */
struct sample_key collector_add_sample(struct sample_set *set, const struct sample *sample, uint32_t variant);
void collector_count_sample(struct collector_counters *counters, const struct sample *sample);

/* Shows what the stream has lost since the last call as [lost]. Returns whether it lost anything. */
bool collector_add_loss(struct collector_base *base, struct sample_set *set, uint32_t variant);

/* Adds the records that programs' runtimes keep themselves. See runtime_ops.add_records. False without memory. */
bool collector_add_runtime_records(struct collector_base *base, enum profile_kind kind, const struct window *window,
                                   bool peek, struct sample_set *set);

/* For the off-CPU collector: see task_sampler_open and task_sampler_close. */
void collector_open_tasks(struct collector_base *base, const struct window *window);
bool collector_close_tasks(struct collector_base *base, const struct window *window, bool peek, struct sample_set *set);

struct collector *cpu_collector_new(const struct collector_config *config, struct error *error);
struct collector *alloc_collector_new(const struct collector_config *config, struct error *error);
/* For both PROFILE_LOCK and PROFILE_OFFCPU. */
struct collector *wait_collector_new(enum profile_kind kind, const struct collector_config *config,
                                     struct error *error);
