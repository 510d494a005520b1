#include "runtime/hotspot/virtual_threads.h"

#include "base/clock.h"
#include "runtime/hotspot/chunks.h"
#include "runtime/hotspot/containers.h"
#include "runtime/hotspot/sockets.h"
#include "runtime/task_ages.h"

#define TRIES 3
#define SUSPENDED_BY_DEBUGGER 0x100U

#define DECIDES TASK_RULE_DECIDES
#define SUGGESTS TASK_RULE_SUGGESTS
#define PASSES TASK_RULE_PASSES
#define IDLE true

/* clang-format off */
static const struct task_rule rules[] = {
    {"jdk.internal.vm.Continuation.yield0", "*", PASSES, .trait = JAVA_YIELDS},
    {"jdk.internal.vm.Continuation.enter", "*", PASSES, .trait = JAVA_BEGINS},
    {"java.lang.VirtualThread.sleepNanos", "*", DECIDES, WAIT_TIMER, "sleep", !IDLE, 0},
    {"java.lang.VirtualThread.joinNanos", "*", DECIDES, WAIT_CONDITION, "join", !IDLE, 0},
    {"java.util.concurrent.locks.Reentrant*Lock.*[lL]ock*", "*", DECIDES, WAIT_LOCK, "Lock", !IDLE, 0},
    {"java.util.concurrent.locks.StampedLock.acquire*", "*", DECIDES, WAIT_LOCK, "Lock", !IDLE, 0},
    {"java.util.concurrent.Semaphore.*", "*", DECIDES, WAIT_LOCK, "Semaphore", !IDLE, 0},
    {"java.util.concurrent.*.getTask", "*", DECIDES, WAIT_CONDITION, "getTask", IDLE, 0},
    {"java.util.concurrent.*CompletionService.*", "*", DECIDES, WAIT_CONDITION, "Future", !IDLE, 0},
    {"java.util.concurrent.FutureTask.get", "*", SUGGESTS, WAIT_CONDITION, "Future", !IDLE, 0},
    {"java.util.concurrent.CompletableFuture.*Get", "*", SUGGESTS, WAIT_CONDITION, "Future", !IDLE, 0},
    {"java.util.concurrent.*[Qq]ue*.take*", "*", SUGGESTS, WAIT_CONDITION, "take", IDLE, 0},
    {"java.util.concurrent.*[Qq]ue*.poll*", "*", SUGGESTS, WAIT_CONDITION, "poll", IDLE, 0},
    {"jdk.internal.net.http.HttpClientImpl.send", "*", DECIDES, WAIT_NETWORK, "read", !IDLE, 0},
    {"sun.nio.ch.Poller.subPollerLoop", "*", DECIDES, WAIT_POLL, "poller", IDLE, 0},
    {"sun.nio.ch.Poller.pollSelector", "*", DECIDES, WAIT_POLL, "select", IDLE, 0},
    {"sun.nio.ch.Poller.poll*", "*", SUGGESTS, WAIT_NETWORK, "socket", !IDLE, 0},
    {"sun.nio.ch.*[aA]ccept", "*", DECIDES, WAIT_NETWORK, "accept", IDLE, 0},
    {"sun.nio.ch.*[cC]onnect", "*", DECIDES, WAIT_NETWORK, "connect", !IDLE, 0},
    {"sun.nio.ch.*Socket*Impl.*[rR]ead", "*", DECIDES, WAIT_NETWORK, "read", !IDLE, JAVA_READS_SOCKET},
    {"sun.nio.ch.*Socket*Impl.*[wW]rite*", "*", DECIDES, WAIT_NETWORK, "write", !IDLE, 0},
    {"java.*", "*", .role = PASSES},
    {"jdk.*", "*", .role = PASSES},
    {"sun.*", "*", .role = PASSES},
    {"*$$Lambda*", "*", .role = PASSES},
    {"*.lambda$*", "*", .role = PASSES},
    /* A pool's free connections are in a queue too. */
    {"*.borrow*", "*", .role = TASK_RULE_EXPECTS_REPLY},
    {"*.acquire*", "*", .role = TASK_RULE_EXPECTS_REPLY},
    {"*.getConnection", "*", .role = TASK_RULE_EXPECTS_REPLY},
    {0},
};

/* The states of an unmounted thread. Their numbers differ between releases, even within 21. */
static const struct thread_state {
    enum java_field name;
    enum wait_kind wait;
    const char *reason;
    bool has_yielded; /* by a call, where the others are taken off their carriers by the VM */
} states[] = {
    {FIELD_PARKED, WAIT_CONDITION, "park", true},
    {FIELD_TIMED_PARKED, WAIT_CONDITION, "park", true},
    {FIELD_BLOCKED, WAIT_LOCK, "synchronized", false},
    {FIELD_WAIT, WAIT_CONDITION, "Object.wait", false},
    {FIELD_TIMED_WAIT, WAIT_CONDITION, "Object.wait", false},
    {FIELD_STARTED, WAIT_CPU, "ready", false},
    {FIELD_RUNNABLE, WAIT_CPU, "ready", true},
    {FIELD_UNPARKED, WAIT_CPU, "ready", true},
    {FIELD_YIELDED, WAIT_CPU, "ready", true},
    {FIELD_UNBLOCKED, WAIT_CPU, "ready", false},
};
/* clang-format on */

struct virtual_threads {
    struct java_heap heap;
    struct java_containers containers;
    struct java_set_history history;
    struct task_ages ages;
    struct java_ports ports;
    struct task_places places;
    uint64_t unloaded_ns;
    bool is_used;
    uint32_t state_numbers[ARRAY_LENGTH(states)]; /* 0, which is that of a new thread, for one that it lacks */
};

struct virtual_workspace {
    struct memory_cache memory;
    struct runtime_walk walk;
    struct runtime_stack named;
    struct task_stack stack;
};

struct visit {
    struct virtual_threads *threads;
    struct task_reading *reading;
    struct chunk_walker walker;
};

static const struct coverage_gap gap_unusual = {
    PROFILE_BIT(PROFILE_OFFCPU), COVERAGE_PARTIAL,
    "the waits of virtual threads, if it has any: this JVM keeps its heap unlike the usual builds",
    "jcmd PID Thread.dump_to_file FILE shows where they wait"};
static const struct coverage_gap gap_untracked = {
    PROFILE_BIT(PROFILE_OFFCPU), COVERAGE_PARTIAL,
    "the waits of virtual threads that no executor started, since this JVM keeps no list of them",
    "Start it without -Djdk.trackAllThreads=false"};

struct virtual_threads *virtual_threads_new(const struct hotspot_heap_layout *layout)
{
    struct virtual_threads *threads = calloc(1, sizeof(*threads));
    if (threads) {
        java_heap_init(&threads->heap, layout);
        task_places_init(&threads->places, rules);
    }
    return threads;
}

void virtual_threads_free(struct virtual_threads *threads)
{
    if (!threads)
        return;
    java_heap_clear(&threads->heap);
    task_places_clear(&threads->places);
    task_table_history_clear(&threads->history.table);
    free(threads);
}

struct virtual_workspace *virtual_workspace_new(void)
{
    return calloc(1, sizeof(struct virtual_workspace));
}

/* NULL for a thread that is on a carrier, or is not alive. */
static const struct thread_state *read_state(struct virtual_threads *threads, uint64_t thread)
{
    uint32_t number = (uint32_t)java_heap_number(&threads->heap, thread, FIELD_state, 4) & ~SUSPENDED_BY_DEBUGGER;
    for (size_t i = 0; number && i < ARRAY_LENGTH(states); i++) {
        if (threads->state_numbers[i] == number)
            return &states[i];
    }
    return NULL;
}

static void add_unstarted(struct visit *visit, struct suspended_task task, double weight)
{
    struct frame frame = runtime_symbols_add(visit->walker.runtime->context->symbols,
                                             &(struct code_line){.function = "[virtual thread not started]"});
    task.stack = (struct stack){&frame, 1};
    task_reading_add(visit->reading, &task, weight);
    code_source_release(frame.source);
}

/* False if it has been mounted meanwhile. */
static bool add_thread(struct visit *visit, uint64_t thread, const struct thread_state *state, double weight)
{
    struct suspended_task task = {.wait = state->wait, .reason = state->reason};
    struct chunk_walker *walker = &visit->walker;
    const struct task_stack *stack = walker->stack;
    if (state->name == FIELD_STARTED) {
        add_unstarted(visit, task, weight);
        return true;
    }
    if (!chunk_walker_read(walker, thread) ||
        state->has_yielded != (stack->rules[0] && stack->rules[0]->trait == JAVA_YIELDS))
        return false;
    task.stack = (struct stack){stack->frames, stack->depth};
    char peer[PEER_TEXT_BYTES];
    if (state->wait == WAIT_CONDITION && task_stack_judge(stack, &task).trait == JAVA_READS_SOCKET)
        java_describe_socket(walker->heap, &visit->threads->ports, thread, walker->socket_frames, &task, peer);
    if (task.wait == WAIT_TIMER && task_stack_own_depth(stack) <= 1)
        task.is_old = task_ages_see(&visit->threads->ages, java_heap_number(walker->heap, thread, FIELD_tid, 8));
    task_reading_add(visit->reading, &task, weight);
    return true;
}

static void visit_thread(void *context, uint64_t thread, double weight)
{
    struct visit *visit = context;
    struct memory_cache *memory = visit->threads->heap.memory;
    const struct thread_state *state = NULL;
    for (size_t i = 0; i < TRIES; i++) {
        size_t swapped_count = memory->swapped_count;
        state = read_state(visit->threads, thread);
        if (state && add_thread(visit, thread, state, weight))
            return;
        if (memory->swapped_count != swapped_count) {
            task_reading_add_swapped(visit->reading, weight);
            return;
        }
        if (!state)
            return;
        memory_cache_forget(memory);
    }
    task_reading_add(visit->reading, &(struct suspended_task){.wait = state->wait, .reason = state->reason}, weight);
}

static uint64_t signature_of(void *context, uint64_t thread)
{
    struct chunk_walker *walker = &((struct visit *)context)->walker;
    if (!chunk_walker_read(walker, thread))
        return 0;
    uint64_t signature = 1;
    for (size_t i = 0; i < walker->stack->depth; i++)
        signature = task_signature_add(signature, walker->stack->frames[i].address);
    return signature;
}

/* The class gets its scheduler when the program first makes a virtual thread. */
static bool notice_use(struct virtual_threads *threads)
{
    struct java_heap *heap = &threads->heap;
    uint64_t class = heap->classes.virtual_thread;
    if (!java_heap_load(heap, java_heap_static(heap, class, FIELD_DEFAULT_SCHEDULER)))
        return false;
    for (size_t i = 0; i < ARRAY_LENGTH(states); i++)
        threads->state_numbers[i] =
            (uint32_t)memory_cache_number(heap->memory, java_heap_static(heap, class, states[i].name), 4);
    return java_heap_is_still(heap) && memory_cache_is_whole(heap->memory, 0);
}

static void prepare_places(struct virtual_threads *threads, const struct virtual_source *source,
                           struct process_access *access)
{
    pthread_mutex_lock(&source->runtime->mutex);
    uint64_t unloaded_ns = hotspot_unloading_check(source->unloading, access);
    pthread_mutex_unlock(&source->runtime->mutex);
    if (unloaded_ns != threads->unloaded_ns)
        task_places_clear(&threads->places);
    threads->unloaded_ns = unloaded_ns;
    task_places_begin(&threads->places);
}

static enum task_verdict read_jvm(struct virtual_threads *threads, const struct virtual_source *source,
                                  struct task_reading *reading)
{
    struct virtual_workspace *workspace = source->workspace;
    struct process_access *access = reading->program->access;
    if (threads->is_used)
        prepare_places(threads, source, access);
    memory_cache_start(&workspace->memory, access, reading->deadline_ns);
    enum java_heap_state heap_state = java_heap_begin(&threads->heap, &workspace->memory);
    if (heap_state == JAVA_HEAP_UNKNOWN)
        program_add_gap(reading->program, &gap_unusual);
    if (heap_state != JAVA_HEAP_STILL)
        return threads->is_used ? TASKS_FAILED : TASKS_UNUSED;
    if (!threads->is_used && !(threads->is_used = notice_use(threads)))
        return TASKS_UNUSED;

    workspace->walk.access = access;
    workspace->walk.settings = source->runtime->settings;
    struct visit visit = {threads, reading,
                          .walker = {.heap = &threads->heap,
                                     .places = &threads->places,
                                     .runtime = source->runtime,
                                     .frames = source->frames,
                                     .sees_unloading = source->unloading->counter != 0,
                                     .walk = &workspace->walk,
                                     .named = &workspace->named,
                                     .stack = &workspace->stack}};
    if (!java_containers_sample(&threads->containers, &threads->history, &threads->heap, reading,
                                &(struct java_thread_visitor){visit_thread, signature_of, &visit}))
        return TASKS_FAILED;
    task_ages_advance(&threads->ages, clock_monotonic_ns());
    if (threads->containers.lacks_root)
        program_add_gap(reading->program, &gap_untracked);
    return TASKS_READ;
}

static size_t bytes_of(const struct virtual_threads *threads)
{
    return task_places_bytes(&threads->places) + task_table_history_bytes(&threads->history.table) +
           hash_table_bytes(&threads->heap.classes.known);
}

enum task_verdict virtual_threads_read(struct virtual_threads *threads, const struct virtual_source *source,
                                       struct task_reading *reading)
{
    enum task_verdict verdict = read_jvm(threads, source, reading);
    reading->has_met_swap |= threads->is_used && source->workspace->memory.swapped_count;
    /* The next reading finds all of it again, and pays for that with a longer pause. */
    if (bytes_of(threads) > reading->room_bytes) {
        task_places_clear(&threads->places);
        task_table_history_clear(&threads->history.table);
        java_classes_clear(&threads->heap.classes);
    }
    reading->kept_bytes = bytes_of(threads);
    return verdict;
}
