#include "serve/control.h"

#include <sys/socket.h>
#include <unistd.h>

#include "base/file.h"
#include "base/thread.h"
#include "serve/control_client.h"
#include "serve/control_pipes.h"
#include "serve/unix_socket.h"

#define MAX_CLIENTS 128
#define MAX_DEFAULT_SOCKETS 32
#define ACCEPT_RETRY_NS (100 * NS_PER_MS)

struct control {
    struct profiler *profiler;
    struct log *log;
    struct clock *clock;
    struct control_spec spec;
    bool is_default;
    struct unix_listener listener;
    uint64_t accept_after_ns;
    struct control_client *clients[MAX_CLIENTS];
    size_t client_count;
    int quit_fd;
    pthread_t thread;
    bool has_thread;
};

static void drop_client(struct control *control, size_t index, const char *reason)
{
    control_client_free(control->clients[index], reason);
    control->clients[index] = control->clients[--control->client_count];
}

/* So that forgotten connections can never lock an operator out. */
static void drop_idlest_client(struct control *control)
{
    size_t idlest = 0;
    for (size_t i = 1; i < control->client_count; i++)
        if (control_client_last_active_ns(control->clients[i]) <
            control_client_last_active_ns(control->clients[idlest]))
            idlest = i;
    drop_client(control, idlest, "too many clients, and this one was idle longest");
}

static void accept_client(struct control *control)
{
    uint64_t now_ns = control->clock->now_ns(control->clock);
    int fd = accept4(control->listener.fd, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);
    if (fd < 0) {
        if (errno != EAGAIN && errno != ECONNABORTED) {
            log_warning(control->log, "cannot accept a control connection: %m");
            control->accept_after_ns = now_ns + ACCEPT_RETRY_NS;
        }
        return;
    }
    struct control_client *client = control_client_of_socket(fd, control->profiler, control->log, now_ns);
    if (!client)
        return;
    if (control->client_count == MAX_CLIENTS)
        drop_idlest_client(control);
    control->clients[control->client_count++] = client;
}

static void *serve(void *argument)
{
    struct control *control = argument;
    for (;;) {
        bool may_accept = control->clock->now_ns(control->clock) >= control->accept_after_ns;
        uint64_t deadline_ns = may_accept ? CLOCK_NEVER : control->accept_after_ns;
        struct pollfd fds[2 + MAX_CLIENTS] = {{.fd = control->quit_fd, .events = POLLIN},
                                              {.fd = may_accept ? control->listener.fd : -1, .events = POLLIN}};
        for (size_t i = 0; i < control->client_count; i++) {
            uint64_t client_deadline_ns;
            fds[2 + i] = control_client_interest(control->clients[i], &client_deadline_ns);
            deadline_ns = MIN(deadline_ns, client_deadline_ns);
        }
        uint64_t wait_start_ns = control->clock->now_ns(control->clock);
        int ready = control->clock->wait(control->clock, fds, 2 + control->client_count, deadline_ns);
        if (fds[0].revents)
            return NULL;
        uint64_t looked_ns = ready ? wait_start_ns : MAX(wait_start_ns, deadline_ns);
        for (size_t i = control->client_count; i-- > 0;)
            if (!control_client_step(control->clients[i], fds[2 + i].revents, looked_ns, control->clock))
                drop_client(control, i, NULL);
        if (fds[1].revents)
            accept_client(control);
    }
}

static int open_channel(struct control *control, const char *spec, struct error *error)
{
    if (control_spec_parse(spec, &control->spec, error))
        return -1;
    if (control->spec.transport == CONTROL_SOCKET)
        return unix_check_path(control->spec.path, error);
    int fd;
    int ack_fd;
    if (control_pipes_open(&control->spec, &fd, &ack_fd, error) ||
        !(control->clients[0] = control_client_of_pipes(fd, ack_fd, control->profiler, control->log, error)))
        return -1;
    control->client_count = 1;
    return 0;
}

struct control *control_new(const char *spec, struct profiler *profiler, struct log *log, struct error *error)
{
    struct control *control = calloc(1, sizeof(*control));
    if (!control) {
        error_no_memory(error);
        return NULL;
    }
    control->profiler = profiler;
    control->log = log;
    control->clock = profiler_clock(profiler);
    control->is_default = !spec;
    control->listener.fd = -1;
    control->quit_fd = -1;
    if ((!spec || open_channel(control, spec, error) == 0) && (control->quit_fd = wakeup_new(error)) >= 0)
        return control;
    control_free(control);
    return NULL;
}

static int listen_by_default(struct control *control, struct error *error)
{
    char folder[PATH_MAX];
    struct stat status;
    control_spec_default_folder(folder, sizeof(folder));
    if ((mkdir(folder, 0700) && errno != EEXIST) || lstat(folder, &status))
        return error_set_errno(error, errno, "cannot create %s", folder);
    if (!S_ISDIR(status.st_mode) || status.st_uid != geteuid())
        return error_set(error, "%s is not a folder of this user's", folder);

    for (unsigned number = 1; number <= MAX_DEFAULT_SOCKETS; number++) {
        control_spec_default(&control->spec, number);
        if (unix_listen(&control->listener, control->spec.path, error) == 0) {
            log_info(control->log, "taking commands at unix:%s", control->spec.path);
            return 0;
        }
        if (error->code != EADDRINUSE)
            break;
    }
    return -1;
}

int control_start(struct control *control, struct error *error)
{
    struct error cause;
    if (control->is_default && listen_by_default(control, &cause)) {
        log_warning(control->log, "going on without a control socket: %s; --control can name another", cause.text);
        return 0;
    }
    if (!control->is_default && control->spec.transport == CONTROL_SOCKET &&
        unix_listen(&control->listener, control->spec.path, error))
        return -1;
    control->has_thread = thread_start(&control->thread, "quartet-control", serve, control, error) == 0;
    return control->has_thread ? 0 : -1;
}

void control_free(struct control *control)
{
    if (!control)
        return;
    if (control->has_thread) {
        wakeup_signal(control->quit_fd);
        pthread_join(control->thread, NULL);
    }
    unix_listener_close(&control->listener);
    while (control->client_count)
        drop_client(control, 0, NULL);
    file_close(&control->quit_fd);
    free(control);
}
