/* One conversation on the control channel: a socket's connection, or a pair of pipes. It never blocks on its client.
 * Only the control thread calls it. */
#pragma once

#include "profiler/profiler.h"

/* A socket's client is dropped when it leaves a line unfinished, or a reply unread, for this long. */
#define CONTROL_STALL_NS (5 * NS_PER_S)

struct control_client;

/* Takes the descriptor. NULL if the peer is not allowed in, which it has then been told, or when out of memory. */
struct control_client *control_client_of_socket(int fd, struct profiler *profiler, struct log *log, uint64_t now_ns);
/* Takes the descriptors; `ack_fd` may be -1. */
struct control_client *control_client_of_pipes(int fd, int ack_fd, struct profiler *profiler, struct log *log,
                                               struct error *error);
/* Accepts NULL. A socket's client is told the reason, unless that is NULL. */
void control_client_free(struct control_client *client, const char *reason);

/* What to wait for, and until when, before the next step. */
struct pollfd control_client_interest(const struct control_client *client, uint64_t *deadline_ns);

/* Runs at most one command, so that clients take turns. False when the conversation is over. `is_ready` held at
 * `looked_ns`, which is what counts for a stall: another client's command may have taken long since. */
bool control_client_step(struct control_client *client, bool is_ready, uint64_t looked_ns, struct clock *clock);

uint64_t control_client_last_active_ns(const struct control_client *client);
