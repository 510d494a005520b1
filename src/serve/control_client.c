#include "serve/control_client.h"

#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/file.h"
#include "serve/control_commands.h"
#include "serve/line_reader.h"
#include "serve/status_json.h"

/* perf takes a command from a pipe even when nothing ends it. */
#define UNENDED_COMMAND_NS (50 * NS_PER_MS)

struct control_client {
    struct profiler *profiler;
    struct log *log;
    struct peer peer;
    bool is_socket;
    int fd;
    int ack_fd;
    struct line_reader reader;
    bool may_have_line;
    bool input_has_ended;
    char *reply; /* the one that is being sent, or NULL */
    size_t reply_sent;
    uint64_t last_active_ns;
};

/* Takes `fields`. NULL when out of memory. */
static char *format_reply(json_t *fields, const char *failure)
{
    json_t *reply = json_pack("{s:b}", "ok", !failure);
    if (failure)
        json_object_set_new(reply, "error", status_json_text(failure));
    else
        json_object_update(reply, fields);
    char *text = json_dumps(reply, 0);
    char *line = NULL;
    if (text && asprintf(&line, "%s\n", text) < 0)
        line = NULL;
    free(text);
    json_decref(reply);
    json_decref(fields);
    return line;
}

/* Closing with unread input would reset the connection, and the client could miss its last reply. */
static void hang_up(int fd)
{
    char unread[4096];
    shutdown(fd, SHUT_RDWR);
    while (recv(fd, unread, sizeof(unread), MSG_DONTWAIT) > 0)
        continue;
}

void control_client_free(struct control_client *client, const char *reason)
{
    if (!client)
        return;
    if (client->is_socket) {
        char *line = reason && !client->reply ? format_reply(NULL, reason) : NULL;
        if (line)
            send(client->fd, line, strlen(line), MSG_NOSIGNAL | MSG_DONTWAIT);
        free(line);
        hang_up(client->fd);
    }
    file_close(&client->fd);
    file_close(&client->ack_fd);
    peer_clear(&client->peer);
    free(client->reply);
    free(client);
}

static struct control_client *new_client(int fd, int ack_fd, struct profiler *profiler, struct log *log)
{
    struct control_client *client = calloc(1, sizeof(*client));
    if (!client) {
        file_close(&fd);
        file_close(&ack_fd);
        return NULL;
    }
    client->profiler = profiler;
    client->log = log;
    client->fd = fd;
    client->ack_fd = ack_fd;
    return client;
}

struct control_client *control_client_of_socket(int fd, struct profiler *profiler, struct log *log, uint64_t now_ns)
{
    struct control_client *client = new_client(fd, -1, profiler, log);
    if (!client)
        return NULL;
    client->is_socket = true;
    client->last_active_ns = now_ns;
    if (peer_of_socket(&client->peer, fd) == 0 && peer_is_allowed(&client->peer))
        return client;
    log_warning(log, "refused a control connection from PID %d of user %u", client->peer.pid, client->peer.uid);
    control_client_free(client, "permission denied: only Quartet's own user and root may control it");
    return NULL;
}

struct control_client *control_client_of_pipes(int fd, int ack_fd, struct profiler *profiler, struct log *log,
                                               struct error *error)
{
    struct control_client *client = new_client(fd, ack_fd, profiler, log);
    if (client && peer_of_pipe(&client->peer, fd) == 0)
        return client;
    error_set_errno(error, errno, "cannot set up the control channel");
    control_client_free(client, NULL);
    return NULL;
}

uint64_t control_client_last_active_ns(const struct control_client *client)
{
    return client->last_active_ns;
}

static uint64_t patience_ends_ns(const struct control_client *client)
{
    char line[LINE_MAX_BYTES + 1];
    if (client->reply)
        return client->last_active_ns + CONTROL_STALL_NS;
    if (client->may_have_line || !line_reader_peek(&client->reader, line))
        return CLOCK_NEVER;
    bool is_whole = !client->is_socket && control_is_whole_command(line);
    return client->last_active_ns + (is_whole ? UNENDED_COMMAND_NS : CONTROL_STALL_NS);
}

struct pollfd control_client_interest(const struct control_client *client, uint64_t *deadline_ns)
{
    *deadline_ns = client->may_have_line && !client->reply ? 0 : patience_ends_ns(client);
    return (struct pollfd){.fd = client->fd, .events = client->reply ? POLLOUT : POLLIN};
}

static void send_reply(struct control_client *client)
{
    size_t left = strlen(client->reply + client->reply_sent);
    ssize_t sent = send(client->fd, client->reply + client->reply_sent, left, MSG_NOSIGNAL | MSG_DONTWAIT);
    client->reply_sent += sent > 0 ? (size_t)sent : 0;
    /* A client that does not stay for its replies still gets its commands carried out. */
    if ((size_t)sent == left || (sent < 0 && errno != EAGAIN)) {
        free(client->reply);
        client->reply = NULL;
        client->reply_sent = 0;
    }
}

/* An inherited descriptor shares its flags with the parent, so it cannot be made non-blocking. */
static void acknowledge(struct control_client *client)
{
    static const char ack[] = "ack\n";
    struct pollfd room = {.fd = client->ack_fd, .events = POLLOUT};
    if (client->ack_fd >= 0 && (poll(&room, 1, 0) != 1 || write(client->ack_fd, ack, sizeof(ack)) != sizeof(ack)))
        log_warning(client->log, "control: nobody reads the acknowledgements");
}

/* `line` is NULL for one that was too long. */
static bool answer(struct control_client *client, const char *line)
{
    struct control_call call = {.profiler = client->profiler, .peer = &client->peer, .reply = json_object()};
    log_debug(client->log, "control: %s", line ? line : "(too long)");
    int status = line ? control_execute(&call, line)
                      : error_set(&call.error, "the line is too long: the limit is %d bytes", LINE_MAX_BYTES);
    if (client->is_socket) {
        client->reply = format_reply(call.reply, status ? call.error.text : NULL);
        if (!client->reply)
            return false;
        send_reply(client);
        return true;
    }
    if (status)
        log_error(client->log, "control: the command failed: %s", call.error.text);
    else if (*call.summary)
        log_info(client->log, "%s", call.summary);
    json_decref(call.reply);
    acknowledge(client);
    return true;
}

static void read_more(struct control_client *client)
{
    ssize_t got = line_reader_fill(&client->reader, client->fd);
    client->may_have_line = true;
    if (got == 0 || (got < 0 && errno != EAGAIN && errno != EINTR)) {
        client->input_has_ended = true;
        line_reader_end_line(&client->reader);
    }
}

/* False when that ends the conversation. */
static bool lose_patience(struct control_client *client)
{
    char line[LINE_MAX_BYTES + 1];
    if (!client->is_socket) {
        line_reader_peek(&client->reader, line);
        client->reader.count = 0;
        if (control_is_whole_command(line))
            return answer(client, line);
        /* What is missing could change its meaning. */
        log_error(client->log, "control: timed out waiting for the end of the line %.60s", line);
        acknowledge(client);
        return true;
    }
    log_warning(client->log, "dropped a stalled control client, PID %d", client->peer.pid);
    if (!client->reply && (client->reply = format_reply(NULL, "timed out waiting for the end of the line")))
        send_reply(client);
    return false;
}

bool control_client_step(struct control_client *client, bool is_ready, uint64_t looked_ns, struct clock *clock)
{
    bool goes_on = true;
    if (!is_ready && looked_ns >= patience_ends_ns(client))
        return lose_patience(client);
    if (is_ready && client->reply)
        send_reply(client);
    else if (is_ready && !client->may_have_line)
        read_more(client);
    else if (!client->may_have_line || client->reply)
        return true;

    if (client->may_have_line && !client->reply) {
        char line[LINE_MAX_BYTES + 1];
        enum line_result result = line_reader_take(&client->reader, line);
        client->may_have_line = result != LINE_NONE;
        goes_on = result == LINE_NONE ? !client->input_has_ended : answer(client, result == LINE_TAKEN ? line : NULL);
    }
    client->last_active_ns = clock->now_ns(clock);
    return goes_on;
}
