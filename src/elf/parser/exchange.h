/* The parent's side of wire.h: one request and its reply, under a deadline. It believes nothing that the child says. */
#pragma once

#include "base/error.h"
#include "elf/parser/wire.h"

enum exchange_outcome {
    EXCHANGE_DONE,
    EXCHANGE_ENDED, /* the child is gone, and did not say that this request was why */
    EXCHANGE_CRASHED,
    EXCHANGE_LATE,
    EXCHANGE_UNREAD, /* the child hung before it took the request */
    EXCHANGE_STUCK,  /* it was stopped, or fell asleep, with the request in hand */
    EXCHANGE_NONSENSE,
    EXCHANGE_BROKEN /* the parent is short of something, and the lane is out of step */
};

struct exchange {
    int fd;
    uint64_t time_left_ns;
    pid_t pid; /* the child's, and its thread for this lane */
    pid_t tid;
    uint64_t unread_ns;
    uint64_t idle_ns;
    bool was_observed;
    uint64_t first_cpu_ns; /* the thread's, when it was first observed */
    uint64_t last_cpu_ns;
    bool has_answered;
    const struct parser_request *request;
    const struct parser_call *call;
    const uint64_t *freed_ids;
    size_t freed_count;
    /* With EXCHANGE_DONE. The caller frees the reply in any case. */
    int code;
    struct parser_buffer reply;
    /* With any outcome: a file was rewritten, or is now read through another copy, so the child's reads are in doubt.
     */
    bool is_stale;
};

enum exchange_outcome exchange_run(struct exchange *exchange);

/* Waits for a new child to say that it is confined. */
int exchange_greeting(int fd, struct wire_greeting *greeting, struct error *error);
