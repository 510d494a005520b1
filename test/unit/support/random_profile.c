#include "support/random_profile.h"

#include <stdlib.h>
#include <string.h>

#include "base/macros.h"
#include "pprof/encode.h"
#include "support/made_batch.h"
#include "support/test.h"

#define PICK(seed, ...) ((const char *[]){__VA_ARGS__}[rand_r(seed) % ARRAY_LENGTH(((const char *[]){__VA_ARGS__}))])

static uint32_t random_location(struct pprof *profile, unsigned *seed)
{
    struct pprof_line lines[2];
    size_t count = 1 + (rand_r(seed) % 4 == 0);
    for (size_t i = 0; i < count; i++) {
        const char *name = PICK(seed, "main", "pthread_mutex_lock", "std::map<int>::at", "</script>\"é", "[lost]");
        struct pprof_function function = {.name = pprof_add_string(profile, name),
                                          .file_name = pprof_add_string(profile, "a.c")};
        lines[i] = (struct pprof_line){pprof_add_function(profile, &function), rand_r(seed) % 2};
    }
    const char *module = PICK(seed, "/bin/app", "/lib/libc.so.6", "[kernel]");
    struct pprof_mapping mapping = {.limit = 4096, .file_name = pprof_add_string(profile, module)};
    return pprof_add_location(profile, pprof_add_mapping(profile, &mapping), lines[0].line, lines, count);
}

static size_t random_labels(struct pprof *profile, enum profile_kind kind, struct pprof_label *labels, unsigned *seed)
{
    size_t count = 0;
#define ADD_TEXT(key, text) \
    labels[count++] = (struct pprof_label){pprof_add_string(profile, key), pprof_add_string(profile, text), 0}
    int64_t tid = 10 + rand_r(seed) % 4;
    labels[count++] = (struct pprof_label){pprof_add_string(profile, "pid"), 0, tid / 2 * 2};
    labels[count++] = (struct pprof_label){pprof_add_string(profile, "tid"), 0, tid};
    ADD_TEXT("comm", "app");
    ADD_TEXT("thread_name", tid % 2 ? "worker" : "main");
    ADD_TEXT("service_name", PICK(seed, "web", "db", "a b/c"));
    if (kind == PROFILE_ALLOC)
        ADD_TEXT("source", PICK(seed, "malloc", "pagefault"));
    if (kind == PROFILE_OFFCPU)
        ADD_TEXT("wait", PICK(seed, "lock", "cpu", "poll", "timer"));
    if (kind == PROFILE_LOCK) {
        ADD_TEXT("lock", "table_mutex");
        ADD_TEXT("holder", "main");
        ADD_TEXT("holder_state", PICK(seed, "running", "waiting"));
        ADD_TEXT("holder_stack", "main;grow");
    }
    return count;
}

struct pprof *random_profile(enum profile_kind kind, size_t sample_count, unsigned *seed)
{
    const struct profile_format *format = &profile_formats[kind];
    struct pprof *profile = pprof_new(&(struct pprof_header){format->values, format->value_count, format->default_value,
                                                             format->period, 1000, MADE_START_NS, NS_PER_S});
    while (sample_count--) {
        uint32_t stack[3];
        int64_t values[PROFILE_MAX_VALUES];
        struct pprof_label labels[9];
        size_t depth = 1 + rand_r(seed) % ARRAY_LENGTH(stack);
        for (size_t i = 0; i < depth; i++)
            stack[i] = random_location(profile, seed);
        for (size_t i = 0; i < format->value_count; i++) {
            int64_t large = (int64_t)rand_r(seed) << 10;
            values[i] = large >> rand_r(seed) % 48;
        }
        size_t label_count = random_labels(profile, kind, labels, seed);
        pprof_add_sample(profile, &(struct pprof_sample){stack, depth, values, labels, label_count});
    }
    return profile;
}

struct batch *random_batch(size_t sample_count, unsigned *seed)
{
    struct batch *batch = made_batch(0, 1);
    free(batch->manifest.bytes);
    free(batch->profiles[PROFILE_CPU].bytes);
    batch->manifest = made_blob(
        "{\"format_version\":1,\"seq\":0,\"start_ns\":1767323045000000006,\"end_ns\":1767323046000000006,"
        "\"profiles\":[\"cpu.pb.gz\",\"alloc.pb.gz\",\"lock.pb.gz\",\"offcpu.pb.gz\"],\"hostname\":\"node\","
        "\"counters\":{\"cpu\":{\"samples\":9,\"lost\":1,\"truncated\":1,\"unwind_failures\":2}},"
        "\"processes\":[{\"pid\":10,\"comm\":\"app\",\"title\":\"app: writer\"}],"
        "\"longest_waits\":[{\"pid\":10,\"tid\":11,\"start_ns\":1767323045000000007,\"duration_ns\":90000000,"
        "\"wait\":\"lock\",\"stack\":[\"main\"]}],"
        "\"longest_runs\":[{\"pid\":10,\"tid\":10,\"start_ns\":1767323045000000007,\"duration_ns\":50000000}],"
        "\"deadlocks\":[{\"threads\":[{\"pid\":10,\"tid\":10,\"holder_tid\":11,\"lock\":\"a\",\"stack\":[\"f\"]},"
        "{\"pid\":10,\"tid\":11,\"holder_tid\":10,\"thread_name\":\"worker\"}]}]}");
    for (int kind = 0; kind < PROFILE_COUNT; kind++) {
        struct pprof *profile = random_profile(kind, sample_count, seed);
        assert_int_equal(pprof_encode(profile, &batch->profiles[kind], NULL), 0);
        pprof_free(profile);
    }
    return batch;
}

uint64_t profile_total(const struct pprof *profile, size_t type)
{
    uint64_t total = 0;
    for (size_t i = 0; i < pprof_sample_count(profile); i++)
        total += (uint64_t)pprof_sample_at(profile, i).values[type];
    return total;
}

static uint64_t hash_stack(const struct pprof *profile, struct pprof_sample sample)
{
    uint64_t hash = 1;
    for (size_t i = 0; i < sample.depth; i++) {
        struct pprof_location location = pprof_location_at(profile, sample.location_ids[i]);
        for (const struct pprof_line *line = location.lines; location.line_count--; line++) {
            const char *name = pprof_string(profile, pprof_function_at(profile, line->function_id)->name);
            for (hash = hash * 31 + line->line; *name; name++)
                hash = hash * 131 + (uint8_t)*name;
        }
    }
    return hash | 1;
}

uint64_t profile_total_by_stack(const struct pprof *profile, size_t type)
{
    uint64_t total = 0;
    for (size_t i = 0; i < pprof_sample_count(profile); i++) {
        struct pprof_sample sample = pprof_sample_at(profile, i);
        total += (uint64_t)sample.values[type] * hash_stack(profile, sample);
    }
    return total;
}
