#include "elf/parser/exchange.h"

#include <linux/sockios.h>
#include <poll.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"
#include "elf/file/state.h"
#include "elf/parser/serve.h"

/* Being stopped or frozen along with the child, for however long, uses up one slice of a deadline. */
#define SLICE_MS 250
#define MAX_ERRNO 4095
/* A thread that has a request computes or waits for the disk, and sleeps only for a moment, on a lock. */
#define MAX_IDLE_NS (2 * NS_PER_S)
/* A lane is free between requests, so only a wait for a CPU keeps it from taking the next. */
#define MAX_UNREAD_NS PARSER_USUAL_DEADLINE_NS
/* In /proc/PID/stat, after the state. */
#define FIELDS_BEFORE_CPU_TIME 10

/* Until the child has taken the whole request, it has not seen the files. */
static bool is_unread(const struct exchange *exchange)
{
    int queued_bytes;
    return !exchange->has_answered && ioctl(exchange->fd, SIOCOUTQ, &queued_bytes) == 0 && queued_bytes > 0;
}

/* Notes the CPU time of the lane's thread. True if it is stopped or asleep, and has not run since the last call. */
static bool observe_thread(struct exchange *exchange)
{
    char path[64], text[512];
    snprintf(path, sizeof(path), "/proc/%d/task/%d/stat", exchange->pid, exchange->tid);
    char *field = exchange->tid && file_read_text(AT_FDCWD, path, text, sizeof(text)) > 0 ? strrchr(text, ')') : NULL;
    if (!field || strlen(field) < 3)
        return false;
    bool is_asleep = strchr("STt", field[2]);
    field += 3;
    for (int i = 0; i < FIELDS_BEFORE_CPU_TIME; i++)
        (void)!strtoull(field, &field, 10);
    uint64_t user_ticks = strtoull(field, &field, 10);
    uint64_t cpu_ns = (user_ticks + strtoull(field, NULL, 10)) * (NS_PER_S / (uint64_t)sysconf(_SC_CLK_TCK));
    if (!exchange->was_observed)
        exchange->first_cpu_ns = exchange->last_cpu_ns = cpu_ns;
    bool has_run = cpu_ns != exchange->last_cpu_ns;
    exchange->was_observed = true;
    exchange->last_cpu_ns = cpu_ns;
    return is_asleep && !has_run;
}

static bool is_out_of_time(const struct exchange *exchange)
{
    uint64_t max_cpu_ns = exchange->request ? exchange->request->max_cpu_ns : 0;
    return !exchange->time_left_ns || (max_cpu_ns && exchange->last_cpu_ns - exchange->first_cpu_ns >= max_cpu_ns);
}

static enum exchange_outcome wait_for(struct exchange *exchange, short events)
{
    for (;;) {
        int slice_ms = (int)MIN(SLICE_MS, exchange->time_left_ns / NS_PER_MS + 1);
        uint64_t start_ns = clock_monotonic_ns();
        int ready = poll(&(struct pollfd){.fd = exchange->fd, .events = events}, 1, slice_ms);
        uint64_t spent_ns = MIN(clock_monotonic_ns() - start_ns, SLICE_MS * NS_PER_MS);
        bool is_idle = ready <= 0 && observe_thread(exchange), is_waiting = ready <= 0 && is_unread(exchange);
        exchange->idle_ns += is_idle ? spent_ns : 0;
        exchange->unread_ns += is_waiting ? spent_ns : 0;
        if (exchange->idle_ns >= MAX_IDLE_NS || exchange->unread_ns >= MAX_UNREAD_NS)
            return is_waiting ? EXCHANGE_UNREAD : EXCHANGE_STUCK;
        if (is_idle || is_waiting)
            continue;
        bool was_out_of_time = is_out_of_time(exchange);
        exchange->time_left_ns -= MIN(spent_ns, exchange->time_left_ns);
        if (was_out_of_time)
            return EXCHANGE_LATE;
        if (ready > 0)
            return EXCHANGE_DONE;
    }
}

static enum exchange_outcome after_failure(struct exchange *exchange, short events)
{
    if (errno == EAGAIN || errno == EINTR)
        return wait_for(exchange, events);
    return errno == EPIPE || errno == ECONNRESET ? EXCHANGE_ENDED : EXCHANGE_BROKEN;
}

static enum exchange_outcome send_all(struct exchange *exchange, const void *bytes, size_t count)
{
    enum exchange_outcome outcome = EXCHANGE_DONE;
    for (size_t done = 0; !outcome && done < count;) {
        ssize_t sent = send(exchange->fd, (const char *)bytes + done, count - done, MSG_NOSIGNAL | MSG_DONTWAIT);
        if (sent < 0)
            outcome = after_failure(exchange, POLLOUT);
        else
            done += (size_t)sent;
    }
    return outcome;
}

/* With no room for descriptors, the kernel drops any that are sent. */
static enum exchange_outcome receive_all(struct exchange *exchange, void *bytes, size_t count)
{
    enum exchange_outcome outcome = EXCHANGE_DONE;
    for (size_t done = 0; !outcome && done < count;) {
        ssize_t got = recv(exchange->fd, (char *)bytes + done, count - done, MSG_DONTWAIT);
        if (got <= 0)
            outcome = got ? after_failure(exchange, POLLIN) : EXCHANGE_ENDED;
        else
            done += (size_t)got;
    }
    return outcome;
}

static enum exchange_outcome receive_header(struct exchange *exchange, struct wire_reply *reply)
{
    return wait_for(exchange, POLLIN) ?: receive_all(exchange, reply, sizeof(*reply));
}

static enum exchange_outcome send_request(struct exchange *exchange, unsigned swaps[PARSER_MAX_FILES])
{
    const struct parser_call *call = exchange->call;
    struct wire_request request = {.number = parser_request_number(exchange->request),
                                   .state_id = call->state ? call->state->id : 0,
                                   .freed_count = exchange->freed_count,
                                   .input_bytes = call->input_bytes};
    int fds[PARSER_MAX_FILES];
    size_t fd_count = 0;
    for (size_t i = 0; i < PARSER_MAX_FILES; i++) {
        if (!call->files[i])
            continue;
        fds[fd_count] = elf_file_begin_loan(call->files[i], &swaps[i]);
        request.file_kinds[i] = fds[fd_count] >= 0 ? WIRE_DESCRIPTOR : WIRE_READ_BY_PARENT;
        request.file_sizes[i] = elf_file_size(call->files[i]);
        fd_count += fds[fd_count] >= 0;
    }
    struct iovec parts[] = {{&request, sizeof(request)},
                            {(void *)exchange->freed_ids, exchange->freed_count * sizeof(uint64_t)},
                            {(void *)call->input, call->input_bytes}};
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(fds))] = {0};
    struct msghdr message = {.msg_iov = parts, .msg_iovlen = ARRAY_LENGTH(parts)};
    if (fd_count) {
        message.msg_control = control;
        message.msg_controllen = CMSG_SPACE(fd_count * sizeof(int));
        struct cmsghdr *header = CMSG_FIRSTHDR(&message);
        *header = (struct cmsghdr){
            .cmsg_len = CMSG_LEN(fd_count * sizeof(int)), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
        memcpy(CMSG_DATA(header), fds, fd_count * sizeof(int));
    }
    /* The lane is empty between requests, so it takes at least the start. */
    ssize_t sent = sendmsg(exchange->fd, &message, MSG_NOSIGNAL | MSG_DONTWAIT);
    enum exchange_outcome outcome = sent >= 0 ? EXCHANGE_DONE : errno == EPIPE ? EXCHANGE_ENDED : EXCHANGE_BROKEN;
    for (size_t i = 0; i < PARSER_MAX_FILES; i++)
        if (call->files[i])
            elf_file_end_loan(call->files[i]);
    for (size_t i = 0; !outcome && i < ARRAY_LENGTH(parts); i++) {
        size_t done = MIN((size_t)sent, parts[i].iov_len);
        sent -= (ssize_t)done;
        if (done < parts[i].iov_len)
            outcome = send_all(exchange, (char *)parts[i].iov_base + done, parts[i].iov_len - done);
    }
    return outcome;
}

static enum exchange_outcome read_for_child(struct exchange *exchange, const struct wire_reply *ask)
{
    const struct elf_file *file = ask->files < PARSER_MAX_FILES ? exchange->call->files[ask->files] : NULL;
    if (!file || ask->bytes > WIRE_MAX_READ_BYTES)
        return EXCHANGE_NONSENSE;
    int32_t *answer = malloc(sizeof(*answer) + ask->bytes);
    if (!answer)
        return EXCHANGE_BROKEN;
    /* A slow file server must not hold the lane beyond the deadline either. */
    uint64_t start_ns = clock_monotonic_ns();
    *answer = elf_file_read(file, ask->offset, answer + 1, ask->bytes) ? errno : 0;
    uint64_t taken_ns = clock_monotonic_ns() - start_ns;
    exchange->time_left_ns -= MIN(taken_ns, exchange->time_left_ns);
    enum exchange_outcome outcome = send_all(exchange, answer, sizeof(*answer) + (*answer ? 0 : ask->bytes));
    free(answer);
    return outcome;
}

static enum exchange_outcome receive_reply(struct exchange *exchange)
{
    struct wire_reply reply;
    enum exchange_outcome outcome = receive_header(exchange, &reply);
    exchange->has_answered = true;
    while (!outcome && reply.kind == WIRE_READ)
        outcome = read_for_child(exchange, &reply) ?: receive_header(exchange, &reply);
    if (outcome)
        return outcome;
    if (reply.kind == WIRE_CRASHED)
        return EXCHANGE_CRASHED;
    if (reply.kind != WIRE_DONE || reply.code < 0 || reply.code > MAX_ERRNO || reply.code == PARSER_GAVE_UP ||
        reply.bytes > (reply.code ? 0 : exchange->request->max_reply_bytes))
        return EXCHANGE_NONSENSE;
    if (!array_reserve(&exchange->reply.bytes, reply.bytes))
        return EXCHANGE_BROKEN;
    exchange->code = reply.code;
    exchange->reply.bytes.count = reply.bytes;
    for (size_t i = 0; i < PARSER_MAX_FILES; i++)
        if (exchange->call->files[i] && reply.files >> i & 1)
            ((struct elf_file *)exchange->call->files[i])->failed_reads++;
    return receive_all(exchange, exchange->reply.bytes.items, reply.bytes);
}

enum exchange_outcome exchange_run(struct exchange *exchange)
{
    unsigned swaps[PARSER_MAX_FILES] = {0};
    enum exchange_outcome outcome = send_request(exchange, swaps) ?: receive_reply(exchange);
    for (size_t i = 0; i < PARSER_MAX_FILES; i++) {
        const struct elf_file *file = exchange->call->files[i];
        exchange->is_stale |= file && (elf_file_changed(file) || file->swaps != swaps[i]);
    }
    return outcome;
}

int exchange_greeting(int fd, struct wire_greeting *greeting, struct error *error)
{
    struct exchange exchange = {.fd = fd, .time_left_ns = 3 * PARSER_USUAL_DEADLINE_NS};
    struct wire_reply reply;
    char reason[256] = "";
    enum exchange_outcome outcome = receive_header(&exchange, &reply);
    if (!outcome && !reply.code)
        outcome = receive_all(&exchange, greeting, sizeof(*greeting));
    if (outcome || reply.kind != WIRE_READY)
        return error_set(error, outcome == EXCHANGE_LATE ? "it does not answer" : "it ended at once");
    if (!reply.code)
        return 0;
    receive_all(&exchange, reason, MIN(reply.bytes, sizeof(reason) - 1));
    return error_set(error, "%s", reason);
}
