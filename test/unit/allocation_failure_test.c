/* The real collectors, builder and sinks, with one allocation failing at each site of a window in turn. A site fails
 * once in the whole program, so each test takes only those that its sink adds. */
#include "rig.h"

#include <glob.h>
#include <jansson.h>
#include <stdio.h>
#include <string.h>

#include "deliver/batch_folder.h"
#include "deliver/delivery.h"
#include "failing_allocator.h"
#include "post_server.h"
#include "pprof/decode.h"
#include "pprof/gzip.h"
#include "proto/pyroscope_push.pb-c.h"
#include "scripted_streams.h"
#include "support/otlp_total.h"

#define STREAM_TOTAL ((int64_t)SCRIPT_THREADS * SCRIPT_AMOUNT)
#define MAX_WINDOWS 10000

/* Takes what the server has received of the batch, and returns whether that was all. */
typedef bool upload_check(const struct batch *batch);

static size_t sink_count;
static unsigned port;
static bool has_passed;

/* Waiting for the disk would take most of the time. */
#pragma GCC diagnostic ignored "-Wmissing-prototypes"
int __wrap_fsync(int fd UNUSED)
{
    return 0;
}

int __wrap_fdatasync(int fd UNUSED)
{
    return 0;
}

/* Whether every window has reached each sink or is counted as lost. Time passes, for those that wait to try again. */
static bool has_settled(struct rig *rig, uint64_t windows)
{
    fake.now_ns += NS_PER_MS;
    struct profiler_status status = profiler_status(rig->profiler);
    bool is_settled = status.batches + status.counters.windows_dropped == windows;
    for (size_t i = 0; i < sink_count; i++) {
        struct sink_status sink = delivery_sink_status(profiler_delivery(rig->profiler), i);
        is_settled &= sink.delivered + sink.dropped == status.batches;
        fake.now_ns += sink.queued && failing_allocator_has_failed() ? 50 * NS_PER_MS : 0;
    }
    return is_settled;
}

static uint64_t counted_losses(struct rig *rig)
{
    struct profiler_status status = profiler_status(rig->profiler);
    uint64_t losses = status.counters.windows_dropped;
    for (size_t i = 0; i < sink_count; i++)
        losses += delivery_sink_status(profiler_delivery(rig->profiler), i).dropped;
    return losses;
}

static bool has_stack_and_thread(const struct pprof *profile, const struct pprof_sample *sample)
{
    bool has_thread = false;
    for (size_t i = 0; i < sample->label_count; i++)
        has_thread |= sample->labels[i].key == pprof_find_string(profile, "tid");
    return has_thread && sample->depth == 2;
}

struct summary {
    int64_t total;
    int64_t in_use; /* for allocations; otherwise the total again */
    bool has_all_detail;
};

static struct summary summarize(const uint8_t *bytes, size_t size)
{
    struct pprof *profile = pprof_decode(bytes, size, NULL);
    assert_non_null(profile);
    struct summary summary = {.has_all_detail = true};
    for (size_t i = 0; i < pprof_sample_count(profile); i++) {
        struct pprof_sample sample = pprof_sample_at(profile, i);
        summary.total += sample.values[1];
        summary.in_use += sample.values[pprof_get_header(profile)->sample_type_count > 3 ? 3 : 1];
        summary.has_all_detail &= has_stack_and_thread(profile, &sample);
    }
    pprof_free(profile);
    return summary;
}

/* Detail may go if that is counted, but never a part of a total. */
static void check_batch(const struct batch *batch, bool may_lose)
{
    json_t *manifest = json_loadb((char *)batch->manifest.bytes, batch->manifest.size, 0, NULL);
    json_int_t overflows[PROFILE_COUNT];
    for (int kind = 0; kind < PROFILE_COUNT; kind++)
        assert_int_equal(
            json_unpack(manifest, "{s{s{sI}}}", "counters", profile_formats[kind].name, "overflow", &overflows[kind]),
            0);
    json_decref(manifest);
    overflows[PROFILE_OFFCPU] += overflows[PROFILE_LOCK];
    for (int kind = 0; kind < PROFILE_COUNT; kind++) {
        struct summary summary = summarize(batch->profiles[kind].bytes, batch->profiles[kind].size);
        assert_int_equal(summary.total, kind == PROFILE_OFFCPU ? 2 * STREAM_TOTAL : STREAM_TOTAL);
        assert_int_equal(summary.in_use, summary.total);
        assert_true(summary.has_all_detail || (may_lose && overflows[kind]));
    }
}

static bool has_multipart_upload(const struct batch *batch)
{
    struct blob body = post_server_take();
    bool has_all = body.bytes && batch;
    for (int kind = 0; has_all && kind < PROFILE_COUNT; kind++)
        has_all = memmem(body.bytes, body.size, batch->profiles[kind].bytes, batch->profiles[kind].size);
    free(body.bytes);
    return has_all;
}

static bool has_pyroscope_upload(const struct batch *batch UNUSED)
{
    int64_t total = 0;
    for (struct blob body; (body = post_server_take()).bytes; free(body.bytes)) {
        Push__V1__PushRequest *request = push__v1__push_request__unpack(NULL, body.size, body.bytes);
        assert_non_null(request);
        ProtobufCBinaryData profile = request->series[0]->samples[0]->raw_profile;
        total += summarize(profile.data, profile.len).total;
        push__v1__push_request__free_unpacked(request, NULL);
    }
    /* The waits for locks are in two profiles. */
    return total == (PROFILE_COUNT + 1) * STREAM_TOTAL;
}

static bool has_otlp_upload(const struct batch *batch)
{
    uint64_t total = 0;
    for (struct blob body; (body = post_server_take()).bytes; free(body.bytes)) {
        struct blob request;
        assert_int_equal(gzip_unpack(body.bytes, body.size, &request, NULL), 0);
        total += otlp_total_of_request(request);
        free(request.bytes);
    }
    return batch && total == otlp_total_of_batch(batch);
}

static struct batch *take_from_folder(struct rig *rig)
{
    char pattern[256];
    snprintf(pattern, sizeof(pattern), "%s/*", rig->folder);
    glob_t found;
    if (glob(pattern, 0, NULL, &found) != 0)
        return NULL;
    assert_int_equal(found.gl_pathc, 1);
    struct batch *batch = batch_folder_read(found.gl_pathv[0], NULL);
    assert_non_null(batch);
    test_folder_remove(strdup(found.gl_pathv[0]));
    globfree(&found);
    return batch;
}

static void check_window(struct rig *rig, uint64_t seq, bool may_lose, upload_check *has_upload)
{
    uint64_t losses = counted_losses(rig);
    rig_go_to_end(rig, (seq + 1) * SCRIPT_PERIOD_NS);
    assert_eventually(has_settled(rig, seq + 1));
    losses = counted_losses(rig) - losses;
    assert_int_equal(profiler_status(rig->profiler).failed, 0);
    assert_in_range(losses, 0, may_lose);

    struct batch *batch = take_from_folder(rig);
    assert_true(batch || losses);
    assert_true(!has_upload || has_upload(batch) || losses);
    if (batch) {
        assert_int_equal(batch->seq, seq);
        check_batch(batch, may_lose);
    }
    batch_release(batch);
}

static void fail_each_site(struct rig *rig, const char *backend, upload_check *has_upload, unsigned least_sites)
{
    if (backend) {
        char url[64];
        snprintf(url, sizeof(url), "%s=http://127.0.0.1:%u/", backend, port);
        rig_set(rig, "upload", url);
    }
    sink_count = backend ? 2 : 1;
    rig_set(rig, "output", rig->folder);
    rig_set(rig, "period", "1h");
    assert_true(array_reserve(&rig->batches, MAX_WINDOWS));
    rig_start(rig);

    unsigned sites = 0;
    for (uint64_t seq = 0;; sites++) {
        check_window(rig, seq++, false, has_upload);
        failing_allocator_arm();
        check_window(rig, seq++, true, has_upload);
        if (!failing_allocator_has_failed())
            break;
    }
    print_message("%u sites\n", sites);
    assert_true(sites >= least_sites);
    has_passed = true;
}

static void a_failure_on_the_way_to_a_folder_is_counted_and_the_next_window_is_whole(void **state)
{
    fail_each_site(*state, NULL, NULL, 100);
}

static void so_is_one_in_a_multipart_upload(void **state)
{
    fail_each_site(*state, "multipart", has_multipart_upload, 1);
}

static void so_is_one_in_an_upload_by_series(void **state)
{
    fail_each_site(*state, "pyroscope", has_pyroscope_upload, 20);
}

static void so_is_one_in_an_otlp_upload(void **state)
{
    fail_each_site(*state, "otlp", has_otlp_upload, 20);
}

static int set_up(void **state)
{
    has_passed = false;
    int status = rig_set_up(state);
    scripted_streams_start(((struct rig *)*state)->origin_ns);
    port = post_server_start();
    return status;
}

static int tear_down(void **state)
{
    failing_allocator_disarm();
    if (!has_passed)
        failing_allocator_print_site();
    rig_release(*state);
    scripted_streams_end();
    post_server_stop();
    return rig_tear_down(state);
}

int main(void)
{
    setenv("no_proxy", "*", 1);
    failing_allocator_spare_thread();
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(a_failure_on_the_way_to_a_folder_is_counted_and_the_next_window_is_whole,
                                        set_up, tear_down),
        cmocka_unit_test_setup_teardown(so_is_one_in_a_multipart_upload, set_up, tear_down),
        cmocka_unit_test_setup_teardown(so_is_one_in_an_upload_by_series, set_up, tear_down),
        cmocka_unit_test_setup_teardown(so_is_one_in_an_otlp_upload, set_up, tear_down),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
