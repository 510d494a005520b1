/* Once a line comes on standard input, makes the parser of a running Quartet fail 1,000 times, in seeded ways and on
 * any lane, among the requests of the real recording. Then prints how often it did what. */
#include <signal.h>
#include <stdio.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/thread.h"
#include "elf/parser.h"
#include "elf/parser/child.h"
#include "elf/parser/wire.h"
#include "profiler/profiler.h"

#define FAULTS 1000

enum fault {
    FAULT_NONE,
    FAULT_KILL,
    FAULT_CRASH,
    FAULT_HANG,
    FAULT_BAD_REPLY,
    FAULT_BAD_FRAMING,
    FAULT_COUNT
};

static int misbehave(struct parser_job *job)
{
    enum fault fault = cursor_u8(&job->input);
    int lane_fd = WIRE_FIRST_LANE_FD + cursor_u8(&job->input);
    if (fault == FAULT_CRASH)
        __builtin_trap();
    if (fault == FAULT_HANG)
        for (;;)
            sched_yield();
    if (fault == FAULT_BAD_FRAMING)
        send(lane_fd, job->input.at, cursor_left(&job->input), 0);
    parser_put_value(job->reply, uint8_t, fault == FAULT_BAD_REPLY ? 2 : 1);
    return 0;
}

#define ROW(variable, on_lane, deadline)                                                                             \
    PARSER_REQUEST(variable, .name = "sabotage", .lane = (on_lane), .deadline_ns = (deadline), .max_reply_bytes = 1, \
                   .serve = misbehave, .accept = parser_accept_bool)
#define ROWS(name, lane)                           \
    ROW(name, lane, 6 * PARSER_USUAL_DEADLINE_NS); \
    ROW(name##_hurried, lane, NS_PER_MS)

ROWS(headers, PARSER_LANE_HEADERS);
ROWS(unwind, PARSER_LANE_UNWIND);
ROWS(runtime, PARSER_LANE_RUNTIME);
ROWS(search, PARSER_LANE_SEARCH);
ROWS(symbols, PARSER_LANE_SYMBOLS);

static int ask(enum fault fault, unsigned *seed)
{
    static const struct parser_request *const requests[][2] = {{&headers, &headers_hurried},
                                                               {&unwind, &unwind_hurried},
                                                               {&runtime, &runtime_hurried},
                                                               {&search, &search_hurried},
                                                               {&symbols, &symbols_hurried}};
    uint8_t input[2 + sizeof(struct wire_reply)] = {fault, (uint8_t)(rand_r(seed) % PARSER_LANE_COUNT)};
    for (size_t i = 2; i < sizeof(input); i++)
        input[i] = (uint8_t)rand_r(seed);
    bool answer;
    struct parser_call call = {.input = input, .input_bytes = sizeof(input), .result = &answer};
    return parser_ask(requests[input[1]][fault == FAULT_HANG], &call) ? errno : 0;
}

static void *sabotage(void *unused UNUSED)
{
    unsigned seed = 1, counts[FAULT_COUNT] = {0}, surprises = 0;
    getchar();
    for (int i = 0; i < FAULTS; i++) {
        enum fault fault = 1 + rand_r(&seed) % (FAULT_COUNT - 1);
        counts[fault]++;
        /* This finds the last one's death, and leaves a child that works. */
        surprises += ask(FAULT_NONE, &seed) != 0;
        pid_t pid = parser_child_pid();
        surprises += fault == FAULT_KILL ? !pid || kill(pid, SIGKILL) : ask(fault, &seed) != PARSER_GAVE_UP;
        /* A signal takes a moment to stop the other threads, one of which could still answer. */
        while (fault == FAULT_KILL && pid && kill(pid, 0) == 0)
            usleep(100);
    }
    surprises += ask(FAULT_NONE, &seed) != 0;
    printf("parser_deaths %u\nparser_timeouts %u\nparser_bad_replies %u\nsurprises %u\nsabotaged\n",
           counts[FAULT_KILL] + counts[FAULT_CRASH], counts[FAULT_HANG],
           counts[FAULT_BAD_REPLY] + counts[FAULT_BAD_FRAMING], surprises);
    fflush(stdout);
    return NULL;
}

int real_profiler_start(struct profiler *profiler, struct error *error) __asm__("__real_profiler_start");
int start_with_saboteur(struct profiler *profiler, struct error *error) __asm__("__wrap_profiler_start");

int start_with_saboteur(struct profiler *profiler, struct error *error)
{
    pthread_t thread;
    if (real_profiler_start(profiler, error) || thread_start(&thread, "saboteur", sabotage, NULL, error))
        return -1;
    pthread_detach(thread);
    return 0;
}
