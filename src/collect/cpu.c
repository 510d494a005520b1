/* Each sample stands for one period of the CPU clock. */
#include "collect/collector_base.h"
#include "collect/longest.h"

struct cpu_collector {
    struct collector_base base;
    struct sample_set *set;
    struct hash_table runs;
    const struct window *window;
};

static void add_sample(void *context, const struct sample *sample)
{
    struct cpu_collector *cpu = context;
    if (collector_is_stale(&cpu->base, cpu->window, sample->time_ns))
        return;
    if (sample->type == SAMPLE_RUN) {
        longest_end_run(&cpu->runs, sample, cpu->set);
        return;
    }
    struct sample_key key = collector_add_sample(cpu->set, sample, 0);
    longest_add_cpu_sample(&cpu->runs, sample, key);
    int64_t *values = sample_set_values(cpu->set, key);
    values[0]++;
    values[1] += (int64_t)sample->cpu_ns;
}

static int drain(struct collector *collector, const struct window *window, uint64_t horizon_ns, struct error *error)
{
    struct cpu_collector *cpu = (struct cpu_collector *)collector;
    if (!cpu->set && !(cpu->set = sample_set_new_pooled(cpu->base.config.set_pool, cpu->base.config.max_set_bytes)))
        return error_no_memory(error);
    cpu->window = window;
    struct stream *stream = cpu->base.stream;
    int status =
        stream->ops->drain(stream, horizon_ns, &(struct stream_visitor){.sample = add_sample, .context = cpu}, error);
    collector_add_loss(&cpu->base, cpu->set, 0);
    return status;
}

/* The next window's samples can wait in the buffer. */
static struct sample_set *close_window(struct collector *collector, const struct window *window,
                                       uint64_t horizon_ns UNUSED, struct error *error)
{
    struct cpu_collector *cpu = (struct cpu_collector *)collector;
    if (drain(collector, window, window->end_ns, error) < 0)
        return NULL;
    struct sample_set *set = cpu->set;
    longest_offer_open_runs(&cpu->runs, set);
    hash_table_clear(&cpu->runs);
    cpu->set = NULL;
    cpu->base.closed_until_ns = window->end_ns;
    return set;
}

static struct sample_set *peek(struct collector *collector, const struct window *window, struct error *error)
{
    if (drain(collector, window, window->end_ns, error) < 0)
        return NULL;
    struct cpu_collector *cpu = (struct cpu_collector *)collector;
    struct sample_set *copy = sample_set_copy(cpu->set);
    if (copy)
        longest_offer_open_runs(&cpu->runs, copy);
    else
        error_no_memory(error);
    return copy;
}

static void destroy(struct collector *collector)
{
    struct cpu_collector *cpu = (struct cpu_collector *)collector;
    sample_set_free(cpu->set);
    hash_table_clear(&cpu->runs);
    collector_base_free(&cpu->base);
}

struct collector *cpu_collector_new(const struct collector_config *config, struct error *error)
{
    static const struct collector_ops ops = {drain, close_window, peek, destroy};
    struct cpu_collector *cpu = collector_base_new(sizeof(*cpu), &ops, PROFILE_CPU, config, error);
    if (!cpu)
        return NULL;
    cpu->runs = LONGEST_RUNS_EMPTY;
    return &cpu->base.collector;
}
