/* Cutting profiles into series for uploads, and adding them up for scrapers. */
#include <stdio.h>
#include <string.h>

#include "deliver/backend.h"
#include "deliver/upload_plan.h"
#include "pprof/decode.h"
#include "pprof/encode.h"
#include "serve/profile_sum.h"
#include "support/made_batch.h"

struct row {
    const char *function;
    const char *service;
    int64_t tid;
    int64_t values[PROFILE_MAX_VALUES];
};

/* The rows end with one without a function. */
static void set_first_values(struct batch *batch, enum profile_kind kind, size_t value_count, const struct row *rows)
{
    const struct profile_format *format = &profile_formats[kind];
    struct pprof *profile = pprof_new(&(struct pprof_header){
        .sample_types = format->values, .sample_type_count = value_count, .period_type = format->period});
    for (; rows->function; rows++) {
        struct pprof_function function = {.name = pprof_add_string(profile, rows->function)};
        uint32_t id =
            pprof_add_location(profile, 0, 0, &(struct pprof_line){pprof_add_function(profile, &function), 0}, 1);
        struct pprof_label labels[] = {
            {pprof_add_string(profile, "service_name"), pprof_add_string(profile, rows->service), 0},
            {pprof_add_string(profile, "tid"), 0, rows->tid},
        };
        pprof_add_sample(profile, &(struct pprof_sample){&id, 1, rows->values, labels, 2});
    }
    free(batch->profiles[kind].bytes);
    assert_int_equal(pprof_encode(profile, &batch->profiles[kind], NULL), 0);
    pprof_free(profile);
}

static void set_profile(struct batch *batch, enum profile_kind kind, const struct row *rows)
{
    set_first_values(batch, kind, profile_formats[kind].value_count, rows);
}

/* " function=value/value" for each sample. */
static void print_samples(FILE *out, const struct blob *blob)
{
    struct pprof *profile = pprof_decode(blob->bytes, blob->size, NULL);
    assert_non_null(profile);
    for (size_t i = 0; i < pprof_sample_count(profile); i++) {
        struct pprof_sample sample = pprof_sample_at(profile, i);
        uint32_t function = pprof_location_at(profile, sample.location_ids[0]).lines[0].function_id;
        fprintf(out, " %s", pprof_string(profile, pprof_function_at(profile, function)->name));
        for (size_t type = 0; type < pprof_get_header(profile)->sample_type_count; type++)
            fprintf(out, "%c%lld", type ? '/' : '=', (long long)sample.values[type]);
    }
    pprof_free(profile);
}

/* Takes the batch. */
static void assert_uploaded(struct batch *batch, const char *kind, size_t max_bytes, const char *expected)
{
    struct request_plan *plan = upload_plan_new(batch, backend_find(kind, strlen(kind))->series, NULL);
    assert_non_null(plan);
    char text[512] = "";
    FILE *out = fmemopen(text, sizeof(text), "w");
    for (struct item_range rest = {0, plan->item_count}; rest.first < rest.end;) {
        struct payload payload;
        assert_int_equal(plan->pack(plan, rest, max_bytes, &payload, NULL), 0);
        for (size_t i = 0; i < payload.pieces.count; i++) {
            struct label labels[SERIES_MAX_LABELS];
            assert_int_equal(piece_labels(&payload.pieces.items[i], labels), 1);
            fprintf(out, "[%s %s", labels[0].value, payload.pieces.items[i].view->name);
            print_samples(out, &payload.pieces.items[i].profile);
            fputc(']', out);
        }
        fprintf(out, "%u ", payload.range.end);
        rest.first = payload.range.end;
        payload_clear(&payload);
    }
    fclose(out);
    assert_string_equal(text, expected);
    plan->free(plan);
    batch_release(batch);
}

static void assert_requests(const char *kind, size_t max_bytes, const char *expected)
{
    struct batch *batch = made_batch(0, 1);
    set_profile(batch, PROFILE_CPU,
                (struct row[]){{"f", "web", 1, {1, 10}},
                               {"g", "db", 2, {2, 20}},
                               {"h", "web", 1, {3, 30}},
                               {"f", "web", 3, {4, 40}},
                               {"idle", "db", 2, {0, 0}},
                               {0}});
    set_profile(batch, PROFILE_ALLOC,
                (struct row[]){{"m", "db", 2, {5, 50, 0, 0}}, {"n", "db", 2, {6, 60, 7, 70}}, {0}});
    assert_uploaded(batch, kind, max_bytes, expected);
}

/* Journals of spool version 1 count items in this order. The number after each request is where it ends. */
static void the_order_of_items_stays_that_of_version_1(void **state UNUSED)
{
    assert_requests("pyroscope", MIB,
                    "[web process_cpu f=5/50 h=3/30]2 [db process_cpu g=2/20]3 [db memory m=5/50/0/0 n=6/60/7/70]5 ");
    assert_requests(
        "parca", MIB,
        "[web process_cpu f=5/50 h=3/30][db process_cpu g=2/20][db memory m=5/50 n=6/60][db memory n=7/70]6 ");
    assert_requests("datadog", MIB,
                    "[web cpu.pprof f=1/10 h=3/30 f=4/40]3 "
                    "[db cpu.pprof g=2/20][db alloc.pprof m=5/50/0/0 n=6/60/7/70]6 ");
}

static void the_order_does_not_depend_on_the_size_of_requests(void **state UNUSED)
{
    assert_requests("parca", 1,
                    "[web process_cpu f=5/50]1 [web process_cpu h=3/30]2 [db process_cpu g=2/20]3 [db memory m=5/50]4 "
                    "[db memory n=6/60]5 [db memory n=7/70]6 ");
}

static void a_stored_off_cpu_profile_without_task_wait_is_uploaded(void **state UNUSED)
{
    static const char *const cases[][2] = {{"pyroscope", "[web block f=1/10 g=2/20]2 "},
                                           {"parca", "[web off_cpu f=1/10 g=2/20]2 "},
                                           {"datadog", "[web cpu.pprof][web offcpu.pprof f=1/10 g=2/20]2 "}};
    for (size_t i = 0; i < ARRAY_LENGTH(cases); i++) {
        struct batch *batch = made_batch(0, 1);
        set_profile(batch, PROFILE_CPU, (struct row[]){{0}});
        set_first_values(batch, PROFILE_OFFCPU, OFFCPU_VALUE_TASK_WAIT,
                         (struct row[]){{"f", "web", 1, {1, 10}}, {"g", "web", 1, {2, 20}}, {0}});
        assert_uploaded(batch, cases[i][0], MIB, cases[i][1]);
    }
}

static void assert_sum(enum profile_kind kind, const struct row *subtracted, const struct row *first,
                       const struct row *second, const char *expected)
{
    struct profile_sum *sum = profile_sum_new(kind, NULL);
    struct batch *batch = made_batch(0, 1);
    const struct row *steps[] = {subtracted, first, second};
    for (size_t i = 0; i < ARRAY_LENGTH(steps); i++) {
        set_profile(batch, kind, steps[i]);
        assert_int_equal((i ? profile_sum_add : profile_sum_subtract)(sum, batch, NULL), 0);
    }
    struct blob blob;
    assert_int_equal(profile_sum_encode(sum, 1, 1, &blob, NULL), 0);
    char text[256] = "";
    FILE *out = fmemopen(text, sizeof(text), "w");
    print_samples(out, &blob);
    fclose(out);
    assert_string_equal(text, expected);
    free(blob.bytes);
    batch_release(batch);
    profile_sum_free(sum);
}

static void a_sum_adds_allocations_but_keeps_only_the_last_live_heap(void **state UNUSED)
{
    assert_sum(PROFILE_ALLOC, (struct row[]){{"f", "web", 1, {1, 10, 1, 10, 1, 4096}}, {0}},
               (struct row[]){{"f", "web", 1, {3, 30, 2, 20, 3, 12288}}, {"g", "web", 1, {1, 5, 1, 5}}, {0}},
               (struct row[]){{"f", "web", 1, {4, 40, 5, 50}}, {0}}, " f=6/60/5/50/2/8192 g=1/5/0/0/0/0");
}

static void a_difference_keeps_each_threads_total_when_time_moved_between_stacks(void **state UNUSED)
{
    assert_sum(PROFILE_OFFCPU, (struct row[]){{"f", "web", 1, {1, 100}}, {0}},
               (struct row[]){{"f", "web", 1, {1, 60}}, {"g", "web", 1, {1, 300}}, {0}},
               (struct row[]){{"h", "web", 1, {1, 100}}, {"other", "web", 2, {1, 500}}, {0}},
               " g=1/270/0 h=1/90/0 other=1/500/0");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_order_of_items_stays_that_of_version_1),
        cmocka_unit_test(the_order_does_not_depend_on_the_size_of_requests),
        cmocka_unit_test(a_stored_off_cpu_profile_without_task_wait_is_uploaded),
        cmocka_unit_test(a_sum_adds_allocations_but_keeps_only_the_last_live_heap),
        cmocka_unit_test(a_difference_keeps_each_threads_total_when_time_moved_between_stacks),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
