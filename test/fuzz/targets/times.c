/* A batch's times, through to a cut, the page and a trace. */
#include <stdio.h>

#include "fuzz.h"
#include "pprof/gzip.h"
#include "pprof/times.h"
#include "report/report.h"
#include "support/random_profile.h"

enum {
    SAMPLES = 3
};

static void report_on(struct batch *batch, size_t way)
{
    struct report_config config = {.for_page = way % 2, .for_trace = way % 2 == 0};
    if (way % 3)
        config.query.from = (struct time_bound){BOUND_AFTER_START, .ns = 20 * NS_PER_US};
    struct plan plan = {0};
    struct error error = {0};
    require(plan_add_batch(&plan, batch, &error) == 0);
    struct report *report = report_load(&config, &plan, NULL, &error);
    if (fuzz_succeeded(report, &error)) {
        char *bytes;
        size_t size;
        FILE *stream = open_memstream(&bytes, &size);
        fuzz_succeeded((config.for_page ? report_write_page : report_write_perfetto)(report, stream, &error) == 0,
                       &error);
        fclose(stream);
        free(bytes);
    }
    report_free(report);
    plan_clear(&plan);
}

static void require_parts_to_add_up(const struct profile_times *times)
{
    timed_value_list values = {0};
    for (size_t sample = 0; sample < SAMPLES; sample++) {
        int64_t left = 1000003;
        require(times_divide(times, sample, left, sample % 2, &values));
        for (size_t i = 0; i < values.count; i++)
            left -= values.items[i].value;
        require(!left);
    }
    array_clear(&values);
}

static bool run_times(const uint8_t *bytes, size_t size)
{
    static struct batch *batch;
    batch = batch ?: random_batch(SAMPLES, &(unsigned){1});
    free(batch->times.bytes);
    require(gzip_pack(bytes, size, &batch->times, NULL) == 0);
    struct times times;
    struct error error = {0};
    if (!fuzz_succeeded(times_decode(&batch->times, NS_PER_S, &times, &error) == 0, &error))
        return false;
    for (int kind = 0; kind < PROFILE_COUNT; kind++)
        require_parts_to_add_up(&times.of[kind]);
    times_clear(&times);
    report_on(batch, size);
    return true;
}

static void seed_times(seed_taker *take)
{
    /* Two samples share a list with a part that has no time, and the third has a loan. */
    static const char profile[] = "\x29\x0a\x03\x02\x00\x02\x12\x02\x02\x01\x1a\x02\x14\x00\x22\x02\x00\x01"
                                  "\x2a\x03\x05\x64\x30\x32\x03\x20\x0a\x00\x3a\x03\x00\x46\x20\x42\x03\x0b\x00\x00"
                                  "\x48\x01\x50\x01";
    uint8_t bytes[PROFILE_COUNT * sizeof(profile)];
    for (size_t kind = 0; kind < PROFILE_COUNT; kind++) {
        bytes[kind * sizeof(profile)] = (uint8_t)((PROFILE_COUNT - kind) << 3 | 2);
        memcpy(&bytes[kind * sizeof(profile) + 1], profile, sizeof(profile) - 1);
        take(bytes, (kind + 1) * sizeof(profile));
    }
}

FUZZ_TARGET(times, run_times, seed_times);
