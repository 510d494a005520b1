#include "rig.h"

#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include "base/file.h"
#include "serve/control_client.h"
#include "serve/unix_socket.h"

#define OK "{\"ok\": true"
#define REPLY_BYTES 4096

struct path {
    char text[256];
};

static struct path path_of(struct rig *rig, const char *prefix, const char *name)
{
    struct path path;
    snprintf(path.text, sizeof(path.text), "%s%s/%s", prefix, rig->folder, name);
    return path;
}

static int connect_to(struct rig *rig)
{
    return unix_connect(path_of(rig, "", "control").text, 0);
}

static int start_with_socket(struct rig *rig)
{
    rig_set(rig, "control", path_of(rig, "unix:", "control").text);
    rig_start(rig);
    return connect_to(rig);
}

static void say(int fd, const char *text)
{
    assert_int_equal(file_write_all(fd, text, strlen(text)), 0);
}

/* Empty at the end of the stream. */
static const char *read_reply(int fd, char reply[REPLY_BYTES])
{
    size_t length = 0;
    while (length + 1 < REPLY_BYTES && poll(&(struct pollfd){fd, POLLIN, 0}, 1, 30000) == 1 &&
           read(fd, reply + length, 1) == 1 && reply[length] != '\n' && reply[length])
        length++;
    reply[length] = '\0';
    return reply;
}

static void expect(int fd, const char *line, const char *part_of_reply)
{
    char reply[REPLY_BYTES];
    say(fd, line);
    if (!strstr(read_reply(fd, reply), part_of_reply))
        fail_msg("%.40s gave %s", line, reply);
}

static void expect_ack(int fd)
{
    char bytes[8];
    assert_int_equal(poll(&(struct pollfd){fd, POLLIN, 0}, 1, 30000), 1);
    assert_int_equal(read(fd, bytes, 5), 5);
    assert_memory_equal(bytes, "ack\n\0", 5);
}

static void commands_are_read_as_people_type_them(void **state)
{
    struct rig *rig = *state;
    int fd = start_with_socket(rig);
    expect(fd, "\xef\xbb\xbfPING\r\n", OK);
    expect(fd, "\n\r\n  Set_Rate \t 250  \r\n", OK);
    expect(fd, "set_period 1M30S\r", OK);
    expect(fd, "disable LOCK, alloc\n", OK);
    say(fd, "evl");
    expect(fd, "ist -v -g -F\n", "{\"name\": \"lock\", \"enabled\": false}");
    expect(fd, "status\n", "\"enabled_profiles\": [\"cpu\", \"offcpu\"]");
    expect(fd, "status\n", "\"frequency_hz\": 250, \"period_ns\": 90000000000");
    say(fd, "stop");
    shutdown(fd, SHUT_WR);
    expect(fd, "", OK);
    assert_int_equal(profiler_status(rig->profiler).end_reason, END_REQUESTED);
    close(fd);
}

static void a_bad_command_gets_an_error_and_changes_nothing(void **state)
{
    static const char *const cases[][2] = {
        {"pause\n", "unknown command pause"},
        {"\xff\x1b[2J\n", "unknown command \xef\xbf\xbd\xef\xbf\xbd[2J"},
        {"set_rate\n", "needs an argument"},
        {"set_rate 0\n", "at least 1"},
        {"set_rate -5\n", "whole number"},
        {"set_rate 99 100\n", "whole number"},
        {"set_rate 99999\n", "more than"},
        {"set_period 10ms\n", "at least 1s"},
        {"disable heap\n", "unknown profile heap"},
        {"stop now\n", "takes no argument"},
        {"evlist -\n", "expected -v"},
        {"snapshot\n", "name a folder"},
        {"snapshot /dev/null/below\n", "not a directory"},
    };
    struct rig *rig = *state;
    int fd = start_with_socket(rig);
    for (size_t i = 0; i < ARRAY_LENGTH(cases); i++)
        expect(fd, cases[i][0], cases[i][1]);
    char long_line[20000] = {0};
    memset(long_line, 'x', sizeof(long_line) - 1);
    expect(fd, long_line, "too long");
    expect(fd, "disable\nping\n", OK);
    assert_int_equal(fake.windows_opened, 1);
    close(fd);
}

static void clients_that_stall_or_vanish_hold_nobody_up(void **state)
{
    struct rig *rig = *state;
    char reply[REPLY_BYTES];
    int idle = start_with_socket(rig);
    int halfway = connect_to(rig);
    int deaf = connect_to(rig);
    int gone = connect_to(rig);
    expect(halfway, "ping\ndisa", OK);
    for (int i = 0; i < 100; i++)
        say(deaf, "status\nstatus\nstatus\nstatus\nstatus\nstatus\nstatus\nstatus\nstatus\nstatus\n");
    say(gone, "status\nset_rate 7\n");
    close(gone);
    assert_eventually(profiler_status(rig->profiler).settings.frequency_hz == 7);

    /* The deaf client stalls only once its socket is full, which may take a moment. */
    for (int i = 0; poll(&(struct pollfd){deaf, POLLRDHUP, 0}, 1, 5) == 0; i++) {
        assert_true(i < 6000);
        fake.now_ns += CONTROL_STALL_NS;
    }
    expect(halfway, "", "timed out");
    assert_string_equal(read_reply(halfway, reply), "");
    expect(idle, "status\n", "\"enabled\": true");
    close(idle);
    close(halfway);
    close(deaf);
}

static void forgotten_connections_cannot_lock_out_a_new_one(void **state)
{
    struct rig *rig = *state;
    int fds[200] = {start_with_socket(rig)};
    fake.tick_ns = 1;
    for (size_t i = 1; i < ARRAY_LENGTH(fds); i++)
        expect(fds[i] = connect_to(rig), "ping\n", OK);
    expect(fds[0], "", "too many clients");
    for (size_t i = 0; i < ARRAY_LENGTH(fds); i++)
        close(fds[i]);
}

static void only_a_stale_socket_is_replaced(void **state)
{
    struct rig *rig = *state;
    struct path path = path_of(rig, "", "control");
    struct unix_listener other;
    struct error error;
    rig_set(rig, "control", path_of(rig, "unix:", "control").text);

    close(creat(path.text, 0600));
    assert_int_equal(rig_try_start(rig, &error), -1);
    assert_non_null(strstr(error.text, "not a socket"));
    assert_int_equal(unlink(path.text), 0);

    assert_int_equal(unix_listen(&other, path.text, NULL), 0);
    assert_int_equal(rig_try_start(rig, &error), -1);
    assert_int_equal(error.code, EADDRINUSE);

    close(other.fd);
    close(other.folder_fd);
    int fd = start_with_socket(rig);
    expect(fd, "ping\n", OK);
    struct stat status;
    assert_int_equal(stat(path.text, &status), 0);
    assert_int_equal(status.st_mode & 0777, 0600);
    close(fd);
}

static void fifos_answer_as_perf_does(void **state)
{
    struct rig *rig = *state;
    char spec[600];
    snprintf(spec, sizeof(spec), "fifo:%s/ctl,%s/ack", rig->folder, rig->folder);
    rig_set(rig, "control", spec);
    rig_start(rig);
    int fd = open(path_of(rig, "", "ctl").text, O_WRONLY | O_CLOEXEC);
    int ack_fd = open(path_of(rig, "", "ack").text, O_RDONLY | O_CLOEXEC);

    static const char commands[] = "disable\n\0nonsense\0enable cpu-clock\n";
    assert_int_equal(write(fd, commands, sizeof(commands)), sizeof(commands));
    for (int i = 0; i < 3; i++)
        expect_ack(ack_fd);
    assert_int_equal(profiler_status(rig->profiler).settings.enabled, PROFILE_BIT(PROFILE_CPU));
    assert_true(rig_logged(rig, "unknown command nonsense"));

    fake.tick_ns = 10 * NS_PER_MS;
    say(fd, "enable");
    expect_ack(ack_fd);
    assert_int_equal(profiler_status(rig->profiler).settings.enabled, PROFILES_ALL);
    say(fd, "set_rate 1");
    expect_ack(ack_fd);
    assert_int_equal(profiler_status(rig->profiler).settings.frequency_hz, 99);
    assert_int_equal(poll(&(struct pollfd){ack_fd, POLLIN, 0}, 1, 0), 0);
    close(fd);
    close(ack_fd);
}

struct random_client {
    struct rig *rig;
    unsigned seed;
    unsigned wrong_replies;
    pthread_t thread;
};

static void *send_random_commands(void *argument)
{
    struct random_client *client = argument;
    struct path snapshot = path_of(client->rig, "snapshot ", "snapshots\n");
    const char *const commands[] = {"enable\n",       "disable\n",     "enable\n",      "disable cpu\n",
                                    "enable lock\n",  "set_rate 19\n", "set_rate 99\n", "set_period 1\n",
                                    "set_period 2\n", "restart\n",     "status\n",      "evlist\n",
                                    "ping\n",         snapshot.text};
    int fd = connect_to(client->rig);
    for (int i = 0; i < 250; i++) {
        char reply[REPLY_BYTES];
        const char *command = commands[(unsigned)rand_r(&client->seed) % ARRAY_LENGTH(commands)];
        file_write_all(fd, command, strlen(command));
        read_reply(fd, reply);
        client->wrong_replies += !strstr(reply, OK) && !strstr(reply, "profiling is disabled");
        /* The library's callers and the passing of time race with the channel. */
        profiler_change(client->rig->profiler, (struct settings_change){.enable = 1U << i % 4}, NULL);
        fake.now_ns += i % 8 ? 0 : 1500 * NS_PER_MS;
    }
    close(fd);
    return NULL;
}

static void random_commands_from_several_clients_never_overlap_windows(void **state)
{
    struct rig *rig = *state;
    struct random_client clients[4];
    rig_set(rig, "flush-timeout", "1d");
    close(start_with_socket(rig));
    fake.tick_ns = 1;
    for (unsigned i = 0; i < ARRAY_LENGTH(clients); i++) {
        clients[i] = (struct random_client){.rig = rig, .seed = i};
        assert_int_equal(pthread_create(&clients[i].thread, NULL, send_random_commands, &clients[i]), 0);
    }
    for (unsigned i = 0; i < ARRAY_LENGTH(clients); i++)
        pthread_join(clients[i].thread, NULL);
    for (unsigned i = 0; i < ARRAY_LENGTH(clients); i++)
        assert_int_equal(clients[i].wrong_replies, 0);
    assert_int_equal(profiler_flush(rig->profiler, -1, NULL), 0);
    assert_true(rig_batch_count(rig) > 200);
    for (size_t i = 1; i < rig_batch_count(rig); i++) {
        assert_int_equal(rig_batch(rig, i).seq, i);
        assert_true(rig_batch(rig, i).start_ns >= rig_batch(rig, i - 1).end_ns);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        rig_test(commands_are_read_as_people_type_them),
        rig_test(a_bad_command_gets_an_error_and_changes_nothing),
        rig_test(clients_that_stall_or_vanish_hold_nobody_up),
        rig_test(forgotten_connections_cannot_lock_out_a_new_one),
        rig_test(only_a_stale_socket_is_replaced),
        rig_test(fifos_answer_as_perf_does),
        rig_test(random_commands_from_several_clients_never_overlap_windows),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
