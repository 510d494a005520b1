#include "collect/collector_base.h"

#include "collect/sample_attributes.h"
#include "runtime/detector.h"
#include "runtime/task_sampler.h"

void *collector_base_new(size_t bytes, const struct collector_ops *ops, enum profile_kind kind,
                         const struct collector_config *config, struct error *error)
{
    struct collector_base *base = calloc(1, bytes);
    if (!base) {
        error_no_memory(error);
        return NULL;
    }
    base->config = *config;
    base->stream = engine_open_stream(config->engine, kind, error);
    if (!base->stream) {
        free(base);
        return NULL;
    }
    base->collector = (struct collector){ops, base->stream->fd};
    return base;
}

void collector_base_free(struct collector_base *base)
{
    base->stream->ops->destroy(base->stream);
    free(base);
}

bool collector_is_stale(const struct collector_base *base, const struct window *window, uint64_t time_ns)
{
    return time_ns < window->start_ns && base->closed_until_ns != window->start_ns;
}

uint64_t collector_latest_horizon(const struct collector_base *base)
{
    uint64_t end_ns = engine_current_window(base->config.engine).end_ns;
    uint64_t now_ns = base->config.clock->now_ns(base->config.clock);
    return MIN(now_ns, end_ns);
}

void collector_count_sample(struct collector_counters *counters, const struct sample *sample)
{
    counters->samples++;
    counters->unwound_on_host += sample->finished_on_host;
    counters->unwound_in_kernel += !sample->finished_on_host;
    counters->unwind_guesses += sample->guesses != 0;
    counters->unwind_scans += (sample->guesses & GUESSED_BY_SCAN) != 0;
    counters->truncated += sample->status == UNWIND_TRUNCATED;
    if (sample->status >= UNWIND_FIRST_FAILURE) {
        counters->unwind_failures++;
        counters->unwind_failures_by_reason[sample->status]++;
    }
}

struct sample_key collector_add_sample(struct sample_set *set, const struct sample *sample, uint32_t variant)
{
    const struct process_identity *process = sample->origin.thread.process;
    collector_count_sample(sample_set_counters(set), sample);
    struct sample_key key = {.thread = sample_set_add_thread(set, &sample->origin.thread),
                             .stack = sample_set_add_stack_of(set, process ? process->pid : 0, sample->stack),
                             .variant = variant};
    sample_attributes_put(set, &key, sample);
    sample_attributes_put_context(set, &key, sample);
    return key;
}

bool collector_add_loss(struct collector_base *base, struct sample_set *set, uint32_t variant)
{
    struct stream_loss loss = base->stream->ops->take_loss(base->stream);
    if (!loss.samples)
        return false;
    sample_set_counters(set)->lost += loss.samples;
    int64_t *values = sample_set_values(
        set, (struct sample_key){.stack = sample_set_add_marker(set, MARKER_LOST), .variant = variant});
    values[0] += (int64_t)loss.values[0];
    values[1] += (int64_t)loss.values[1];
    return true;
}

bool collector_add_runtime_records(struct collector_base *base, enum profile_kind kind, const struct window *window,
                                   bool peek, struct sample_set *set)
{
    return detector_add_records(engine_detector(base->config.engine), kind, window, peek, set);
}

void collector_open_tasks(struct collector_base *base, const struct window *window)
{
    task_sampler_open(detector_tasks(engine_detector(base->config.engine)), window,
                      base->config.clock->now_ns(base->config.clock));
}

bool collector_close_tasks(struct collector_base *base, const struct window *window, bool peek, struct sample_set *set)
{
    return task_sampler_close(detector_tasks(engine_detector(base->config.engine)), window, peek, set);
}
