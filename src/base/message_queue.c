#include "base/message_queue.h"

#include <stdlib.h>
#include <string.h>
#include <sys/queue.h>
#include <time.h>

#include "base/macros.h"
#include "base/thread.h"

#define MAX_BYTES (128 * KIB)
#define BEHIND_BYTES KIB
#define FLUSH_S 2

struct message {
    STAILQ_ENTRY(message) link;
    uint64_t dropped_before;
    size_t bytes;
    int kind;
    char text[];
};

struct message_queue {
    struct message_writer writer;
    pthread_t thread;

    pthread_mutex_t mutex; /* guards all below, and is never held during a write */
    pthread_cond_t changed;
    STAILQ_HEAD(, message) messages;
    size_t bytes;
    uint64_t dropped; /* since the last in `messages` */
    bool has_thread;
    bool is_writing;
    bool is_quitting;
};

struct message_queue *message_queue_new(struct message_writer writer)
{
    struct message_queue *queue = malloc(sizeof(*queue));
    if (!queue)
        return NULL;
    *queue = (struct message_queue){.writer = writer, .mutex = PTHREAD_MUTEX_INITIALIZER};
    STAILQ_INIT(&queue->messages);
    pthread_condattr_t attributes;
    pthread_condattr_init(&attributes);
    pthread_condattr_setclock(&attributes, CLOCK_MONOTONIC);
    pthread_cond_init(&queue->changed, &attributes);
    pthread_condattr_destroy(&attributes);
    return queue;
}

static bool has_work(const struct message_queue *queue)
{
    return queue->bytes || queue->dropped;
}

static struct message *take_oldest(struct message_queue *queue)
{
    struct message *message = STAILQ_FIRST(&queue->messages);
    if (message) {
        STAILQ_REMOVE_HEAD(&queue->messages, link);
        queue->bytes -= message->bytes;
    }
    return message;
}

static void write_oldest(struct message_queue *queue)
{
    struct message *message = take_oldest(queue);
    uint64_t dropped = message ? message->dropped_before : queue->dropped;
    if (!message)
        queue->dropped = 0;
    queue->is_writing = true;
    pthread_mutex_unlock(&queue->mutex);
    if (dropped)
        queue->writer.dropped(queue->writer.context, dropped);
    if (message)
        queue->writer.write(queue->writer.context, message->kind, message->text);
    free(message);
    pthread_mutex_lock(&queue->mutex);
    queue->is_writing = false;
    pthread_cond_broadcast(&queue->changed);
}

static void *run(void *argument)
{
    struct message_queue *queue = argument;
    pthread_mutex_lock(&queue->mutex);
    while (!queue->is_quitting) {
        if (has_work(queue))
            write_oldest(queue);
        else
            pthread_cond_wait(&queue->changed, &queue->mutex);
    }
    pthread_mutex_unlock(&queue->mutex);
    return NULL;
}

int message_queue_start(struct message_queue *queue, struct error *error)
{
    pthread_mutex_lock(&queue->mutex);
    int status = queue->has_thread ? 0 : thread_start(&queue->thread, "quartet-log", run, queue, error);
    queue->has_thread = status == 0;
    pthread_mutex_unlock(&queue->mutex);
    return status;
}

void message_queue_free(struct message_queue *queue)
{
    if (!queue)
        return;
    pthread_mutex_lock(&queue->mutex);
    queue->is_quitting = true;
    pthread_cond_broadcast(&queue->changed);
    pthread_mutex_unlock(&queue->mutex);
    if (queue->has_thread)
        pthread_join(queue->thread, NULL);
    while (queue->bytes)
        free(take_oldest(queue));
    pthread_cond_destroy(&queue->changed);
    pthread_mutex_destroy(&queue->mutex);
    free(queue);
}

static bool push_below(struct message_queue *queue, size_t max_bytes, int kind, const char *text)
{
    size_t text_bytes = strlen(text) + 1;
    pthread_mutex_lock(&queue->mutex);
    struct message *message = queue->bytes < max_bytes ? malloc(sizeof(*message) + text_bytes) : NULL;
    if (message) {
        *message =
            (struct message){.dropped_before = queue->dropped, .bytes = sizeof(*message) + text_bytes, .kind = kind};
        memcpy(message->text, text, text_bytes);
        STAILQ_INSERT_TAIL(&queue->messages, message, link);
        queue->bytes += message->bytes;
    }
    bool is_queued = message != NULL;
    queue->dropped = is_queued ? 0 : queue->dropped + 1;
    pthread_cond_broadcast(&queue->changed);
    pthread_mutex_unlock(&queue->mutex);
    return is_queued;
}

bool message_queue_push(struct message_queue *queue, int kind, const char *text)
{
    return push_below(queue, MAX_BYTES, kind, text);
}

bool message_queue_force(struct message_queue *queue, int kind, const char *text)
{
    return push_below(queue, SIZE_MAX, kind, text);
}

bool message_queue_is_behind(struct message_queue *queue)
{
    pthread_mutex_lock(&queue->mutex);
    bool is_behind = queue->bytes > BEHIND_BYTES;
    pthread_mutex_unlock(&queue->mutex);
    return is_behind;
}

bool message_queue_flush(struct message_queue *queue)
{
    if (!queue)
        return true;
    struct timespec deadline;
    clock_gettime(CLOCK_MONOTONIC, &deadline);
    deadline.tv_sec += FLUSH_S;
    pthread_mutex_lock(&queue->mutex);
    /* The message that says why no thread could be started must still be written. */
    while (!queue->has_thread && !queue->is_writing && has_work(queue))
        write_oldest(queue);
    while ((has_work(queue) || queue->is_writing) &&
           pthread_cond_timedwait(&queue->changed, &queue->mutex, &deadline) == 0)
        continue;
    bool is_done = !has_work(queue) && !queue->is_writing;
    pthread_mutex_unlock(&queue->mutex);
    return is_done;
}
