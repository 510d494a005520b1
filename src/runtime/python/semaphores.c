#include "runtime/python/semaphores.h"

#include <string.h>

#include "runtime/python/objects.h"

/* Each semaphore is a mapping of its own. */
#define PAGE_BYTES 4096
#define FRAME_WORDS 256
#define MAX_READS (3 * FRAME_WORDS)
#define SEARCH_INTERVAL_NS (5 * NS_PER_MS)
/* Another may be mapped at the address later. */
#define TRUSTED_NS NS_PER_S

/* A SemLock, the same in every version. A bound built-in method has its object where this has its last owner. */
struct semlock {
    uint64_t references;
    uint64_t type;
    uint64_t handle;
    uint64_t last_owner;
    int32_t count;
    int32_t max_value;
};

static bool read_object(struct python_reader *reader, uint64_t address, struct semlock *object)
{
    return address >= PAGE_BYTES && python_reader_read(reader, address, object, sizeof(*object));
}

static bool is_semlock(struct python_reader *reader, const struct semlock *object, uint64_t handle)
{
    static const char wanted[] = "_multiprocessing.SemLock";
    char name[sizeof(wanted)];
    return object->handle == handle &&
           python_reader_read(reader, python_reader_word(reader, object->type + PYTHON_TYPE_NAME), name,
                              sizeof(name)) &&
           memcmp(name, wanted, sizeof(name)) == 0;
}

static uint64_t innermost_frame(struct runtime_walk *walk)
{
    struct python_chain *chain = python_chain_of(walk);
    if (chain->innermost || !walk->thread_pointer)
        return chain->innermost;
    chain->frame = 0;
    python_start_search(walk);
    for (size_t i = 0; i < PYTHON_MAX_SEARCH_STEPS && python_search_step(walk);)
        i++;
    return chain->frame;
}

/* The frame's locals and operands follow it. Among them is the object, or its method. */
static enum python_semaphore_use search_frame(struct runtime_walk *walk, uint64_t handle)
{
    struct python_reader reader = {.tid = walk->tid, .settings = python_settings_of(walk), .reads_left = MAX_READS};
    uint64_t frame = innermost_frame(walk), words[FRAME_WORDS] = {0};
    if (!python_reader_read(&reader, frame, words, sizeof(words)))
        python_reader_read(&reader, frame, words, MIN(sizeof(words), -frame % PAGE_BYTES));
    for (size_t i = 0; i < FRAME_WORDS; i++) {
        struct semlock object;
        if (!read_object(&reader, words[i] & ~PYTHON_WORD_FLAGS, &object))
            continue;
        if (is_semlock(&reader, &object, handle) ||
            (read_object(&reader, object.last_owner, &object) && is_semlock(&reader, &object, handle)))
            return object.max_value == 1 ? PYTHON_SEMAPHORE_LOCK : PYTHON_SEMAPHORE_COUNTER;
    }
    return PYTHON_SEMAPHORE_UNKNOWN;
}

enum python_semaphore_use python_semaphore_use(struct python_semaphores *semaphores, struct runtime_walk *walk,
                                               uint64_t futex, uint64_t time_ns)
{
    uint64_t address = futex - futex % PAGE_BYTES;
    struct python_semaphore *known = &semaphores->known[address / PAGE_BYTES % ARRAY_LENGTH(semaphores->known)];
    bool is_fresh = known->address == address && time_ns < known->found_ns + TRUSTED_NS;
    /* A thread that is still waiting is looked at only once. */
    bool is_due = python_chain_of(walk)->innermost || time_ns >= semaphores->searched_ns + SEARCH_INTERVAL_NS;
    if (!is_fresh && is_due) {
        semaphores->searched_ns = time_ns;
        enum python_semaphore_use use = search_frame(walk, address);
        if (use != PYTHON_SEMAPHORE_UNKNOWN)
            *known = (struct python_semaphore){address, time_ns, use};
        else if (known->address == address)
            known->found_ns = time_ns;
    }
    return known->address == address ? known->use : PYTHON_SEMAPHORE_UNKNOWN;
}
