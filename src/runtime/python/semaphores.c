#include "runtime/python/semaphores.h"

#include <stdlib.h>
#include <string.h>

#include "model/wait_names.h"
#include "runtime/python/objects.h"

/* Each semaphore is a mapping of its own. */
#define PAGE_BYTES 4096
#define FRAME_WORDS 256
#define MAX_READS (3 * FRAME_WORDS)
#define SEARCH_INTERVAL_NS (5 * NS_PER_MS)
/* Another may be mapped at the address later. */
#define TRUSTED_NS NS_PER_S

enum use {
    USE_UNKNOWN,
    USE_LOCK, /* it has one place: a Lock or an RLock */
    USE_COUNTER,
};

struct semaphore {
    _Atomic uint64_t answer; /* its address plus its use; all that naming reads */
    uint64_t checked_ns;
};

struct python_semaphores {
    struct code_source source;
    uint64_t searched_ns;
    struct semaphore known[64];
};

static enum use use_in(uint64_t answer, uint64_t address)
{
    return answer - answer % PAGE_BYTES == address ? answer % PAGE_BYTES : USE_UNKNOWN;
}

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
    return address >= PAGE_BYTES &&
           python_reader_read(reader, python_member(&reader->settings->layout, address, 0), object, sizeof(*object));
}

static bool is_semlock(struct python_reader *reader, const struct semlock *object, uint64_t handle)
{
    static const char wanted[] = "_multiprocessing.SemLock";
    char name[sizeof(wanted)];
    return object->handle == handle &&
           python_reader_read(reader, python_reader_member(reader, object->type, PYTHON_TYPE_NAME), name,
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
static enum use search_frame(struct runtime_walk *walk, uint64_t handle)
{
    struct python_reader reader = {
        .access = walk->access, .settings = python_settings_of(walk), .reads_left = MAX_READS};
    uint64_t frame = innermost_frame(walk), words[FRAME_WORDS] = {0};
    if (!python_reader_read(&reader, frame, words, sizeof(words)))
        python_reader_read(&reader, frame, words, MIN(sizeof(words), -frame % PAGE_BYTES));
    for (size_t i = 0; i < FRAME_WORDS; i++) {
        struct semlock object;
        if (!read_object(&reader, words[i] & ~PYTHON_WORD_FLAGS, &object))
            continue;
        if (is_semlock(&reader, &object, handle) ||
            (read_object(&reader, object.last_owner, &object) && is_semlock(&reader, &object, handle)))
            return object.max_value == 1 ? USE_LOCK : USE_COUNTER;
    }
    return USE_UNKNOWN;
}

static struct semaphore *slot_of(struct python_semaphores *semaphores, uint64_t address)
{
    return &semaphores->known[address / PAGE_BYTES % ARRAY_LENGTH(semaphores->known)];
}

/* A frame's address is its use or, while that is not known, the semaphore's. */
static void describe(struct code_source *source, const uint64_t *addresses, size_t count, code_visitor *visit,
                     void *context)
{
    static const char *const names[] = {[USE_UNKNOWN] = WAIT_FRAME_PYTHON_LOCK_OR_SEMAPHORE,
                                        [USE_LOCK] = WAIT_FRAME_PYTHON_LOCK,
                                        [USE_COUNTER] = WAIT_FRAME_PYTHON_SEMAPHORE};
    struct python_semaphores *semaphores = CONTAINER_OF(source, struct python_semaphores, source);
    for (size_t i = 0; i < count; i++) {
        uint64_t answer = atomic_load(&slot_of(semaphores, addresses[i])->answer);
        uint64_t use = addresses[i] < ARRAY_LENGTH(names) ? addresses[i] : use_in(answer, addresses[i]);
        visit(context, i, &(struct code_line){.function = names[use]}, 1);
    }
}

static void destroy(struct code_source *source)
{
    free(CONTAINER_OF(source, struct python_semaphores, source));
}

struct python_semaphores *python_semaphores_new(void)
{
    static const struct code_source_ops ops = {.describe = describe, .destroy = destroy};
    struct python_semaphores *semaphores = calloc(1, sizeof(*semaphores));
    if (semaphores) {
        semaphores->source = (struct code_source){
            .ops = &ops, .references = 1, .kind = CODE_RUNTIME, .path = "[python]", .build_id = "", .limit = INT64_MAX};
    }
    return semaphores;
}

void python_semaphores_release(struct python_semaphores *semaphores)
{
    code_source_release(semaphores ? &semaphores->source : NULL);
}

struct frame python_semaphores_frame(struct python_semaphores *semaphores, struct runtime_walk *walk, uint64_t futex,
                                     uint64_t time_ns)
{
    uint64_t address = futex - futex % PAGE_BYTES;
    struct semaphore *known = slot_of(semaphores, address);
    enum use use = use_in(atomic_load(&known->answer), address);
    /* A thread that is still waiting is looked at only once. */
    bool is_due = python_chain_of(walk)->innermost || time_ns >= semaphores->searched_ns + SEARCH_INTERVAL_NS;
    if (is_due && (use == USE_UNKNOWN || time_ns >= known->checked_ns + TRUSTED_NS)) {
        semaphores->searched_ns = known->checked_ns = time_ns;
        enum use found = search_frame(walk, address);
        if (found != USE_UNKNOWN) {
            use = found;
            atomic_store(&known->answer, address + use);
        }
    }
    return (struct frame){&semaphores->source, use == USE_UNKNOWN ? address : use};
}
