/* Whatever is done with random profiles and waits, no value is lost, doubled or moved to another stack. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "collect/wait_ledger.h"
#include "deliver/backend.h"
#include "deliver/spool_file.h"
#include "deliver/upload_plan.h"
#include "pprof/decode.h"
#include "pprof/encode.h"
#include "report/report.h"
#include "serve/profile_sum.h"
#include "support/made_batch.h"
#include "support/property.h"
#include "support/random_profile.h"

static uint64_t total_in(const struct blob *blob, size_t type, typeof(profile_total) *total_of)
{
    struct pprof *profile = pprof_decode(blob->bytes, blob->size, NULL);
    assert_non_null(profile);
    uint64_t total = total_of(profile, type);
    pprof_free(profile);
    return total;
}

static void encoding_and_decoding_keep_each_stacks_values(unsigned seed)
{
    enum profile_kind kind = seed % PROFILE_COUNT;
    struct pprof *profile = random_profile(kind, rand_r(&seed) % 100, &seed);
    struct blob blob;
    assert_int_equal(pprof_encode(profile, &blob, NULL), 0);
    for (size_t type = 0; type < profile_formats[kind].value_count; type++)
        assert_int_equal(total_in(&blob, type, profile_total_by_stack), profile_total_by_stack(profile, type));
    free(blob.bytes);
    pprof_free(profile);
}

static void assert_requests_add_up(const struct batch *batch, const struct series_rules *rules, unsigned *seed)
{
    uint64_t sent[8][PROFILE_MAX_VALUES] = {0};
    assert_true(rules->view_count <= ARRAY_LENGTH(sent));
    struct request_plan *plan = upload_plan_new(batch, rules, NULL);
    for (struct item_range rest = {0, plan->item_count}; rest.first < rest.end;) {
        struct payload payload;
        assert_int_equal(plan->pack(plan, rest, 1 + rand_r(seed) % 4000, &payload, NULL), 0);
        assert_int_equal(payload.range.first, rest.first);
        for (size_t i = 0; i < payload.pieces.count; i++) {
            const struct piece *piece = &payload.pieces.items[i];
            for (size_t type = 0; type < piece->view->value_count; type++)
                sent[piece->view - rules->views][type] += total_in(&piece->profile, type, profile_total_by_stack);
        }
        rest.first = payload.range.end;
        payload_clear(&payload);
    }
    plan->free(plan);
    for (size_t i = 0; i < rules->view_count; i++) {
        const struct view *view = &rules->views[i];
        for (size_t type = 0; type < view->value_count; type++)
            assert_int_equal(sent[i][type],
                             total_in(&batch->profiles[view->kind], view->first_value + type, profile_total_by_stack));
    }
}

static void cutting_into_series_and_requests_keeps_each_stacks_values(unsigned seed)
{
    struct batch *batch = random_batch(rand_r(&seed) % 40, &seed);
    for (const struct backend *const *backend = backends; *backend; backend++)
        if ((*backend)->series)
            assert_requests_add_up(batch, (*backend)->series, &seed);
    batch_release(batch);
}

static void a_sum_of_windows_has_each_stacks_values(unsigned seed)
{
    enum profile_kind kind = seed % PROFILE_COUNT;
    struct profile_sum *sum = profile_sum_new(kind, NULL);
    uint64_t expected = 0;
    for (int window = 0; window < 3; window++) {
        struct batch *batch = random_batch(rand_r(&seed) % 30, &seed);
        expected += total_in(&batch->profiles[kind], 1, profile_total_by_stack);
        assert_int_equal(profile_sum_add(sum, batch, NULL), 0);
        batch_release(batch);
    }
    struct blob blob;
    assert_int_equal(profile_sum_encode(sum, 1, 1, &blob, NULL), 0);
    assert_int_equal(total_in(&blob, 1, profile_total_by_stack), expected);
    free(blob.bytes);
    profile_sum_free(sum);
}

static void folded_stacks_add_up_to_the_profile(unsigned seed)
{
    enum profile_kind kind = seed % PROFILE_COUNT;
    struct batch *batch = random_batch(1 + rand_r(&seed) % 40, &seed);
    struct plan plan = {0};
    assert_int_equal(plan_add_batch(&plan, batch, NULL), 0);
    struct report_config config = {.query.type = profile_formats[kind].values[1].type};
    struct report *report = report_load(&config, &plan, NULL, NULL);
    assert_non_null(report);
    char *text;
    size_t size;
    FILE *stream = open_memstream(&text, &size);
    assert_int_equal(report_write_folded(report, stream, NULL), 0);
    fclose(stream);
    uint64_t total = 0;
    for (char *rest = text, *line; (line = strsep(&rest, "\n")) && *line;)
        total += strtoull(strrchr(line, ' '), NULL, 10);
    assert_int_equal(total, total_in(&batch->profiles[kind], 1, profile_total));
    free(text);
    report_free(report);
    plan_clear(&plan);
    batch_release(batch);
}

/* A crash may have torn any record of the journal. */
static void a_spool_file_gives_back_its_batch_and_just_the_settled_items(unsigned seed)
{
    enum {
        ITEMS = 64,
        RECORD_BYTES = 16
    };
    struct batch *batch = made_batch(seed, 1 + rand_r(&seed) % 5000);
    int fd = memfd_create("spool", MFD_CLOEXEC);
    assert_int_equal(spool_file_write(fd, batch, &(struct progress){0}), 0);
    bool is_settled[ITEMS] = {0};
    for (int count = rand_r(&seed) % 20; count--;) {
        uint32_t first = rand_r(&seed) % (ITEMS - 8), end = first + 1 + rand_r(&seed) % 8;
        assert_int_equal(spool_file_append(fd, (struct item_range){first, end}, false), 0);
        /* A record that lacks only a byte or two can be completed, by chance, by the next one's first. */
        if (rand_r(&seed) % 4 == 0)
            assert_int_equal(ftruncate(fd, lseek(fd, -4 - rand_r(&seed) % (RECORD_BYTES - 4), SEEK_END)), 0);
        else
            memset(is_settled + first, true, end - first);
    }
    struct progress progress = {0};
    struct batch *again = spool_file_read(fd, &progress, NULL);
    assert_batches_equal(again, batch);
    for (uint32_t item = 0; item < ITEMS; item++) {
        struct item_range gap = progress_first_gap(&progress, (struct item_range){item, item + 1});
        assert_int_equal(gap.first == gap.end, is_settled[item]);
    }
    progress_clear(&progress);
    batch_release(again);
    batch_release(batch);
    close(fd);
}

/* Some waits are sure to be sampled, some are drawn by chance, and the rest are only in the thread's total. */
static void stacks_divide_the_exact_totals_of_waits(unsigned seed)
{
    struct wait_ledger *ledger = wait_ledger_new(NULL, seed % 3 ? MIB : 8 * KIB);
    struct sample_set *set = wait_ledger_set(ledger);
    struct wait_total expected[WAIT_KIND_COUNT] = {0}, found[WAIT_KIND_COUNT] = {0};
    for (uint64_t thread = rand_r(&seed) % 200; thread; thread--) {
        uint32_t kind = rand_r(&seed) % WAIT_KIND_COUNT;
        struct wait_total total = {0};
        for (int count = rand_r(&seed) % 12; count--;) {
            struct wait_total part = {rand_r(&seed) % 8 != 0, rand_r(&seed) % 100000, rand_r(&seed) % 3};
            total = (struct wait_total){total.count + part.count, total.blocked_ns + part.blocked_ns,
                                        total.runnable_ns + part.runnable_ns};
            struct sample_key key = {.stack = sample_set_add_marker(set, rand_r(&seed) % MARKER_UNWIND),
                                     .variant = kind};
            if (rand_r(&seed) % 3)
                wait_ledger_add_wait(ledger, thread, key, part, rand_r(&seed) % 2 ? 1 : 1 + rand_r(&seed) % 999 / 7.0);
        }
        struct sample_key rest = {.stack = sample_set_add_marker(set, MARKER_UNSAMPLED), .variant = kind};
        wait_ledger_add_total(ledger, thread, rest, total, rand_r(&seed) % 2);
        if (rand_r(&seed) % 4)
            wait_ledger_note_likeness(ledger, thread, kind, (uint64_t[]){(thread % 7) << 32, (thread % 2) << 32});
        if (rand_r(&seed) % 2)
            wait_ledger_note_ongoing(ledger, thread, rest, rand_r(&seed) % 300000);
        expected[kind].count += total.count;
        expected[kind].blocked_ns += total.blocked_ns;
        expected[kind].runnable_ns += total.runnable_ns;
    }
    set = wait_ledger_settle(ledger, UINT64_MAX);
    for (size_t i = 0; i < sample_set_row_count(set); i++) {
        const struct sample_row *row = sample_set_row(set, i);
        if (sample_row_is_empty(row))
            continue;
        for (int value = 0; value < WAIT_VALUES; value++)
            assert_true(row->values[value] >= 0);
        found[row->key.variant].count += row->values[WAIT_VALUE_COUNT];
        found[row->key.variant].blocked_ns += row->values[WAIT_VALUE_BLOCKED];
        found[row->key.variant].runnable_ns += row->values[WAIT_VALUE_RUNNABLE];
    }
    sample_set_free(set);
    for (int kind = 0; kind < WAIT_KIND_COUNT; kind++) {
        assert_int_equal(found[kind].count, expected[kind].count);
        assert_int_equal(found[kind].blocked_ns, expected[kind].blocked_ns);
        assert_int_equal(found[kind].runnable_ns, expected[kind].runnable_ns);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        property_test(encoding_and_decoding_keep_each_stacks_values, 40),
        property_test(cutting_into_series_and_requests_keeps_each_stacks_values, 6),
        property_test(a_sum_of_windows_has_each_stacks_values, 12),
        property_test(folded_stacks_add_up_to_the_profile, 16),
        property_test(a_spool_file_gives_back_its_batch_and_just_the_settled_items, 100),
        property_test(stacks_divide_the_exact_totals_of_waits, 100),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
