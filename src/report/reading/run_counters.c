/* A batch does not name its run. It continues an earlier batch of its host if its `seq` is higher and no counter fell;
 * of several such, the one that ended nearest to its start, since the windows of one run adjoin. */
#include "report/reading/run_counters.h"

#include <stdlib.h>

#include "base/hash_table.h"

/* How many Quartets may record one host at the same time. */
#define RUNS_OF_HOST 16

struct run {
    bool is_used;
    int64_t seq;
    int64_t end_ns;
    struct profiler_counters counters;
};

struct host {
    uint64_t hash;
    struct run runs[RUNS_OF_HOST];
};

static bool continues(const struct report_input *input, const struct run *run)
{
    bool has_fallen = false;
#define COMPARE(name, help) has_fallen |= input->run.counters.name < run->counters.name;
    PROFILER_COUNTERS(COMPARE)
    return run->is_used && run->seq < input->run.seq && !has_fallen;
}

static void subtract(struct report_input *input, struct host *host)
{
    struct run *before = NULL, *oldest = &host->runs[0];
    for (struct run *run = host->runs; run < host->runs + RUNS_OF_HOST; run++) {
        if (continues(input, run) &&
            (!before || llabs(input->start_ns - run->end_ns) < llabs(input->start_ns - before->end_ns)))
            before = run;
        if (!run->is_used || (oldest->is_used && run->end_ns < oldest->end_ns))
            oldest = run;
    }
    struct run latest = {true, input->run.seq, input->end_ns, input->run.counters};
    input->run.counts_earlier_windows = !before && input->run.seq > 0;
#define SUBTRACT(name, help) input->run.counters.name -= before ? before->counters.name : 0;
    PROFILER_COUNTERS(SUBTRACT)
    *(before ? before : oldest) = latest;
}

bool run_counters_subtract(struct report_input *inputs, size_t count)
{
    struct hash_table hosts = HASH_TABLE_OF(struct host, hash);
    bool has_memory = true;
    for (size_t i = 0; has_memory && i < count; i++) {
        if (!inputs[i].is_batch)
            continue;
        struct host *host = hash_table_insert(&hosts, &inputs[i].run.host_hash, NULL);
        if ((has_memory = host != NULL))
            subtract(&inputs[i], host);
    }
    hash_table_clear(&hosts);
    return has_memory;
}
