/* Control lines, from the stream up to the calls that they make on a profiler. */
#include <unistd.h>

#include "fuzz.h"
#include "select/selection.h"
#include "serve/control_commands.h"
#include "serve/line_reader.h"
#include "serve/status_json.h"

static struct options options;
static struct selection *selection;

#define REPLACES(function) typeof(function) __wrap_##function
REPLACES(profiler_change);
REPLACES(profiler_enable_all);
REPLACES(profiler_select);
REPLACES(profiler_restart);
REPLACES(profiler_snapshot);
REPLACES(profiler_end);
REPLACES(profiler_status);
REPLACES(profiler_options);
REPLACES(status_json);

static void require_within_limits(const char *name, uint64_t value)
{
    const struct option_row *row = option_find(FOR_RECORD, name);
    require(!value || (value >= row->minimum && value <= (row->maximum ?: UINT64_MAX)));
}

int __wrap_profiler_change(struct profiler *profiler UNUSED, struct settings_change change, struct error *error UNUSED)
{
    require(change.enable || change.disable || change.frequency_hz || change.period_ns);
    require(!((change.enable | change.disable) & ~PROFILES_ALL));
    require_within_limits("frequency", change.frequency_hz);
    require_within_limits("period", change.period_ns);
    return 0;
}

int __wrap_profiler_enable_all(struct profiler *profiler UNUSED, struct error *error UNUSED)
{
    return 0;
}

int __wrap_profiler_select(struct profiler *profiler UNUSED, bool adds, const char *name, const char *value,
                           struct error *error)
{
    return (adds ? selection_add : selection_remove)(selection, name, value, error);
}

int __wrap_profiler_restart(struct profiler *profiler UNUSED, struct error *error UNUSED)
{
    return 0;
}

/* So nothing is written, wherever the line points. */
struct batch *__wrap_profiler_snapshot(struct profiler *profiler UNUSED, struct error *error)
{
    error_set(error, "there is no window");
    return NULL;
}

void __wrap_profiler_end(struct profiler *profiler UNUSED)
{
}

struct profiler_status __wrap_profiler_status(struct profiler *profiler UNUSED)
{
    return (struct profiler_status){.profiles = PROFILES_ALL, .settings.period_ns = NS_PER_S};
}

const struct options *__wrap_profiler_options(const struct profiler *profiler UNUSED)
{
    return &options;
}

json_t *__wrap_status_json(struct profiler *profiler UNUSED)
{
    return json_object();
}

static bool execute(const char *line)
{
    require(line[0] && line[0] != ' ' && line[strlen(line) - 1] != ' ' && !strpbrk(line, "\r\n"));
    struct control_call call = {.reply = json_object()};
    bool done = fuzz_succeeded(control_execute(&call, line) == 0, &call.error);
    json_decref(call.reply);
    return done;
}

static bool run_control(const uint8_t *bytes, size_t size)
{
    require(options_init(&options, FOR_AGENT, NULL) == 0);
    options.all = true;
    selection = selection_new(&options, false, NULL);
    require(selection);
    int fd = fuzz_file(bytes, size);
    lseek(fd, 0, SEEK_SET);
    struct line_reader reader = {0};
    char line[LINE_MAX_BYTES + 1];
    bool done = false;
    for (bool more = true; more;) {
        more = line_reader_fill(&reader, fd) > 0;
        if (!more)
            line_reader_end_line(&reader);
        for (enum line_result result; (result = line_reader_take(&reader, line)) != LINE_NONE;)
            done |= result == LINE_TAKEN && execute(line);
        if (line_reader_peek(&reader, line))
            control_is_whole_command(line);
    }
    require(lseek(fd, 0, SEEK_CUR) == (off_t)size);
    close(fd);
    selection_free(selection);
    options_clear(&options);
    return done;
}

static void seed_control(seed_taker *take)
{
    char text[LINE_MAX_BYTES + 8];
    memset(text, 'a', sizeof(text));
    memcpy(text + sizeof(text) - 6, "\nping", 6);
    take(text, sizeof(text));
}

FUZZ_TARGET(
    control, run_control, seed_control,
    TEXTS("\xef\xbb\xbf enable cpu,lock\r\ndisable cycles\nset_rate 99\nset_period 1m30s\nevlist -v -F\nstatus",
          "select comm redis*\nselect exclude-cgroup /a\nunselect comm\nsnapshot here\nrestart\nenable\nstop\n"));
