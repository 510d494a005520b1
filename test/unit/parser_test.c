/* The confined parser, with this program as its child. */
#include "elf/parser.h"

#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/ptrace.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"
#include "elf/parser/child.h"
#include "elf/parser/pids.h"
#include "elf/parser/sandbox.h"
#include "support/test.h"
#include "unwind/table.h"

#define MAX_BYTES (64 * MIB)

enum deed {
    COUNT_CALLS,
    CRASH,
    OVERFLOW_STACK,
    HANG,
    TALK_NONSENSE,
    EXIT,
    READ_LAST_BYTE,
    TAKE_MEMORY,
    WAIT_FOR_FILE,
    TRY_CALLS
};

static struct profiler_counters counters;

/* A bit for each that was not refused. */
static uint64_t try_calls(int fd)
{
    struct stat status;
#define IS_REFUSED(call) ((long)(call) == -1 && errno == EPERM)
    const bool refused[] = {
        IS_REFUSED(open("/", O_RDONLY)),
        IS_REFUSED(socket(AF_UNIX, SOCK_STREAM, 0)),
        IS_REFUSED(ptrace(PTRACE_PEEKUSER, INT32_MAX, 0, 0)),
        IS_REFUSED(stat("/", &status)),
        IS_REFUSED(execv("/nowhere", (char *[]){"", NULL})),
        IS_REFUSED(kill(INT32_MAX, 0)),
        IS_REFUSED(syscall(SYS_write, fd, "", 0)),
        IS_REFUSED(syscall(SYS_clone, CLONE_SIGHAND, 0, 0, 0, 0)), /* alone, that flag is invalid */
        IS_REFUSED(mmap(NULL, 1, PROT_READ | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)),
        IS_REFUSED(mmap(NULL, 1, PROT_READ, MAP_SHARED | MAP_ANONYMOUS, -1, 0)),
        IS_REFUSED(mmap(NULL, 1, PROT_READ, MAP_PRIVATE, fd, 0)),
    };
    uint64_t allowed = 0;
    for (size_t i = 0; i < ARRAY_LENGTH(refused); i++)
        allowed |= (uint64_t)!refused[i] << i;
    return allowed;
}

static uint64_t recurse(const volatile char *above)
{
    volatile char frame[1024] = {*above};
    return *above ? 0 : recurse(frame) + (uint64_t)frame[1];
}

/* With more than the child would remember during a request. */
static uint64_t last_byte(const struct elf_file *file)
{
    uint8_t tail[4 * KIB];
    return elf_file_read(file, elf_file_size(file) - sizeof(tail), tail, sizeof(tail)) == 0 ? tail[sizeof(tail) - 1]
                                                                                            : UINT64_MAX;
}

static int serve(struct parser_job *job)
{
    enum deed deed = cursor_u8(&job->input);
    uint64_t answer = 0;
    if (deed == COUNT_CALLS) {
        job->state->kept = job->state->kept ?: calloc(1, sizeof(answer));
        job->state->release = free;
        answer = ++*(uint64_t *)job->state->kept;
    }
    if (deed == CRASH)
        abort();
    if (deed == OVERFLOW_STACK)
        answer = recurse("");
    if (deed == EXIT)
        _exit(EXIT_SUCCESS);
    while (deed == HANG || (deed == WAIT_FOR_FILE && !last_byte(job->files[0])))
        (void)clock_monotonic_ns();
    if (deed == READ_LAST_BYTE)
        answer = last_byte(job->files[0]);
    if (deed == TAKE_MEMORY)
        answer = mmap(NULL, MAX_BYTES * 2, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) != MAP_FAILED;
    if (deed == TRY_CALLS)
        answer = try_calls(elf_file_fd(job->files[0]));
    parser_put(job->reply, &answer, sizeof(answer) - (deed == TALK_NONSENSE));
    return 0;
}

static bool accept_answer(struct cursor *reply, void *result)
{
    *(uint64_t *)result = cursor_u64(reply);
    return true;
}

#define ROW(variable, on_lane, deadline)                                                                           \
    PARSER_REQUEST(variable, .name = "a test", .lane = (on_lane), .deadline_ns = (deadline), .max_reply_bytes = 8, \
                   .serve = serve, .accept = accept_answer)

ROW(on_headers, PARSER_LANE_HEADERS, 60 * NS_PER_S);
ROW(on_unwind, PARSER_LANE_UNWIND, 60 * NS_PER_S);
ROW(on_runtime, PARSER_LANE_RUNTIME, 60 * NS_PER_S);
ROW(on_search, PARSER_LANE_SEARCH, 60 * NS_PER_S);
ROW(on_symbols, PARSER_LANE_SYMBOLS, 60 * NS_PER_S);
ROW(hurried, PARSER_LANE_UNWIND, NS_PER_MS);
PARSER_REQUEST(frugal, .name = "a test", .lane = PARSER_LANE_SYMBOLS, .deadline_ns = CLOCK_NEVER,
               .max_cpu_ns = NS_PER_MS, .max_reply_bytes = 8, .serve = serve, .accept = accept_answer);

/* The answer, or minus the errno value. */
static int64_t ask(const struct parser_request *request, uint8_t deed, struct elf_file *file,
                   struct parser_state *state)
{
    uint64_t answer;
    return parser_ask(request, &(struct parser_call){{file}, &deed, 1, state, &answer}) ? -errno : (int64_t)answer;
}

/* A new inode each time, with one more byte at its end. */
static struct elf_file *copy_self(uint8_t last, bool as_image)
{
    size_t size;
    uint8_t *bytes = file_read_whole(AT_FDCWD, "/proc/self/exe", 256 * MIB, &size);
    bytes[size++] = last;
    int fd = as_image ? -1 : memfd_create("copy", MFD_CLOEXEC);
    assert_true(as_image || file_write_all(fd, bytes, size) == 0);
    struct elf_file *file = as_image ? elf_file_from_memory(bytes, size, NULL) : elf_file_open(fd, NULL);
    assert_non_null(file);
    free(bytes);
    return file;
}

/* How many rows the code around the entry point has. */
static size_t count_rows(struct elf_file *file)
{
    struct unwind_table *table = unwind_table_new(file, 1);
    struct unwind_rows rows;
    unwind_rows_init(&rows, elf_file_entry(file), elf_file_entry(file) + UNWIND_CHUNK_BYTES);
    unwind_table_read(table, &rows);
    size_t count = rows.list.count;
    assert_false(rows.is_partial);
    unwind_rows_clear(&rows);
    unwind_table_free(table);
    return count;
}

static int start(void **state UNUSED)
{
    counters = (struct profiler_counters){0};
    int status = parser_child_start(MAX_BYTES, NULL);
    parser_child_report_to(NULL, &counters);
    return status;
}

static int stop(void **state UNUSED)
{
    parser_child_stop();
    return 0;
}

static void every_lane_is_refused_files_sockets_and_other_processes(void **state UNUSED)
{
    struct elf_file *file = copy_self(0, false);
    const struct parser_request *lanes[PARSER_LANE_COUNT] = {&on_headers, &on_unwind, &on_runtime, &on_search,
                                                             &on_symbols};
    for (size_t i = 0; i < ARRAY_LENGTH(lanes); i++)
        assert_int_equal(ask(lanes[i], TRY_CALLS, file, NULL), 0);
    /* Outside it, none of them is. */
    assert_int_equal(try_calls(elf_file_fd(file)), (1 << 11) - 1);
    elf_file_release(file);
}

static void its_memory_is_limited(void **state UNUSED)
{
#if HAS_SHADOW_MEMORY
    print_message("a sanitizer's shadow memory leaves no room for a limit\n");
    skip();
#endif
    assert_int_equal(ask(&on_unwind, TAKE_MEMORY, NULL, NULL), 0);
}

static void it_gives_the_rules_that_this_process_works_out(void **state UNUSED)
{
    struct elf_file *file = copy_self(7, false), *image = copy_self(9, true);
    assert_int_equal(ask(&on_unwind, READ_LAST_BYTE, file, NULL), 7);
    assert_int_equal(ask(&on_unwind, READ_LAST_BYTE, image, NULL), 9);
    size_t of_file = count_rows(file), of_image = count_rows(image);
    parser_child_stop();
    assert_true(of_file > 10);
    assert_int_equal(of_file, count_rows(file));
    assert_int_equal(of_image, of_file);
    elf_file_release(file);
    elf_file_release(image);
}

static void a_file_that_it_fails_on_is_not_tried_again_and_others_go_on(void **state UNUSED)
{
    const struct {
        enum deed deed;
        const uint64_t *counter;
        uint64_t count;
    } cases[] = {{CRASH, &counters.parser_deaths, 1},
                 {OVERFLOW_STACK, &counters.parser_deaths, 1},
                 {EXIT, &counters.parser_deaths, 3},
                 {HANG, &counters.parser_timeouts, 1},
                 {TALK_NONSENSE, &counters.parser_bad_replies, 1}};
    struct elf_file *innocent = copy_self(0, false);
    for (size_t i = 0; i < ARRAY_LENGTH(cases); i++) {
        struct elf_file *file = copy_self(0, false);
        _Atomic(const struct coverage_gap *) gap = NULL;
        parser_note_gap_in(file, &gap);
        counters = (struct profiler_counters){0};
        assert_int_equal(ask(cases[i].deed == HANG ? &hurried : &on_unwind, cases[i].deed, file, NULL),
                         -PARSER_GAVE_UP);
        assert_ptr_equal(gap, &parser_gave_up_gap);

        struct elf_file *reopened = elf_file_open(dup(elf_file_fd(file)), NULL);
        assert_int_equal(ask(&on_unwind, cases[i].deed, reopened, NULL), -PARSER_GAVE_UP);
        assert_int_equal(count_rows(reopened), 1);
        assert_true(count_rows(innocent) > 10);
        assert_int_equal(*cases[i].counter, cases[i].count);
        assert_int_equal(counters.parser_deaths + counters.parser_timeouts + counters.parser_bad_replies,
                         cases[i].count);
        assert_int_equal(counters.files_given_up, 1);
        elf_file_release(reopened);
        elf_file_release(file);
    }
    elf_file_release(innocent);
}

static void state_is_kept_until_it_is_cleared_or_the_child_is_killed(void **state UNUSED)
{
    struct parser_state kept = {0};
    assert_int_equal(ask(&on_unwind, COUNT_CALLS, NULL, &kept), 1);
    assert_int_equal(ask(&on_unwind, COUNT_CALLS, NULL, &kept), 2);
    parser_state_clear(&kept);
    assert_int_equal(ask(&on_unwind, COUNT_CALLS, NULL, &kept), 1);
    pid_t pid = parser_child_pid();
    assert_int_equal(kill(pid, SIGKILL), 0);
    while (kill(pid, 0) == 0)
        usleep(100);
    assert_int_equal(ask(&on_unwind, COUNT_CALLS, NULL, &kept), 1);
    assert_int_equal(counters.parser_deaths, 1);
    assert_int_equal(counters.files_given_up, 0);
    parser_state_clear(&kept);
}

static void a_file_is_not_blamed_for_a_child_that_hung_before_it_came(void **state UNUSED)
{
    struct elf_file *file = copy_self(7, false);
    pid_t pid = parser_child_pid();
    assert_int_equal(kill(pid, SIGSTOP), 0);
    assert_int_equal(waitid(P_PID, (id_t)pid, &(siginfo_t){0}, WSTOPPED), 0);
    assert_true(count_rows(file) > 10);
    assert_int_equal(counters.parser_timeouts, 1);
    assert_int_equal(counters.files_given_up, 0);
    elf_file_release(file);
}

static void *wait_for_file(void *file)
{
    return (void *)ask(&on_symbols, WAIT_FOR_FILE, file, NULL);
}

static uint64_t cpu_ns_of(pid_t pid)
{
    clockid_t clock;
    struct timespec time;
    assert_int_equal(clock_getcpuclockid(pid, &clock), 0);
    assert_int_equal(clock_gettime(clock, &time), 0);
    return (uint64_t)time.tv_sec * NS_PER_S + (uint64_t)time.tv_nsec;
}

/* Returns once the child is at work on it, which nothing else would take so much time for. */
static pthread_t start_waiting_for(struct elf_file *file)
{
    pthread_t thread;
    uint64_t start_ns = cpu_ns_of(parser_child_pid());
    assert_int_equal(pthread_create(&thread, NULL, wait_for_file, file), 0);
    while (cpu_ns_of(parser_child_pid()) - start_ns < 30 * NS_PER_MS)
        usleep(1000);
    return thread;
}

static intptr_t end_waiting_for(struct elf_file *file, pthread_t thread)
{
    assert_int_equal(pwrite(elf_file_fd(file), "\1\1", 2, (off_t)elf_file_size(file) - 1), 2);
    void *answer;
    pthread_join(thread, &answer);
    return (intptr_t)answer;
}

static void a_file_is_not_blamed_for_a_child_that_is_stopped_while_reading_it(void **state UNUSED)
{
    struct elf_file *file = copy_self(0, false);
    pthread_t thread = start_waiting_for(file);
    pid_t pid = parser_child_pid();
    assert_int_equal(kill(pid, SIGSTOP), 0);
    while (parser_child_pid() == pid)
        usleep(1000);
    assert_int_equal(end_waiting_for(file, thread), -ESTALE);
    assert_int_equal(counters.parser_timeouts, 1);
    assert_int_equal(counters.files_given_up, 0);
    elf_file_release(file);
}

static void an_endless_loop_is_ended_by_its_cpu_time_however_far_the_deadline(void **state UNUSED)
{
    struct elf_file *file = copy_self(0, false);
    assert_int_equal(ask(&frugal, HANG, file, NULL), -PARSER_GAVE_UP);
    assert_int_equal(counters.parser_timeouts, 1);
    elf_file_release(file);
}

static void a_pid_is_the_parsers_for_the_times_at_which_it_was(void **state UNUSED)
{
    uint32_t first = (uint32_t)parser_child_pid();
    uint64_t then_ns = clock_monotonic_ns();
    assert_int_equal(ask(&on_unwind, CRASH, NULL, NULL), -PARSER_GAVE_UP);
    while (kill((pid_t)first, 0) == 0)
        usleep(100);
    assert_int_equal(ask(&on_unwind, COUNT_CALLS, NULL, NULL), 1);
    uint32_t second = (uint32_t)parser_child_pid();
    uint64_t now_ns = clock_monotonic_ns();
    assert_true(parser_pids_has(first, then_ns) && !parser_pids_has(first, now_ns));
    assert_true(!parser_pids_has(second, then_ns) && parser_pids_has(second, now_ns));
}

/* The long request ends only when its file is rewritten, which is the other thing to show. */
static void a_long_request_holds_up_no_other_lane_and_is_not_blamed_for_their_crashes(void **state UNUSED)
{
    struct elf_file *slow = copy_self(0, false);
    pthread_t thread = start_waiting_for(slow);
    for (int i = 0; i < 5; i++) {
        struct elf_file *file = copy_self(0, false);
        assert_true(count_rows(file) > 10);
        assert_int_equal(ask(&on_unwind, CRASH, file, NULL), -PARSER_GAVE_UP);
        elf_file_release(file);
    }
    assert_int_equal(end_waiting_for(slow, thread), -ESTALE);
    assert_int_equal(counters.files_given_up, 5);
    assert_int_equal(counters.parser_deaths, 5);
    elf_file_release(slow);
}

int main(int count, char **arguments)
{
    if (count > 1 && strcmp(arguments[1], PARSER_CHILD_ARGUMENT) == 0)
        parser_child_main(arguments[2]);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(every_lane_is_refused_files_sockets_and_other_processes, start, stop),
        cmocka_unit_test_setup_teardown(its_memory_is_limited, start, stop),
        cmocka_unit_test_setup_teardown(it_gives_the_rules_that_this_process_works_out, start, stop),
        cmocka_unit_test_setup_teardown(a_file_that_it_fails_on_is_not_tried_again_and_others_go_on, start, stop),
        cmocka_unit_test_setup_teardown(state_is_kept_until_it_is_cleared_or_the_child_is_killed, start, stop),
        cmocka_unit_test_setup_teardown(a_file_is_not_blamed_for_a_child_that_hung_before_it_came, start, stop),
        cmocka_unit_test_setup_teardown(a_file_is_not_blamed_for_a_child_that_is_stopped_while_reading_it, start, stop),
        cmocka_unit_test_setup_teardown(an_endless_loop_is_ended_by_its_cpu_time_however_far_the_deadline, start, stop),
        cmocka_unit_test_setup_teardown(a_pid_is_the_parsers_for_the_times_at_which_it_was, start, stop),
        cmocka_unit_test_setup_teardown(a_long_request_holds_up_no_other_lane_and_is_not_blamed_for_their_crashes,
                                        start, stop),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
