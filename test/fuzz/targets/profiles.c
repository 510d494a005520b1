/* pprof, folded stacks and batch.json, through to uploads and to each of the report's outputs. */
#include <stdio.h>
#include <unistd.h>
#include <zlib.h>

#include "base/text.h"
#include "deliver/backend.h"
#include "deliver/batch_manifest.h"
#include "fuzz.h"
#include "pprof/decode.h"
#include "pprof/encode.h"
#include "report/report.h"
#include "support/made_batch.h"
#include "support/random_profile.h"

/* Not with gzip_unpack, which refuses what packs as well as some of these do. */
static struct blob encode_plain(const struct pprof *profile)
{
    struct blob gzipped;
    require(pprof_encode(profile, &gzipped, NULL) == 0);
    uint32_t size;
    memcpy(&size, gzipped.bytes + gzipped.size - sizeof(size), sizeof(size));
    struct blob plain = {malloc(size), size};
    z_stream stream = {.next_in = gzipped.bytes, .avail_in = gzipped.size, .next_out = plain.bytes, .avail_out = size};
    require(inflateInit2(&stream, 16 + MAX_WBITS) == Z_OK && inflate(&stream, Z_FINISH) == Z_STREAM_END);
    inflateEnd(&stream);
    free(gzipped.bytes);
    return plain;
}

static void require_same_after_encoding(const struct pprof *profile)
{
    struct blob plain = encode_plain(profile);
    struct pprof *again = pprof_decode(plain.bytes, plain.size, NULL);
    require(again && pprof_sample_count(again) == pprof_sample_count(profile));
    for (size_t type = 0; type < pprof_get_header(profile)->sample_type_count; type++)
        require(profile_total_by_stack(again, type) == profile_total_by_stack(profile, type));
    pprof_free(again);
    free(plain.bytes);
}

static bool run_pprof(const uint8_t *bytes, size_t size)
{
    int64_t time_ns, duration_ns;
    pprof_peek_time(bytes, size, &time_ns, &duration_ns);
    struct error error = {0};
    struct pprof *profile = pprof_decode(bytes, size, &error);
    if (!fuzz_succeeded(profile, &error))
        return false;
    for (uint32_t i = 0; i < pprof_string_count(profile); i++)
        fuzz_require_clean(pprof_string(profile, i));
    require_same_after_encoding(profile);
    pprof_free(profile);
    return true;
}

static void seed_pprof(seed_taker *take)
{
    for (unsigned kind = 0, seed = 1; kind <= PROFILE_COUNT; kind++) {
        struct pprof *profile = random_profile(kind % PROFILE_COUNT, 4, &seed);
        struct blob blob;
        if (kind < PROFILE_COUNT)
            blob = encode_plain(profile);
        else
            require(pprof_encode(profile, &blob, NULL) == 0);
        take(blob.bytes, blob.size);
        free(blob.bytes);
        pprof_free(profile);
    }
}

FUZZ_TARGET(pprof, run_pprof, seed_pprof);

static struct blob copy_blob(const void *bytes, size_t size)
{
    return (struct blob){memcpy(malloc(size + 1), bytes, size), size};
}

/* An ordinary batch, with the input in the place of one of its parts. */
static struct batch *batch_with(const uint8_t *bytes, size_t size, enum profile_kind part)
{
    static struct batch *ordinary;
    if (!ordinary)
        ordinary = random_batch(3, &(unsigned){1});
    struct batch *batch = batch_new();
    for (enum profile_kind kind = 0; kind <= PROFILE_COUNT; kind++) {
        const struct blob *blob = kind < PROFILE_COUNT ? &ordinary->profiles[kind] : &ordinary->manifest;
        *(kind < PROFILE_COUNT ? &batch->profiles[kind] : &batch->manifest) =
            kind == part ? copy_blob(bytes, size) : copy_blob(blob->bytes, blob->size);
    }
    return batch;
}

/* PROFILE_COUNT if it is no profile. */
static enum profile_kind guess_kind(const uint8_t *bytes, size_t size)
{
    struct pprof *profile = pprof_decode(bytes, size, NULL);
    enum profile_kind kind = profile ? PROFILE_COUNT - 1 : PROFILE_COUNT;
    while (profile && kind && !pprof_find_string(profile, profile_formats[kind].values[0].type))
        kind--;
    pprof_free(profile);
    return kind;
}

static bool pack_all(const struct batch *batch, const struct backend *backend)
{
    struct error error = {0};
    struct request_plan *plan = backend_new_plan(backend, batch, &error);
    if (!fuzz_succeeded(plan, &error))
        return false;
    for (struct item_range rest = {0, plan->item_count}; rest.first < rest.end;) {
        struct payload payload;
        require(plan->pack(plan, rest, MIB, &payload, NULL) == 0 && payload.range.end > rest.first);
        for (size_t i = 0; i < payload.pieces.count; i++) {
            struct label labels[SERIES_MAX_LABELS];
            for (size_t count = piece_labels(&payload.pieces.items[i], labels); count--;)
                fuzz_require_clean(labels[count].value);
        }
        rest.first = payload.range.end;
        payload_clear(&payload);
    }
    plan->free(plan);
    return true;
}

static bool run_upload(const uint8_t *bytes, size_t size)
{
    enum profile_kind kind = guess_kind(bytes, size);
    if (kind == PROFILE_COUNT)
        return false;
    struct batch *batch = batch_new();
    batch->profiles[kind] = copy_blob(bytes, size);
    bool found = true;
    for (const struct backend *const *backend = backends; *backend; backend++)
        found &= pack_all(batch, *backend);
    batch_release(batch);
    return found;
}

FUZZ_TARGET(upload, run_upload, seed_pprof);

static struct blob write_report(report_writer *writer, struct report *report)
{
    struct blob output;
    FILE *stream = open_memstream((char **)&output.bytes, &output.size);
    require(writer(report, stream, NULL) == 0);
    fclose(stream);
    return output;
}

static void require_clean_lines(struct blob output)
{
    for (char *rest = (char *)output.bytes, *line; (line = strsep(&rest, "\n"));)
        fuzz_require_clean(line);
    free(output.bytes);
}

static size_t count_text(struct blob output, const char *text)
{
    size_t count = 0;
    for (const char *at = (char *)output.bytes; (at = strcasestr(at, text)); at++)
        count++;
    return count;
}

static void check_outputs(struct report *report)
{
    require_clean_lines(write_report(report_write_summary, report));
    require_clean_lines(write_report(report_write_long_summary, report));
    require_clean_lines(write_report(report_write_folded, report));

    struct blob output = write_report(report_write_json, report);
    json_t *root = json_loadb((char *)output.bytes, output.size, 0, NULL);
    require(root);
    json_decref(root);
    free(output.bytes);

    if (report->config.for_page) {
        /* No name may end the script that holds it. */
        output = write_report(report_write_page, report);
        require(count_text(output, "</script") == count_text(output, "<script"));
        free(output.bytes);
    }
    if (report->config.for_pprof) {
        output = write_report(report_write_pprof, report);
        struct pprof *merged = pprof_decode(output.bytes, output.size, NULL);
        require(merged);
        pprof_free(merged);
        free(output.bytes);
    }
}

/* From a batch, or else from a file. The input's size chooses among the ways to report. */
static bool report_on(struct batch *batch, const char *path, size_t size)
{
    bool compares = size % 3 == 0;
    struct report_config config = {
        .query.function = size % 5 ? NULL : "*", .for_page = size % 2, .for_json = true, .for_pprof = !compares};
    struct plan plans[2] = {0};
    struct error error = {0};
    bool found = true;
    /* Twice, so that values are added to each other. */
    for (int i = 0; found && i < 2; i++) {
        struct plan *plan = &plans[i && compares];
        found = (batch ? plan_add_batch(plan, batch, &error) : plan_add_path(plan, path, &error)) == 0;
    }
    struct report *report = found ? report_load(&config, &plans[0], compares ? &plans[1] : NULL, &error) : NULL;
    found = fuzz_succeeded(report, &error);
    if (found)
        check_outputs(report);
    report_free(report);
    plan_clear(&plans[0]);
    plan_clear(&plans[1]);
    return found;
}

static bool report_on_file(const uint8_t *bytes, size_t size)
{
    made_file(fuzz_folder(), "input", bytes, size);
    char *path = text_format("%s/input", fuzz_folder());
    bool found = report_on(NULL, path, size);
    unlink(path);
    free(path);
    return found;
}

static bool run_report(const uint8_t *bytes, size_t size)
{
    enum profile_kind kind = guess_kind(bytes, size);
    if (kind == PROFILE_COUNT || size % 7 == 0)
        return kind < PROFILE_COUNT && report_on_file(bytes, size);
    struct batch *batch = batch_with(bytes, size, kind);
    bool found = report_on(batch, NULL, size);
    batch_release(batch);
    return found;
}

FUZZ_TARGET(report, run_report, seed_pprof);

FUZZ_TARGET(folded, report_on_file,
            .texts = TEXTS("main;parse;read 12\nmain;a b_[k] 3\r\n\nmain 4000000000000000\n", "a;</script> 1",
                           " 3\nmain 1.5e+06\nworker 2 12.00\n"));

static bool run_manifest(const uint8_t *bytes, size_t size)
{
    struct batch *batch = batch_with(bytes, size, PROFILE_COUNT);
    unsigned profiles;
    char hostname[16];
    struct error error = {0};
    bool found = fuzz_succeeded(batch_manifest_read(batch, &profiles, &error) == 0, &error);
    require(!found || batch->start_ns <= batch->end_ns);
    batch_manifest_hostname(batch, hostname, sizeof(hostname));
    fuzz_require_clean(hostname);
    found &= report_on(batch, NULL, size);
    batch_release(batch);
    return found;
}

static void seed_manifest(seed_taker *take)
{
    struct batch *batch = random_batch(0, &(unsigned){1});
    take(batch->manifest.bytes, batch->manifest.size);
    batch_release(batch);
    static const char with_gaps[] =
        "{\"format_version\":1,\"seq\":2,\"start_ns\":1,\"end_ns\":9,\"profiles\":[\"cpu.pb.gz\",\"alloc.pb.gz\"],"
        "\"counters\":{\"cpu\":{\"lost\":3},\"profiler\":{\"threads_missed\":4}},\"coverage\":[{\"pid\":1,\"comm\":"
        "\"a\","
        "\"profile\":\"alloc\",\"state\":\"none\",\"reason\":\"b\",\"remedy\":\"c\",\"pids\":[1,2],\"more_pids\":true}]"
        "}";
    take((const uint8_t *)with_gaps, strlen(with_gaps));
}

FUZZ_TARGET(manifest, run_manifest, seed_manifest);
