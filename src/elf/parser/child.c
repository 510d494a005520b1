/* Sends each request to the present child, replaces one that fails, and remembers the files that were to blame.
 * Locks, in order: a lane's, `life`, `notes`. */
#include "elf/parser/child.h"

#include <signal.h>
#include <stdio.h>
#include <xxhash.h>

#include "base/clock.h"
#include "elf/file/state.h"
#include "elf/parser/exchange.h"
#include "elf/parser/process.h"
#include "elf/parser/serve.h"

/* A request during which this many children end by themselves or get stuck is why they do, as when it runs them out of
 * memory. */
#define MAX_ENDINGS 3
#define MAX_ATTEMPTS 16
#define MAX_BLAMED 4096
#define FAILED_STARTS_BEFORE_PAUSE 8
#define START_PAUSE_NS NS_PER_S

const struct coverage_gap parser_gave_up_gap = {PROFILES_ALL, COVERAGE_PARTIAL,
                                                "the parser failed on a file, so its frames lack symbols or callers",
                                                "if the file is not damaged, report it as a bug in Quartet"};

typedef ARRAY_OF(uint64_t) id_list;

static struct {
    atomic_bool is_started;
    size_t max_bytes;
    pthread_mutex_t lanes[PARSER_LANE_COUNT];
    _Atomic uint64_t last_state_id;
    _Atomic pid_t pid;

    pthread_mutex_t life;
    struct parser_process *process;
    struct wire_greeting greeting;
    unsigned failed_starts;
    uint64_t failed_start_ns;
    uint64_t ended_by_itself; /* the number of the last that did */
    uint64_t number;

    pthread_mutex_t notes;
    struct log *log;
    struct profiler_counters *counters;
    id_list freed_ids[PARSER_LANE_COUNT];
    uint64_t blamed[MAX_BLAMED]; /* the oldest give way */
    size_t blamed_count;
} child = {.life = PTHREAD_MUTEX_INITIALIZER, .notes = PTHREAD_MUTEX_INITIALIZER};

/* Needs `life`. */
static int start_process(struct error *error)
{
    char limit[24];
    snprintf(limit, sizeof(limit), "%zu", child.max_bytes);
    struct parser_process *process =
        parser_process_spawn((char *[]){PARSER_CHILD_NAME, PARSER_CHILD_ARGUMENT, limit}, error);
    if (process)
        child.pid = parser_process_pid(process);
    if (process && exchange_greeting(parser_process_lane_fd(process, 0), &child.greeting, error) == 0) {
        child.process = process;
        child.number++;
        child.failed_starts = 0;
        return 0;
    }
    if (process)
        parser_process_kill(process);
    parser_process_release(process);
    child.pid = 0;
    child.failed_starts++;
    child.failed_start_ns = clock_monotonic_ns();
    return error_prefix(error, "cannot start the process that parses files");
}

/* Needs `life`. */
static void end_process(void)
{
    if (child.process)
        parser_process_kill(child.process);
    parser_process_release(child.process);
    child.process = NULL;
    child.pid = 0;
}

int parser_child_start(size_t max_bytes, struct error *error)
{
    /* Were it ignored, the kernel would reap the child, and its pid could be another's by the time of a kill. */
    struct sigaction action;
    if (sigaction(SIGCHLD, NULL, &action) == 0 && action.sa_handler == SIG_IGN)
        signal(SIGCHLD, SIG_DFL);
    pthread_mutex_lock(&child.life);
    child.max_bytes = max_bytes;
    for (size_t i = 0; i < PARSER_LANE_COUNT; i++)
        pthread_mutex_init(&child.lanes[i], NULL);
    child.is_started = start_process(error) == 0;
    pthread_mutex_unlock(&child.life);
    return child.is_started ? 0 : -1;
}

void parser_child_stop(void)
{
    pthread_mutex_lock(&child.life);
    child.is_started = false;
    end_process();
    pthread_mutex_lock(&child.notes);
    for (size_t i = 0; i < PARSER_LANE_COUNT; i++)
        array_clear(&child.freed_ids[i]);
    child.blamed_count = 0;
    child.log = NULL;
    child.counters = NULL;
    pthread_mutex_unlock(&child.notes);
    pthread_mutex_unlock(&child.life);
}

void parser_child_report_to(struct log *log, struct profiler_counters *counters)
{
    if (!child.is_started)
        return;
    pthread_mutex_lock(&child.notes);
    child.log = log;
    child.counters = counters;
    pthread_mutex_unlock(&child.notes);
}

pid_t parser_child_pid(void)
{
    return child.pid;
}

static void report(enum exchange_outcome outcome, const char *request_name, const char *reason)
{
    pthread_mutex_lock(&child.notes);
    struct profiler_counters *counters = child.counters ?: &(struct profiler_counters){0};
    if (outcome == EXCHANGE_LATE || outcome == EXCHANGE_UNREAD || outcome == EXCHANGE_STUCK)
        counter_add(counters, parser_timeouts, 1);
    else if (outcome == EXCHANGE_NONSENSE)
        counter_add(counters, parser_bad_replies, 1);
    else
        counter_add(counters, parser_deaths, 1);
    if (request_name)
        log_warning(child.log, "the process that parses files %s while it read %s; starting another", reason,
                    request_name);
    else
        log_warning(child.log, "%s", reason);
    pthread_mutex_unlock(&child.notes);
}

static struct parser_process *hold_process(struct exchange *exchange, uint64_t *number)
{
    struct error error;
    pthread_mutex_lock(&child.life);
    bool must_pause = child.failed_starts >= FAILED_STARTS_BEFORE_PAUSE &&
                      clock_monotonic_ns() - child.failed_start_ns < START_PAUSE_NS;
    if (!child.process && !must_pause && start_process(&error))
        report(EXCHANGE_ENDED, NULL, error.text);
    struct parser_process *process = child.process ? parser_process_hold(child.process) : NULL;
    *number = child.number;
    exchange->pid = child.pid;
    exchange->tid = child.greeting.lane_tids[exchange->request->lane];
    pthread_mutex_unlock(&child.life);
    return process;
}

/* The first to find fault with a child ends it and counts it. True if, as far as anyone knows, it ended by itself. */
static bool retire(uint64_t number, enum exchange_outcome outcome, const struct parser_request *request)
{
    static const char *const reasons[] = {
        [EXCHANGE_ENDED] = "ended",
        [EXCHANGE_CRASHED] = "crashed",
        [EXCHANGE_LATE] = "hung",
        [EXCHANGE_UNREAD] = "was stuck",
        [EXCHANGE_STUCK] = "was stuck",
        [EXCHANGE_NONSENSE] = "gave nonsense",
        [EXCHANGE_BROKEN] = "could not be reached",
    };
    pthread_mutex_lock(&child.life);
    if (child.process && child.number == number) {
        end_process();
        report(outcome, request->name, reasons[outcome]);
        if (outcome == EXCHANGE_ENDED)
            child.ended_by_itself = number;
    } else if (outcome == EXCHANGE_LATE || outcome == EXCHANGE_NONSENSE) {
        report(outcome, request->name, reasons[outcome]);
    }
    bool ended_by_itself = child.ended_by_itself == number;
    pthread_mutex_unlock(&child.life);
    return ended_by_itself;
}

/* Of all the files together, so that a crafted debug file costs the library that it claims to describe nothing
 * elsewhere. Not of their identities, which headers do not have yet. 0 without files. */
static uint64_t blame_key(const struct parser_request *request, const struct parser_call *call)
{
    uint64_t key = 0;
    for (size_t i = 0; i < PARSER_MAX_FILES; i++) {
        const struct elf_file *file = call->files[i];
        if (file)
            key = XXH3_64bits_withSeed(&file->unparsed_identity, sizeof(file->unparsed_identity), key + request->lane);
    }
    return key;
}

static bool is_blamed(uint64_t key)
{
    bool found = false;
    pthread_mutex_lock(&child.notes);
    for (size_t i = 0; key && !found && i < MIN(child.blamed_count, MAX_BLAMED); i++)
        found = child.blamed[i] == key;
    pthread_mutex_unlock(&child.notes);
    return found;
}

static int give_up(const struct parser_request *request, const struct parser_call *call)
{
    uint64_t key = blame_key(request, call);
    pthread_mutex_lock(&child.notes);
    if (key)
        child.blamed[child.blamed_count++ % MAX_BLAMED] = key;
    if (child.counters)
        counter_add(child.counters, files_given_up, 1);
    pthread_mutex_unlock(&child.notes);
    if (call->state)
        call->state->gave_up = true;
    return PARSER_GAVE_UP;
}

void parser_state_clear(struct parser_state *state)
{
    parser_state_release_kept(state);
    if (state->id) {
        pthread_mutex_lock(&child.notes);
        (void)array_push(&child.freed_ids[state->lane], state->id);
        pthread_mutex_unlock(&child.notes);
    }
    *state = (struct parser_state){0};
}

static enum exchange_outcome attempt(struct exchange *exchange, uint64_t *number, bool *ended_by_itself)
{
    const struct parser_request *request = exchange->request;
    struct parser_state *state = exchange->call->state;
    if (state && !state->id)
        *state = (struct parser_state){.id = ++child.last_state_id, .lane = request->lane};
    enum exchange_outcome outcome = EXCHANGE_BROKEN;
    pthread_mutex_lock(&child.lanes[request->lane]);
    struct parser_process *process = hold_process(exchange, number);
    if (process) {
        pthread_mutex_lock(&child.notes);
        id_list freed = child.freed_ids[request->lane];
        child.freed_ids[request->lane] = (id_list){0};
        pthread_mutex_unlock(&child.notes);
        exchange->fd = parser_process_lane_fd(process, request->lane);
        exchange->freed_ids = freed.items;
        exchange->freed_count = freed.count;
        outcome = exchange_run(exchange);
        array_clear(&freed);
        /* Before the lane is free, since it is out of step. */
        *ended_by_itself = outcome && retire(*number, outcome, request);
    }
    pthread_mutex_unlock(&child.lanes[request->lane]);
    parser_process_release(process);
    return outcome;
}

static bool has_changed(const struct parser_call *call)
{
    bool changed = false;
    for (size_t i = 0; i < PARSER_MAX_FILES; i++) {
        if (call->files[i] && elf_file_changed(call->files[i])) {
            ((struct elf_file *)call->files[i])->failed_reads++;
            changed = true;
        }
    }
    return changed;
}

static int ask_child(const struct parser_request *request, const struct parser_call *call)
{
    if ((call->state && call->state->gave_up) || is_blamed(blame_key(request, call)))
        return PARSER_GAVE_UP;
    int code = -1;
    for (unsigned attempts = 0, endings = 0; code < 0 && attempts < MAX_ATTEMPTS; attempts++) {
        struct exchange exchange = {.time_left_ns = request->deadline_ns, .request = request, .call = call};
        uint64_t number;
        bool ended_by_itself = false;
        enum exchange_outcome outcome = attempt(&exchange, &number, &ended_by_itself);
        if (exchange.is_stale && outcome == EXCHANGE_DONE) {
            if (call->state)
                parser_state_clear(call->state);
            code = has_changed(call) ? ESTALE : -1;
        } else if (outcome == EXCHANGE_DONE) {
            code = exchange.code;
            if (!code && !parser_accept(request, &exchange.reply, call->result)) {
                retire(number, EXCHANGE_NONSENSE, request);
                code = give_up(request, call);
            }
        } else if (outcome == EXCHANGE_STUCK || (outcome == EXCHANGE_ENDED && ended_by_itself)) {
            code = ++endings == MAX_ENDINGS ? give_up(request, call) : -1;
        } else if (outcome == EXCHANGE_CRASHED || outcome == EXCHANGE_LATE || outcome == EXCHANGE_NONSENSE) {
            code = give_up(request, call);
        }
        array_clear(&exchange.reply.bytes);
    }
    return code < 0 ? EAGAIN : code;
}

static int ask_here(const struct parser_request *request, const struct parser_call *call)
{
    struct parser_state passing = {0};
    struct parser_buffer reply = {0};
    struct parser_job job = {
        .input = cursor_over(call->input ?: "", call->input_bytes), .state = call->state ?: &passing, .reply = &reply};
    memcpy(job.files, call->files, sizeof(job.files));
    int code = parser_serve(request, &job);
    if (!code && !parser_accept(request, &reply, call->result))
        code = PARSER_GAVE_UP;
    parser_state_release_kept(&passing);
    array_clear(&reply.bytes);
    return code;
}

void parser_note_gap_in(struct elf_file *file, _Atomic(const struct coverage_gap *) *place)
{
    file->gap_place = place;
}

unsigned parser_unanswered(const struct elf_file *file)
{
    return file ? file->unanswered : 0;
}

int parser_ask(const struct parser_request *request, const struct parser_call *call)
{
    int code = call->input_bytes > PARSER_MAX_INPUT_BYTES ? E2BIG
               : child.is_started                         ? ask_child(request, call)
                                                          : ask_here(request, call);
    _Atomic(const struct coverage_gap *) *place = call->files[0] ? call->files[0]->gap_place : NULL;
    if (place && code == PARSER_GAVE_UP)
        *place = &parser_gave_up_gap;
    for (size_t i = 0; code == EAGAIN && i < PARSER_MAX_FILES; i++)
        if (call->files[i])
            ((struct elf_file *)call->files[i])->unanswered++;
    errno = code;
    return code ? -1 : 0;
}
