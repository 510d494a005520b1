#include "cli/launch.h"

#include <inttypes.h>
#include <limits.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/file.h"
#include "base/text.h"
#include "cli/erlang_map.h"

#define EXIT_NOT_RUN 127

/* 0, or why the file cannot be run. */
static int check_file(const char *path)
{
    struct stat status;
    if (stat(path, &status))
        return errno;
    if (S_ISDIR(status.st_mode))
        return EISDIR;
    return access(path, X_OK) ? errno : 0;
}

/* The exec has the last word. This spares a mistyped name the wait for the engine, and an empty output folder. */
static int check_command(const char *name, struct error *error)
{
    const char *folders = getenv("PATH");
    if (strchr(name, '/')) {
        int code = check_file(name);
        return code ? error_set_errno(error, code, "cannot run %s", name) : 0;
    }
    if (!folders)
        return 0;
    bool is_denied = false;
    for (bool has_more = true; has_more;) {
        char path[PATH_MAX];
        int length = (int)strcspn(folders, ":");
        snprintf(path, sizeof(path), "%.*s%s%s", length, folders, length ? "/" : "", name);
        int code = check_file(path);
        if (code == 0)
            return 0;
        is_denied |= code == EACCES && access(path, F_OK) == 0;
        has_more = folders[length];
        folders += length + has_more;
    }
    return is_denied ? error_set_errno(error, EACCES, "cannot run %s", name)
                     : error_set(error, "cannot run %s: command not found", name);
}

static int preload(const char *shim_path, uint64_t alloc_interval_bytes)
{
    const char *others = getenv("LD_PRELOAD");
    bool has_others = others && *others;
    char interval[24];
    char *list;
    snprintf(interval, sizeof(interval), "%" PRIu64, alloc_interval_bytes);
    if (asprintf(&list, "%s%s%s", shim_path, has_others ? ":" : "", has_others ? others : "") < 0)
        return -1;
    int status = setenv("LD_PRELOAD", list, 1) || setenv("QUARTET_ALLOC_INTERVAL", interval, 1);
    free(list);
    return status;
}

static void withhold_upload_secrets(void)
{
    for (char **entry = environ; *entry;) {
        char name[128];
        snprintf(name, sizeof(name), "%.*s", (int)strcspn(*entry, "="), *entry);
        /* Removing one moves the others up. */
        if (!text_starts_with(name, "QUARTET_UPLOAD") || !getenv(name) || unsetenv(name) < 0)
            entry++;
    }
}

static _Noreturn void run_when_released(int gate_fd, char **arguments, const char *shim_path,
                                        uint64_t alloc_interval_bytes)
{
    char go;
    bool is_prepared = !shim_path || preload(shim_path, alloc_interval_bytes) == 0;
    withhold_upload_secrets();
    if (TEMP_FAILURE_RETRY(read(gate_fd, &go, 1)) == 1) {
        if (is_prepared)
            execvp(arguments[0], arguments);
        int code = is_prepared ? errno : ENOMEM;
        send(gate_fd, &code, sizeof(code), MSG_NOSIGNAL);
        /* An exit now would end the recording, and its window would be delivered. */
        TEMP_FAILURE_RETRY(recv(gate_fd, &go, 1, 0));
    }
    _exit(EXIT_NOT_RUN);
}

int launch_hold(struct launch *launch, char **arguments, const char *shim_path, uint64_t alloc_interval_bytes,
                struct error *error)
{
    int gate[2];
    *launch = (struct launch){.gate_fd = -1, .name = arguments[0]};
    if (check_command(arguments[0], error))
        return -1;
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, gate))
        return error_set_errno(error, errno, "cannot run %s", launch->name);

    launch->writes_erlang_map = erlang_map_is_wanted(arguments);
    /* Were SIGCHLD ignored, the kernel would throw the command's status away. */
    sighandler_t given = signal(SIGCHLD, SIG_DFL);
    pid_t pid = fork();
    if (pid == 0) {
        signal(SIGCHLD, given);
        close(gate[0]);
        if (launch->writes_erlang_map)
            erlang_map_ask();
        run_when_released(gate[1], arguments, shim_path, alloc_interval_bytes);
    }
    file_close(&gate[1]);
    if (pid < 0) {
        file_close(&gate[0]);
        return error_set_errno(error, errno, "cannot run %s", launch->name);
    }
    launch->pid = pid;
    launch->gate_fd = gate[0];
    return 0;
}

/* While Quartet held these open, the far end of a pipeline would not see the command close them. */
static void let_go_of_streams(void)
{
    int fd = open("/dev/null", O_RDWR | O_CLOEXEC);
    if (fd < 0)
        return;
    dup2(fd, STDIN_FILENO);
    dup2(fd, STDOUT_FILENO);
    close(fd);
}

int launch_release(struct launch *launch, struct error *error)
{
    int code = 0;
    /* A command that a signal has killed meanwhile gives neither; its status tells the story. */
    bool has_failed = send(launch->gate_fd, "", 1, MSG_NOSIGNAL) == 1 &&
                      TEMP_FAILURE_RETRY(recv(launch->gate_fd, &code, sizeof(code), MSG_WAITALL)) == sizeof(code);
    let_go_of_streams();
    if (has_failed)
        return error_set_errno(error, code, "cannot run %s", launch->name);
    file_close(&launch->gate_fd);
    return 0;
}

void launch_cancel(struct launch *launch)
{
    if (launch->pid)
        file_close(&launch->gate_fd);
}

void launch_tidy(const struct launch *launch)
{
    if (launch->writes_erlang_map)
        erlang_map_remove(launch->pid);
}

int launch_pass_on(int wait_status)
{
    if (!WIFSIGNALED(wait_status))
        return WEXITSTATUS(wait_status);
    int number = WTERMSIG(wait_status);
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, number);
    /* A core of Quartet's would replace the command's. */
    prctl(PR_SET_DUMPABLE, 0);
    signal(number, SIG_DFL);
    pthread_sigmask(SIG_UNBLOCK, &set, NULL);
    raise(number);
    /* The first process of a PID namespace cannot kill itself. */
    return 128 + number;
}
