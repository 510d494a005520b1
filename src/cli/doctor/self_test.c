#include "cli/doctor/self_test.h"

#include <limits.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/file.h"
#include "base/own_program.h"
#include "cli/doctor/findings.h"
#include "cli/doctor/self_test_child.h"
#include "cli/launch.h"
#include "pprof/decode.h"
#include "profiler/profiler.h"

#define FREQUENCY_HZ 499
#define LONGEST_NS (60 * NS_PER_S)

/* How much of the child's work a profile has shown. Each step includes those before it. */
enum evidence {
    EVIDENCE_NONE,
    EVIDENCE_TOTALS,
    EVIDENCE_STACKS,
    EVIDENCE_MALLOC,
};

struct self_test {
    const char *shim_path;
    json_t *notes;
    enum evidence evidence[PROFILE_COUNT];
    struct profiler_status status;
};

static bool has_label(const struct pprof *profile, const struct pprof_sample *sample, const char *key, const char *text)
{
    for (size_t i = 0; i < sample->label_count; i++) {
        if (strcmp(pprof_string(profile, sample->labels[i].key), key) == 0)
            return strcmp(pprof_string(profile, sample->labels[i].text), text) == 0;
    }
    return false;
}

/* By its root and not by names, which a stripped Quartet lacks. */
static bool has_whole_stack(const struct pprof *profile, const struct pprof_sample *sample)
{
    if (sample->depth < 2)
        return false;
    struct pprof_location root = pprof_location_at(profile, sample->location_ids[sample->depth - 1]);
    return root.line_count &&
           pprof_string(profile, pprof_function_at(profile, root.lines[0].function_id)->name)[0] != '[';
}

static enum evidence weigh(const struct pprof *profile, const struct pprof_sample *sample, enum profile_kind kind)
{
    bool has_value = false;
    for (size_t i = 0; i < profile_formats[kind].value_count; i++)
        has_value |= sample->values[i] > 0;
    if (!has_value || !has_label(profile, sample, "thread_name", self_test_child_thread_name(kind)))
        return EVIDENCE_NONE;
    if (!has_whole_stack(profile, sample))
        return EVIDENCE_TOTALS;
    return has_label(profile, sample, "source", "malloc") ? EVIDENCE_MALLOC : EVIDENCE_STACKS;
}

static void examine_batch(void *context, struct batch *batch)
{
    struct self_test *self_test = context;
    for (int kind = 0; kind < PROFILE_COUNT; kind++) {
        const struct blob *blob = &batch->profiles[kind];
        struct pprof *profile = blob->bytes ? pprof_decode(blob->bytes, blob->size, NULL) : NULL;
        for (size_t i = 0; profile && i < pprof_sample_count(profile); i++) {
            struct pprof_sample sample = pprof_sample_at(profile, i);
            enum evidence evidence = weigh(profile, &sample, kind);
            self_test->evidence[kind] = MAX(self_test->evidence[kind], evidence);
        }
        pprof_free(profile);
    }
}

static int profile_child(struct self_test *self_test, const struct options *options, struct log *log,
                         struct launch *launch, struct error *error)
{
    struct system_clock system;
    system_clock_init(&system);
    struct profiler *profiler = profiler_new(&(struct profiler_config){.options = options,
                                                                       .log = log,
                                                                       .clock = &system.clock,
                                                                       .launched_pid = launch->pid,
                                                                       .shim_path = self_test->shim_path},
                                             error);
    int status = !profiler || profiler_subscribe(profiler, examine_batch, self_test, error) ||
                         profiler_start(profiler, error) || launch_release(launch, error)
                     ? -1
                     : 0;
    if (status == 0) {
        system.clock.wait(&system.clock, &(struct pollfd){profiler_ended_fd(profiler), POLLIN, 0}, 1,
                          system.clock.now_ns(&system.clock) + LONGEST_NS);
        status = profiler_flush(profiler, -1, error);
        self_test->status = profiler_status(profiler);
    }
    profiler_free(profiler);
    return status;
}

static int record_child(struct self_test *self_test, const char *engine, struct error *error)
{
    struct own_program program;
    if (own_program_find(&program))
        return error_set_errno(error, errno, "cannot read /proc/self/exe (mount -t proc proc /proc)");
    char *command[OWN_PROGRAM_MAX_WORDS + 2] = {0};
    size_t count = own_program_command(&program, command);
    command[count] = SELF_TEST_CHILD_ARGUMENT;
    struct options options;
    struct launch launch = {0};
    struct log *log = findings_log_new(self_test->notes);
    int status = options_init(&options, FOR_LIBRARY, error) ||
                         options_set(&options, option_find(FOR_LIBRARY, "engine"), engine, error) ||
                         launch_hold(&launch, command, self_test->shim_path, options.alloc_interval_bytes, error)
                     ? -1
                     : 0;
    uint32_t max_frequency_hz = engine_max_frequency_hz();
    options.frequency_hz = MIN(FREQUENCY_HZ, max_frequency_hz);
    options.flush_timeout_ns = LONGEST_NS;
    if (status == 0)
        status = profile_child(self_test, &options, log, &launch, error);
    launch_cancel(&launch);
    if (launch.pid)
        waitpid(launch.pid, NULL, 0);
    options_clear(&options);
    log_free(log);
    return status;
}

/* The profiler's own message says best what went wrong and what to do. */
static const char *find_note(const struct self_test *self_test, const char *words, const char *otherwise)
{
    for (size_t i = 0; i < json_array_size(self_test->notes); i++) {
        const char *note = json_string_value(json_array_get(self_test->notes, i));
        if (strstr(note, words))
            return note;
    }
    return otherwise;
}

static json_t *judge(const struct self_test *self_test, enum profile_kind kind)
{
    static const char *const successes[PROFILE_COUNT] = {
        "found a thread that computes, with its stack", "found a thread that calls malloc, with its stack",
        "found a thread that waits for a mutex, with its stack", "found a thread that sleeps, with its stack"};
    const char *other_engine = strcmp(self_test->status.engine_name, "bpf") == 0
                                   ? "Try the other engine: quartet doctor --engine perf"
                                   : "Try as root: sudo quartet doctor";
    enum evidence evidence = self_test->evidence[kind];
    if (self_test->status.failed & PROFILE_BIT(kind))
        return finding_new(VERDICT_FAILS, "could not be started",
                           find_note(self_test, profile_formats[kind].name, other_engine));
    if (evidence <= EVIDENCE_TOTALS)
        return finding_new(
            evidence ? VERDICT_LIMITED : VERDICT_FAILS, evidence ? "has totals but no stacks" : "found nothing",
            PROFILE_BIT(kind) & PROFILES_OF_WAITS ? find_note(self_test, "forbids", other_engine) : other_engine);
    if (kind != PROFILE_ALLOC || evidence == EVIDENCE_MALLOC)
        return finding_new(VERDICT_WORKS, successes[kind], NULL);
    return finding_new(VERDICT_LIMITED, "has page faults, but no malloc stacks and no live heap",
                       self_test->shim_path
                           ? find_note(self_test, "page faults", other_engine)
                           : "Put libquartet_alloc.so beside quartet, in a folder without a space or a "
                             "colon in its path");
}

void self_test_run(const char *engine, const char *shim_path, json_t *findings)
{
    struct self_test self_test = {.shim_path = shim_path && !strpbrk(shim_path, ": ") ? shim_path : NULL,
                                  .notes = json_array()};
    struct error error;
    /* Releasing a command leaves standard output to it. */
    int output_fd = fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0);
    bool has_run = record_child(&self_test, engine, &error) == 0;
    dup2(output_fd, STDOUT_FILENO);
    file_close(&output_fd);
    json_t *profiles = json_object();
    for (int kind = 0; kind < PROFILE_COUNT; kind++)
        json_object_set_new(profiles, profile_formats[kind].name,
                            has_run ? judge(&self_test, kind)
                                    : finding_new(VERDICT_FAILS, "cannot record", error.text));
    json_object_set_new(findings, "engine", finding_text(has_run ? self_test.status.engine_name : NULL));
    json_object_set_new(findings, "profiles", profiles);
    json_object_set_new(findings, "notes", self_test.notes);
}
