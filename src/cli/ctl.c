#include <jansson.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "cli/commands.h"
#include "cli/console.h"
#include "options/control_spec.h"
#include "serve/line_reader.h"
#include "serve/unix_socket.h"

#define ANSWER_TIMEOUT_S 60
#define MAX_ANSWER_BYTES (64 * KIB)

/* The profiler may run in another folder, so a snapshot's is made absolute. */
static int compose_line(char **words, char *line, size_t line_bytes, struct error *error)
{
    char folder[PATH_MAX];
    bool needs_folder = words[1] && strcasecmp(words[0], "snapshot") == 0 && words[1][0] != '/';
    if (needs_folder && !getcwd(folder, sizeof(folder)))
        return error_set_errno(error, errno, "cannot find the working folder");
    size_t length = 0;
    for (size_t i = 0; words[i]; i++) {
        if (!words[i][strspn(words[i], " \t")] || strpbrk(words[i], "\r\n"))
            return error_set(error, "a command and its arguments cannot be blank, or hold a line break");
        bool gets_folder = needs_folder && i == 1;
        length += (size_t)snprintf(line + length, line_bytes - length, "%s%s%s%c", gets_folder ? folder : "",
                                   gets_folder ? "/" : "", words[i], words[i + 1] ? ' ' : '\n');
        if (length >= line_bytes)
            return error_set(error, "the command is too long");
    }
    return 0;
}

/* Reads up to and with the byte `last`. */
static int read_answer(int fd, char last, char *answer, size_t answer_bytes, struct error *error)
{
    size_t length = 0;
    while (!length || answer[length - 1] != last) {
        if (TEMP_FAILURE_RETRY(poll(&(struct pollfd){.fd = fd, .events = POLLIN}, 1, ANSWER_TIMEOUT_S * 1000)) != 1)
            return error_set(error, "no answer within %d s", ANSWER_TIMEOUT_S);
        ssize_t got = read(fd, answer + length, answer_bytes - 1 - length);
        if (got <= 0)
            return error_set(error, "the channel closed without an answer");
        length += (size_t)got;
    }
    answer[length] = '\0';
    return 0;
}

static int show_answer(const char *answer, struct error *error)
{
    json_t *reply = json_loads(answer, JSON_DISABLE_EOF_CHECK, NULL);
    if (!json_is_boolean(json_object_get(reply, "ok"))) {
        json_decref(reply);
        return error_set(error, "the answer is not Quartet's");
    }
    json_dumpf(reply, stdout, isatty(STDOUT_FILENO) ? JSON_INDENT(2) | JSON_ENSURE_ASCII : 0);
    putchar('\n');
    const char *failure = json_string_value(json_object_get(reply, "error"));
    int status = json_is_true(json_object_get(reply, "ok")) ? 0 : error_set(error, "%s", failure ? failure : "failed");
    json_decref(reply);
    return status;
}

static int ask_socket(const char *path, const char *line, struct error *error)
{
    int fd = unix_connect(path, 0);
    if (fd < 0 && (errno == ENOENT || errno == ECONNREFUSED))
        return error_set(error, "no Quartet listens on %s; --control names another place", path);
    if (fd < 0)
        return error_set_errno(error, errno, "cannot connect to %s", path);
    char answer[MAX_ANSWER_BYTES];
    /* A refusal can arrive before the command has gone out, so a failed write is not the last word. */
    file_write_all(fd, line, strlen(line));
    int status = read_answer(fd, '\n', answer, sizeof(answer), error) || show_answer(answer, error) ? -1 : 0;
    file_close(&fd);
    return status;
}

static int ask_pipes(int fd, int ack_fd, const char *line, struct error *error)
{
    char answer[512];
    /* Acknowledgements that earlier clients left unread would pass for this command's. */
    while (poll(&(struct pollfd){.fd = ack_fd, .events = POLLIN}, 1, 0) == 1 &&
           read(ack_fd, answer, sizeof(answer)) > 0)
        continue;
    if (file_write_all(fd, line, strlen(line)))
        return error_set_errno(error, errno, "cannot send the command");
    return ack_fd < 0 ? 0 : read_answer(ack_fd, '\0', answer, sizeof(answer), error);
}

static int open_fifo(const char *path, int mode, struct error *error)
{
    struct stat status;
    if (stat(path, &status) == 0 && !S_ISFIFO(status.st_mode))
        return error_set(error, "%s is not a FIFO", path);
    int fd = open(path, mode | O_NONBLOCK | O_CLOEXEC);
    if (fd < 0 && errno == ENXIO)
        return error_set(error, "no Quartet reads %s", path);
    return fd >= 0 ? fd : error_set_errno(error, errno, "cannot open %s", path);
}

static int ask(const struct control_spec *spec, const char *line, struct error *error)
{
    if (spec->transport == CONTROL_SOCKET)
        return ask_socket(spec->path, line, error);
    if (spec->transport == CONTROL_DESCRIPTOR)
        return ask_pipes(spec->fd, spec->ack_fd, line, error);
    int ack_fd = -1;
    int fd = open_fifo(spec->path, O_WRONLY, error);
    bool is_open = fd >= 0 && (!*spec->ack_path || (ack_fd = open_fifo(spec->ack_path, O_RDONLY, error)) >= 0);
    int status = is_open ? ask_pipes(fd, ack_fd, line, error) : -1;
    file_close(&fd);
    file_close(&ack_fd);
    return status;
}

int command_ctl(struct options *options, char **operands)
{
    struct control_spec spec;
    struct error error;
    char line[LINE_MAX_BYTES];
    if (!*operands) {
        console_error("ctl needs a command; see quartet ctl --help");
        return EXIT_USAGE;
    }
    control_spec_default(&spec, 1);
    if ((options->control && control_spec_parse(options->control, &spec, &error)) ||
        compose_line(operands, line, sizeof(line), &error)) {
        console_error("%s", error.text);
        return EXIT_USAGE;
    }
    signal(SIGPIPE, SIG_IGN);
    if (ask(&spec, line, &error) == 0)
        return EXIT_SUCCESS;
    fflush(stdout);
    console_error("%s", error.text);
    return EXIT_FAILURE;
}
