#include "elf/parser/pids.h"

#include <pthread.h>

#include "base/clock.h"
#include "base/macros.h"

/* More than can be started in the second or so for which reports wait. */
#define MAX_CHILDREN 256

static struct {
    pthread_mutex_t mutex;
    struct {
        pid_t pid;
        uint64_t start_ns;
        uint64_t end_ns;
    } children[MAX_CHILDREN]; /* the oldest give way */
    size_t count;
    uint64_t spawn_ns;
    struct system_clock system;
} pids = {.mutex = PTHREAD_MUTEX_INITIALIZER};

/* Needs the mutex. */
static uint64_t now_ns(void)
{
    if (!pids.system.clock.now_ns)
        system_clock_init(&pids.system);
    return pids.system.clock.now_ns(&pids.system.clock);
}

void parser_pids_begin_spawn(void)
{
    pthread_mutex_lock(&pids.mutex);
    pids.spawn_ns = now_ns();
}

void parser_pids_end_spawn(pid_t pid)
{
    if (pid) {
        size_t index = pids.count++ % MAX_CHILDREN;
        pids.children[index].pid = pid;
        pids.children[index].start_ns = pids.spawn_ns;
        pids.children[index].end_ns = UINT64_MAX;
    }
    pthread_mutex_unlock(&pids.mutex);
}

void parser_pids_note_end(pid_t pid)
{
    pthread_mutex_lock(&pids.mutex);
    for (size_t i = 0; i < MIN(pids.count, MAX_CHILDREN); i++)
        if (pids.children[i].pid == pid)
            pids.children[i].end_ns = MIN(pids.children[i].end_ns, now_ns());
    pthread_mutex_unlock(&pids.mutex);
}

bool parser_pids_has(uint32_t pid, uint64_t time_ns)
{
    bool found = false;
    pthread_mutex_lock(&pids.mutex);
    for (size_t i = 0; !found && i < MIN(pids.count, MAX_CHILDREN); i++)
        found = (uint32_t)pids.children[i].pid == pid && time_ns >= pids.children[i].start_ns &&
                time_ns <= pids.children[i].end_ns;
    pthread_mutex_unlock(&pids.mutex);
    return found;
}
