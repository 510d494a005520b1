#include "base/stall_guard.h"

#include <errno.h>
#include <stdlib.h>
#include <time.h>

#include "base/macros.h"
#include "base/spare_threads.h"

/* In slices, so that being stopped for a while, or a step of the clock, uses up only one. */
#define SLICE_NS (250 * NS_PER_MS)
#define USUAL_PATIENCE_NS (2 * NS_PER_S)
#define MAX_OVERDUE 64
#define NO_SLOT (-1)

enum {
    CALL_RUNNING,
    CALL_DONE,
    CALL_ABANDONED
};

/* Each is a server plus one, or 0. No lock, which a host's fork could leave held. */
static _Atomic uint64_t overdue[MAX_OVERDUE];

static bool is_refused(uint64_t server)
{
    bool has_room = false;
    for (int i = 0; i < MAX_OVERDUE; i++) {
        uint64_t entry = overdue[i];
        if (entry == server + 1)
            return true;
        has_room |= !entry;
    }
    return !has_room;
}

static int take_slot(uint64_t server)
{
    for (int i = 0; i < MAX_OVERDUE; i++)
        if (atomic_compare_exchange_strong(&overdue[i], &(uint64_t){0}, server + 1))
            return i;
    return NO_SLOT;
}

static void free_slot(const struct guarded_call *call)
{
    if (call->slot != NO_SLOT)
        overdue[call->slot] = 0;
}

static void dispose(struct guarded_call *call)
{
    if (call->discard)
        call->discard(call);
    free_slot(call);
    free(call);
}

static sem_t *run(void *argument)
{
    struct guarded_call *call = argument;
    call->run(call);
    if (atomic_exchange(&call->state, CALL_DONE) != CALL_ABANDONED)
        return &call->done;
    dispose(call);
    return NULL;
}

static bool is_done_in_time(struct guarded_call *call, uint64_t patience_ns)
{
    for (uint64_t waited_ns = 0; waited_ns < patience_ns; waited_ns += SLICE_NS) {
        struct timespec now;
        clock_gettime(CLOCK_REALTIME, &now);
        uint64_t end_ns = (uint64_t)now.tv_nsec + SLICE_NS;
        struct timespec end = {now.tv_sec + (time_t)(end_ns / NS_PER_S), (long)(end_ns % NS_PER_S)};
        int status;
        while ((status = sem_timedwait(&call->done, &end)) && errno == EINTR)
            ;
        if (status == 0)
            return true;
    }
    return false;
}

bool stall_guard_run(struct guarded_call *call)
{
    bool refused = is_refused(call->server);
    call->slot = NO_SLOT;
    atomic_init(&call->state, CALL_RUNNING);
    sem_init(&call->done, 0, 0);
    if ((refused && !call->must_run) || spare_threads_run("quartet-file", run, call)) {
        dispose(call);
        errno = refused ? ETIMEDOUT : EAGAIN;
        return false;
    }
    if (!refused) {
        if (is_done_in_time(call, call->patience_ns ? call->patience_ns : USUAL_PATIENCE_NS))
            return true;
        call->slot = take_slot(call->server);
    }
    if (atomic_exchange(&call->state, CALL_ABANDONED) == CALL_DONE) {
        free_slot(call);
        while (sem_wait(&call->done) && errno == EINTR)
            ;
        return true;
    }
    errno = ETIMEDOUT;
    return false;
}
