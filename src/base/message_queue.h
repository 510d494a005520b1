/* Hands texts, in order, to a writer that may block for ever, so that whoever has something to say never waits. What
 * does not fit is dropped, and the writer hears how much in its place. Thread-safe. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/error.h"

/* Called on the queue's thread. */
struct message_writer {
    void (*write)(void *context, int kind, const char *text);
    void (*dropped)(void *context, uint64_t count);
    void *context;
};

struct message_queue;

/* Texts only gather until message_queue_start. */
struct message_queue *message_queue_new(struct message_writer writer);
int message_queue_start(struct message_queue *queue, struct error *error); /* does nothing a second time */
/* Drops what is left, and waits for a write that is under way. Accepts NULL. */
void message_queue_free(struct message_queue *queue);

/* Copies the text. False if it was dropped. `kind` is for the writer. */
bool message_queue_push(struct message_queue *queue, int kind, const char *text);
/* The same past the limit, for the few texts that must not be dropped. */
bool message_queue_force(struct message_queue *queue, int kind, const char *text);
/* Whether a text that is soon out of date had better be left out. */
bool message_queue_is_behind(struct message_queue *queue);

/* Waits a few seconds at most for all to be written, and says whether it was. Accepts NULL. */
bool message_queue_flush(struct message_queue *queue);
