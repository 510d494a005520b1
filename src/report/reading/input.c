#include "report/reading/input.h"

#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>
#include <xxhash.h>

#include "base/array.h"
#include "base/file.h"
#include "pprof/decode.h"
#include "pprof/gzip.h"
#include "pprof/upgrade.h"
#include "pprof/zstd.h"
#include "report/reading/folded_input.h"
#include "report/reading/other_formats.h"

#define MANIFEST_MAX_BYTES (16 * MIB)
/* The year 2116: sums and differences of two times then fit. */
#define LATEST_NS (INT64_MAX / 2)

static int read_to_end(int fd, size_t expected_bytes, size_t max_bytes, struct blob *blob, struct error *error)
{
    ARRAY_OF(uint8_t) bytes = {0};
    int result = 0;
    for (ssize_t got = 1; !result && got;) {
        if (MAX(bytes.count, expected_bytes) > max_bytes)
            result = error_set(error, "larger than the limit of %llu MiB", max_bytes / MIB);
        else if (!array_reserve(&bytes, MAX(bytes.count, expected_bytes) + 1))
            result = error_no_memory(error);
        else if ((got = read(fd, bytes.items + bytes.count, bytes.capacity - bytes.count)) >= 0)
            bytes.count += (size_t)got;
        else if (errno != EINTR)
            result = error_set_errno(error, errno, "cannot read");
    }
    if (result)
        array_clear(&bytes);
    *blob = (struct blob){bytes.items, bytes.count};
    return result;
}

/* Takes a pipe only if `is_stream` is given: one inside a batch would hang the report. */
static int read_file(const char *path, size_t max_bytes, bool *is_stream, struct blob *blob, struct error *error)
{
    *blob = (struct blob){0};
    bool is_standard_input = strcmp(path, "-") == 0;
    int fd = is_standard_input ? dup(STDIN_FILENO) : open(path, O_RDONLY | O_CLOEXEC | (is_stream ? 0 : O_NONBLOCK));
    struct stat status;
    int result;
    if (fd < 0 || fstat(fd, &status)) {
        result = error_set_errno(error, errno, "cannot open");
    } else if (!is_stream && !S_ISREG(status.st_mode)) {
        result = error_set(error, "not a regular file");
    } else {
        if (is_stream)
            *is_stream = is_standard_input || !S_ISREG(status.st_mode);
        result = read_to_end(fd, (size_t)status.st_size, max_bytes, blob, error);
    }
    file_close(&fd);
    return result;
}

int input_read_part(const struct report_input *input, const char *name, size_t max_bytes, struct blob *blob,
                    struct error *error)
{
    char path[PATH_MAX];
    snprintf(path, sizeof(path), "%s/%s", input->path, name);
    return read_file(path, max_bytes, NULL, blob, error);
}

/* Replaces packed bytes by plain ones, which tell their format. */
static int unpack(struct blob *blob, struct error *error)
{
    bool is_zstd = zstd_has_magic(blob->bytes, blob->size);
    if (!is_zstd && !gzip_has_magic(blob->bytes, blob->size))
        return 0;
    struct blob packed = *blob;
    int result = (is_zstd ? zstd_unpack : gzip_unpack)(packed.bytes, packed.size, blob, error);
    free(packed.bytes);
    return result;
}

static int check_manifest(const json_t *manifest, struct error *error)
{
    json_int_t version = json_integer_value(json_object_get(manifest, "format_version"));
    if (version > BATCH_FORMAT_VERSION)
        return error_set(error, "format_version %lld is newer than this Quartet's %d; use a newer Quartet", version,
                         BATCH_FORMAT_VERSION);
    json_int_t start_ns, end_ns;
    json_t *names, *name;
    if (version < 1 ||
        json_unpack((json_t *)manifest, "{sIsIso}", "start_ns", &start_ns, "end_ns", &end_ns, "profiles", &names) ||
        !json_is_array(names) || json_array_size(names) > INPUT_MAX_PROFILES)
        return error_set(error, "lacks a valid format_version, start_ns, end_ns or profiles");
    if (start_ns < 0 || end_ns < start_ns || end_ns > LATEST_NS)
        return error_set(error, "start_ns and end_ns are not a span of time");
    size_t index;
    json_array_foreach(names, index, name)
    {
        if (!json_is_string(name) || strchr(json_string_value(name), '/'))
            return error_set(error, "profiles must be names of files in the batch's folder");
    }
    return 0;
}

static json_t *read_manifest(const struct report_input *input, struct error *error)
{
    char path[PATH_MAX];
    snprintf(path, sizeof(path), "%s/batch.json", input->path);
    struct blob file = {0};
    json_t *manifest = NULL;
    if (input->batch || !read_file(path, MANIFEST_MAX_BYTES, NULL, &file, error)) {
        const struct blob *text = input->batch ? &input->batch->manifest : &file;
        json_error_t syntax;
        if (!(manifest = json_loadb((const char *)text->bytes, text->size, 0, &syntax)))
            error_set(error, "line %d: %s", syntax.line, syntax.text);
    }
    free(file.bytes);
    if (manifest && !check_manifest(manifest, error))
        return manifest;
    json_decref(manifest);
    error_prefix(error, "%s", path);
    return NULL;
}

static enum profile_kind kind_of_file(const char *name)
{
    enum profile_kind kind = 0;
    while (kind < PROFILE_COUNT && strcmp(profile_formats[kind].file_name, name) != 0)
        kind++;
    return kind;
}

static bool has_type(enum profile_kind kind, const char *type)
{
    for (unsigned i = 0; i < profile_formats[kind].value_count; i++)
        if (strcmp(profile_formats[kind].values[i].type, type) == 0)
            return true;
    return false;
}

/* CPU samples help to tell which threads were idle. */
static bool is_needed(enum profile_kind kind, const char *type)
{
    bool is_quartets = false;
    for (enum profile_kind other = 0; type && other < PROFILE_COUNT; other++)
        is_quartets |= has_type(other, type);
    return !is_quartets || kind == PROFILE_COUNT || has_type(kind, type) ||
           (kind == PROFILE_CPU && has_type(PROFILE_OFFCPU, type));
}

static struct pprof *read_batch_profile(const struct report_input *input, const char *name, struct error *error)
{
    char path[PATH_MAX];
    snprintf(path, sizeof(path), "%s/%s", input->path, name);
    struct pprof *profile = NULL;
    struct blob file = {0};
    enum profile_kind kind = kind_of_file(name);
    if (input->batch && kind < PROFILE_COUNT)
        profile = pprof_decode(input->batch->profiles[kind].bytes, input->batch->profiles[kind].size, error);
    else if (!read_file(path, PROFILE_MAX_BYTES, NULL, &file, error))
        profile = pprof_decode(file.bytes, file.size, error);
    free(file.bytes);
    if (kind == PROFILE_ALLOC)
        profile = pprof_upgrade_alloc(profile, error);
    if (!profile)
        error_prefix(error, "%s", path);
    return profile;
}

static int read_batch(const struct report_input *input, const char *type, struct input_contents *contents,
                      struct error *error)
{
    if (!(contents->manifest = read_manifest(input, error)))
        return -1;
    const json_t *names = json_object_get(contents->manifest, "profiles");
    for (size_t i = 0; i < json_array_size(names); i++) {
        const char *name = json_string_value(json_array_get(names, i));
        contents->kinds[contents->profile_count] = kind_of_file(name);
        if (is_needed(kind_of_file(name), type) &&
            !(contents->profiles[contents->profile_count++] = read_batch_profile(input, name, error)))
            return -1;
    }
    return 0;
}

static struct pprof *parse_any(const struct blob *plain, struct error *error)
{
    struct pprof *profile =
        (folded_is_text(plain->bytes, plain->size) ? folded_parse : pprof_decode)(plain->bytes, plain->size, error);
    const char *description = profile ? NULL : other_formats_describe(plain->bytes, plain->size);
    if (description)
        error_set(error, "%s", description);
    return profile && pprof_counts_faults_as_allocations(profile) ? pprof_upgrade_alloc(profile, error) : profile;
}

static int read_lone_file(const struct report_input *input, struct input_contents *contents, struct error *error)
{
    struct blob file = {0};
    if (input->piped.bytes || (!read_file(input->path, PROFILE_MAX_BYTES, NULL, &file, error) && !unpack(&file, error)))
        contents->profiles[contents->profile_count++] = parse_any(input->piped.bytes ? &input->piped : &file, error);
    free(file.bytes);
    return contents->profiles[0] ? 0 : error_prefix(error, "%s", input->path);
}

int input_read(const struct report_input *input, const char *type, struct input_contents *contents, struct error *error)
{
    *contents = (struct input_contents){0};
    int result = input->is_batch ? read_batch(input, type, contents, error) : read_lone_file(input, contents, error);
    if (result)
        input_contents_clear(contents);
    return result;
}

void input_contents_clear(struct input_contents *contents)
{
    json_decref(contents->manifest);
    for (size_t i = 0; i < contents->profile_count; i++)
        pprof_free(contents->profiles[i]);
    sample_slices_clear(&contents->slices);
    *contents = (struct input_contents){0};
}

static int probe_lone_file(struct report_input *input, struct error *error)
{
    struct blob file;
    bool is_stream = false;
    if (read_file(input->path, PROFILE_MAX_BYTES, &is_stream, &file, error) || unpack(&file, error))
        return error_prefix(error, "%s", input->path);
    int64_t time_ns = 0, duration_ns = 0;
    if (!folded_is_text(file.bytes, file.size))
        pprof_peek_time(file.bytes, file.size, &time_ns, &duration_ns);
    input->start_ns = time_ns > 0 && time_ns < LATEST_NS ? time_ns : 0;
    input->end_ns = input->start_ns + (duration_ns > 0 && duration_ns < LATEST_NS - input->start_ns ? duration_ns : 0);
    input->window = (struct time_range){input->start_ns, input->end_ns};
    if (is_stream)
        input->piped = file;
    else
        free(file.bytes);
    return 0;
}

static struct run_position read_run_position(const json_t *manifest)
{
    const char *host = json_string_value(json_object_get(manifest, "hostname")) ?: "";
    const json_t *counters = json_object_get(json_object_get(manifest, "counters"), "profiler");
    struct run_position run = {.host_hash = XXH3_64bits(host, strlen(host)),
                               .seq = json_integer_value(json_object_get(manifest, "seq"))};
#define READ(name, help) run.counters.name = (uint64_t)MAX(json_integer_value(json_object_get(counters, #name)), 0);
    PROFILER_COUNTERS(READ)
    return run;
}

static bool has_times(const struct report_input *input)
{
    char path[PATH_MAX];
    snprintf(path, sizeof(path), "%s/" BATCH_TIMES_NAME, input->path);
    return input->batch ? input->batch->times.size > 0 : access(path, F_OK) == 0;
}

int input_probe(struct report_input *input, struct error *error)
{
    if (!input->is_batch)
        return probe_lone_file(input, error);
    json_t *manifest = read_manifest(input, error);
    if (!manifest)
        return -1;
    input->start_ns = json_integer_value(json_object_get(manifest, "start_ns"));
    input->end_ns = json_integer_value(json_object_get(manifest, "end_ns"));
    input->window = (struct time_range){input->start_ns, input->end_ns};
    input->has_times = input->end_ns > input->start_ns && has_times(input);
    input->run = read_run_position(manifest);
    json_decref(manifest);
    return 0;
}

void input_clear(struct report_input *input)
{
    free(input->path);
    free(input->piped.bytes);
    *input = (struct report_input){0};
}
