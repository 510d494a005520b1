/* The public profiler: options that last, and a struct profiler for each time that it is started. */
#include "quartet.h"

#include <inttypes.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/message_queue.h"
#include "library/result.h"
#include "select/targets.h"
#include "serve/services.h"
#include "serve/status_json.h"

struct quartet {
    _Atomic pid_t owner_pid;
    _Atomic pid_t batch_callback_tid; /* this and the next: the thread that is inside the callback, or 0 */
    _Atomic pid_t log_callback_tid;

    pthread_mutex_t mutex; /* held by each public function; guards all below */
    struct options options;
    quartet_batch_callback *on_batch;
    void *batch_context;
    quartet_log_callback *on_log;
    void *log_context;
    uint64_t next_seq;

    /* While running. */
    struct system_clock clock;
    struct message_queue *messages; /* between the log and the callback, which may block */
    struct log *log;
    struct profiler *profiler;
    struct services *services;
};

/* One call of a public function, from taking the mutex to its result. */
struct call {
    struct quartet *quartet;
    bool has_mutex;
    int cancel_state;
    struct error cause;
};

enum need {
    NEED_NOTHING,
    NEED_STOPPED,
    NEED_RUNNING,
};

static int refuse(struct call *call, int code, const char *reason)
{
    error_set(&call->cause, "%s", reason);
    call->cause.code = code;
    return -1;
}

/* A fork copies no thread, so the child can use only a profiler that was stopped and in nobody's hands. */
static bool adopt_after_fork(struct quartet *quartet)
{
    if (pthread_mutex_trylock(&quartet->mutex))
        return false;
    bool is_stopped = !quartet->profiler;
    if (is_stopped)
        quartet->owner_pid = getpid();
    pthread_mutex_unlock(&quartet->mutex);
    return is_stopped;
}

/* finish is due whatever this returns. */
static int begin(struct call *call, struct quartet *quartet, enum need need)
{
    *call = (struct call){.quartet = quartet};
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &call->cancel_state);
    if (!quartet)
        return refuse(call, EINVAL, "the profiler is NULL");
    if (quartet->owner_pid != getpid() && !adopt_after_fork(quartet))
        return refuse(call, ECHILD, "this profiler runs in the parent process; create another in the child");
    if (quartet->batch_callback_tid == gettid() || quartet->log_callback_tid == gettid())
        return refuse(call, EDEADLK, "a callback cannot call its own profiler");
    pthread_mutex_lock(&quartet->mutex);
    call->has_mutex = true;
    if (need == NEED_STOPPED && quartet->profiler)
        return refuse(call, EBUSY, "the profiler is running");
    if (need == NEED_RUNNING && !quartet->profiler)
        return refuse(call, ENOTCONN, "the profiler is not running");
    return 0;
}

static int finish(struct call *call, int status, struct quartet_error *error)
{
    if (call->has_mutex)
        pthread_mutex_unlock(&call->quartet->mutex);
    pthread_setcancelstate(call->cancel_state, NULL);
    return result_of(status, &call->cause, error);
}

const char *quartet_version(void)
{
    return QUARTET_VERSION;
}

struct quartet *quartet_new(void)
{
    struct quartet *quartet = malloc(sizeof(*quartet));
    if (!quartet)
        return NULL;
    *quartet = (struct quartet){.owner_pid = getpid(), .mutex = PTHREAD_MUTEX_INITIALIZER};
    if (options_init(&quartet->options, FOR_LIBRARY, NULL) == 0)
        return quartet;
    quartet_free(quartet);
    return NULL;
}

static void release_profiler(struct quartet *quartet)
{
    services_free(quartet->services);
    profiler_free(quartet->profiler);
    log_free(quartet->log);
    message_queue_flush(quartet->messages);
    message_queue_free(quartet->messages);
    quartet->messages = NULL;
    quartet->services = NULL;
    quartet->profiler = NULL;
    quartet->log = NULL;
}

static int stop(struct quartet *quartet, struct error *error)
{
    if (!quartet->profiler)
        return 0;
    int result = profiler_flush(quartet->profiler, -1, error);
    struct profiler_status status = profiler_status(quartet->profiler);
    release_profiler(quartet);
    quartet->next_seq = status.next_seq;
    quartet->options.frequency_hz = status.settings.frequency_hz;
    quartet->options.period_ns = status.settings.period_ns;
    return result;
}

void quartet_free(struct quartet *quartet)
{
    struct call call;
    int status = begin(&call, quartet, NEED_NOTHING);
    if (status == 0)
        stop(quartet, NULL);
    finish(&call, 0, NULL);
    if (status)
        return;
    options_clear(&quartet->options);
    pthread_mutex_destroy(&quartet->mutex);
    free(quartet);
}

static int set_while_running(struct call *call, const struct option_row *row, const char *value)
{
    bool is_frequency = strcmp(row->name, "frequency") == 0;
    if (!is_frequency && strcmp(row->name, "period") != 0)
        return refuse(call, EBUSY, "only frequency and period can be set while the profiler runs");
    uint64_t number;
    if (option_parse_number(row, value ? value : option_default(row, FOR_LIBRARY), &number, &call->cause))
        return error_prefix(&call->cause, "--%s %.100s", row->name, value ? value : "");
    struct settings_change change = {.frequency_hz = is_frequency ? (uint32_t)number : 0,
                                     .period_ns = is_frequency ? 0 : number};
    return profiler_change(call->quartet->profiler, change, &call->cause);
}

static int set(struct call *call, const char *name, const char *value)
{
    struct quartet *quartet = call->quartet;
    const struct option_row *row = name ? option_find(FOR_LIBRARY, name) : NULL;
    if (!row) {
        error_set(&call->cause, "unknown option %.100s", name ? name : "NULL");
        call->cause.code = ENOENT;
        return -1;
    }
    if (quartet->profiler)
        return set_while_running(call, row, value);
    return value ? options_set(&quartet->options, row, value, &call->cause)
                 : options_reset(&quartet->options, row, &call->cause);
}

int quartet_set(struct quartet *quartet, const char *name, const char *value, struct quartet_error *error)
{
    struct call call;
    return finish(&call, begin(&call, quartet, NEED_NOTHING) || set(&call, name, value), error);
}

int quartet_on_batch(struct quartet *quartet, quartet_batch_callback *callback, void *context,
                     struct quartet_error *error)
{
    struct call call;
    int status = begin(&call, quartet, NEED_STOPPED);
    if (status == 0) {
        quartet->on_batch = callback;
        quartet->batch_context = context;
    }
    return finish(&call, status, error);
}

int quartet_on_log(struct quartet *quartet, quartet_log_callback *callback, void *context, struct quartet_error *error)
{
    struct call call;
    int status = begin(&call, quartet, NEED_STOPPED);
    if (status == 0) {
        quartet->on_log = callback;
        quartet->log_context = context;
    }
    return finish(&call, status, error);
}

static void pass_batch(void *context, struct batch *batch)
{
    struct quartet *quartet = context;
    quartet->batch_callback_tid = gettid();
    quartet->on_batch(quartet->batch_context, (struct quartet_batch *)batch);
    quartet->batch_callback_tid = 0;
}

static void pass_message(void *context, int level, const char *message)
{
    static const enum quartet_log_level levels[] = {
        [LOG_LEVEL_ERROR] = QUARTET_LOG_ERROR,
        [LOG_LEVEL_WARNING] = QUARTET_LOG_WARNING,
        [LOG_LEVEL_INFO] = QUARTET_LOG_INFO,
        [LOG_LEVEL_DEBUG] = QUARTET_LOG_DEBUG,
    };
    struct quartet *quartet = context;
    quartet->log_callback_tid = gettid();
    quartet->on_log(quartet->log_context, levels[level], message);
    quartet->log_callback_tid = 0;
}

static void pass_drop_notice(void *context, uint64_t count)
{
    char message[96];
    snprintf(message, sizeof(message), "%" PRIu64 " messages were dropped while the log callback was busy", count);
    pass_message(context, LOG_LEVEL_WARNING, message);
}

static void queue_message(void *context, enum log_level level, const char *message)
{
    message_queue_push(context, (int)level, message);
}

static int start_log(struct quartet *quartet, struct error *error)
{
    quartet->messages = message_queue_new((struct message_writer){pass_message, pass_drop_notice, quartet});
    if (quartet->messages)
        quartet->log = log_new(log_level_from_name(quartet->options.log_level), queue_message, quartet->messages);
    return quartet->log ? message_queue_start(quartet->messages, error) : error_no_memory(error);
}

static int start(struct quartet *quartet, struct error *error)
{
    system_clock_init(&quartet->clock);
    if (quartet->on_log && start_log(quartet, error)) {
        release_profiler(quartet);
        return -1;
    }
    struct profiler_config config = {
        .options = &quartet->options,
        .log = quartet->log,
        .clock = &quartet->clock.clock,
        .launched_pid = targets_are_named(&quartet->options) ? 0 : getpid(),
        .first_seq = quartet->next_seq,
    };
    if ((quartet->profiler = profiler_new(&config, error)) &&
        (!quartet->on_batch || profiler_subscribe(quartet->profiler, pass_batch, quartet, error) == 0) &&
        (quartet->services = services_new(quartet->profiler, quartet->log, error)) &&
        profiler_start(quartet->profiler, error) == 0 && services_start(quartet->services, error) == 0)
        return 0;
    release_profiler(quartet);
    return -1;
}

int quartet_start(struct quartet *quartet, struct quartet_error *error)
{
    struct call call;
    return finish(&call, begin(&call, quartet, NEED_STOPPED) || start(quartet, &call.cause), error);
}

int quartet_stop(struct quartet *quartet, struct quartet_error *error)
{
    struct call call;
    int status = begin(&call, quartet, NEED_NOTHING);
    if (status == 0 && (status = stop(quartet, &call.cause)) && !call.cause.code)
        call.cause.code = EIO;
    return finish(&call, status, error);
}

static int toggle(struct call *call, const char *list, bool enables)
{
    struct profiler *profiler = call->quartet->profiler;
    if (enables && !list)
        return profiler_enable_all(profiler, &call->cause);
    uint64_t profiles = PROFILES_ALL;
    if (list && option_parse_number(option_find(FOR_LIBRARY, "profiles"), list, &profiles, &call->cause))
        return -1;
    struct settings_change change = {.enable = enables ? (unsigned)profiles : 0,
                                     .disable = enables ? 0 : (unsigned)profiles};
    return profiler_change(profiler, change, &call->cause);
}

int quartet_enable(struct quartet *quartet, const char *profiles, struct quartet_error *error)
{
    struct call call;
    return finish(&call, begin(&call, quartet, NEED_RUNNING) || toggle(&call, profiles, true), error);
}

int quartet_disable(struct quartet *quartet, const char *profiles, struct quartet_error *error)
{
    struct call call;
    return finish(&call, begin(&call, quartet, NEED_RUNNING) || toggle(&call, profiles, false), error);
}

int quartet_restart(struct quartet *quartet, struct quartet_error *error)
{
    struct call call;
    int status = begin(&call, quartet, NEED_RUNNING) || profiler_restart(quartet->profiler, &call.cause);
    return finish(&call, status, error);
}

int quartet_snapshot(struct quartet *quartet, struct quartet_batch **batch, struct quartet_error *error)
{
    struct call call;
    *batch = NULL;
    if (begin(&call, quartet, NEED_RUNNING) == 0)
        *batch = (struct quartet_batch *)profiler_snapshot(quartet->profiler, &call.cause);
    return finish(&call, !*batch, error);
}

int quartet_status(struct quartet *quartet, char **json, struct quartet_error *error)
{
    struct call call;
    *json = NULL;
    if (begin(&call, quartet, NEED_RUNNING) == 0) {
        json_t *object = status_json(quartet->profiler);
        /* Not json_dumps, whose memory comes from whatever allocator the host has given Jansson. */
        size_t length = json_dumpb(object, NULL, 0, 0);
        if (length && (*json = calloc(1, length + 1)))
            json_dumpb(object, *json, length, 0);
        else
            error_no_memory(&call.cause);
        json_decref(object);
    }
    return finish(&call, !*json, error);
}
