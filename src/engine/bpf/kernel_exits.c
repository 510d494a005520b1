#include "engine/bpf/kernel_exits.h"

#include <bpf/bpf.h>

/* More than one bucket of the map ever holds, which a batch cannot split. */
#define BATCH_THREADS 64

struct kernel_exits {
    const struct loaded_object *loaded;
    struct exit_log *log;
    pthread_mutex_t mutex;
    uint64_t fetched_count;
    uint64_t serials[BATCH_THREADS];
    struct thread_exit threads[BATCH_THREADS];
};

struct kernel_exits *kernel_exits_new(const struct loaded_object *loaded, struct exit_log *log)
{
    struct kernel_exits *exits = calloc(1, sizeof(*exits));
    if (!exits)
        return NULL;
    exits->loaded = loaded;
    exits->log = log;
    exits->mutex = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    return exits;
}

void kernel_exits_free(struct kernel_exits *exits)
{
    if (!exits)
        return;
    pthread_mutex_destroy(&exits->mutex);
    free(exits);
}

void kernel_exits_fetch(struct kernel_exits *exits)
{
    pthread_mutex_lock(&exits->mutex);
    uint64_t exit_count = __atomic_load_n(&exits->loaded->shared->exit_count, __ATOMIC_ACQUIRE);
    uint32_t bucket = 0;
    for (int status = 0; status == 0 && exits->fetched_count != exit_count;) {
        uint32_t count = BATCH_THREADS;
        status = bpf_map_lookup_and_delete_batch(MAP_FD(exits->loaded, exits), &bucket, &bucket, exits->serials,
                                                 exits->threads, &count, NULL);
        for (uint32_t i = 0; (status == 0 || status == -ENOENT) && i < count; i++)
            exit_log_add(exits->log, &exits->threads[i]);
        /* That is the end of the map. After any other error the next call tries again. */
        if (status == -ENOENT)
            exits->fetched_count = exit_count;
    }
    pthread_mutex_unlock(&exits->mutex);
}
