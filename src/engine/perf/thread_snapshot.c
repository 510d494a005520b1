#include "engine/perf/thread_snapshot.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>

#include "base/arch/perf_registers.h"
#include "engine/live_memory.h"
#include "engine/perf/owner_check.h"
#include "engine/perf/socket_check.h"
#include "engine/perf/stack_copy.h"
#include "engine/stack_builder.h"
#include "model/compat_call.h"
#include "model/lock_owner.h"

#define COPIED_PAGES 3

/* The top of the stack is copied at once, so that a short wait need not outlast the walk. */
struct blocked_stack {
    struct unwind_memory memory;
    struct stack_copy copy;
    uint8_t bytes[COPIED_PAGES * LIVE_PAGE_BYTES];
    struct live_memory rest;
    bool read_later;
};

struct snapshot_reader {
    struct clock *clock;
    struct stack_builder *builder;
    struct blocked_stack stack;
    struct owner_check owners;
    struct socket_check sockets;
};

struct blocked_thread {
    uint32_t pid, tid;
    struct wait_call call;
    struct unwind_cursor cursor;
    uint64_t sp; /* 0 for a thread of the kernel's */
};

struct thread_snapshot *thread_snapshot_new_lost(void)
{
    struct thread_snapshot *snapshot = malloc(sizeof(*snapshot) + sizeof(*snapshot->frames));
    if (!snapshot)
        return NULL;
    *snapshot = (struct thread_snapshot){.references = 1, .status = UNWIND_COMPLETE, .depth = 1};
    snapshot->frames[0] = (struct frame){NULL, MARKER_LOST};
    return snapshot;
}

struct thread_snapshot *thread_snapshot_hold(struct thread_snapshot *snapshot)
{
    atomic_fetch_add_explicit(&snapshot->references, 1, memory_order_relaxed);
    return snapshot;
}

void thread_snapshot_release(struct thread_snapshot *snapshot)
{
    if (!snapshot || atomic_fetch_sub_explicit(&snapshot->references, 1, memory_order_acq_rel) != 1)
        return;
    for (size_t i = 0; i < snapshot->depth; i++)
        code_source_release(snapshot->frames[i].source);
    code_source_release(snapshot->lock.source);
    free(snapshot);
}

struct snapshot_reader *snapshot_reader_new(const struct sampler_context *context)
{
    struct snapshot_reader *reader = calloc(1, sizeof(*reader));
    if (!reader)
        return NULL;
    reader->clock = context->config.clock;
    socket_check_init(&reader->sockets);
    reader->builder = stack_builder_new(context, NULL);
    if (reader->builder)
        return reader;
    free(reader);
    return NULL;
}

void snapshot_reader_free(struct snapshot_reader *reader)
{
    if (!reader)
        return;
    socket_check_clear(&reader->sockets);
    stack_builder_free(reader->builder);
    free(reader);
}

/* The auxiliary vector begins with a small number. In a 32-bit program that shares its 64 bits with its value. */
static bool is_32_bit(const struct blocked_thread *thread)
{
    union {
        uint64_t first;
        char bytes[2 * sizeof(uint64_t)];
    } vector = {0};
    return thread->sp && (thread->sp | thread->cursor.pc) <= UINT32_MAX &&
           proc_read_thread_file(thread->pid, thread->tid, "auxv", vector.bytes, sizeof(vector)) &&
           vector.first > UINT32_MAX;
}

/* The file has the call's number, its six arguments unless that is -1, sp and pc; or the word "running". */
static bool read_call(struct blocked_thread *thread)
{
    char text[256];
    if (!proc_read_thread_file(thread->pid, thread->tid, "syscall", text, sizeof(text)))
        return false;
    char *at;
    thread->call.number = strtol(text, &at, 10);
    errno = EAGAIN;
    if (at == text)
        return false;
    /* The arguments matter to the walk too: vfork keeps its return address in one of their registers. */
    static const uint8_t registers[] = {ARCH_CALL_REGISTERS};
    struct unwind_cursor *cursor = &thread->cursor;
    *cursor = (struct unwind_cursor){.known = 1U << ARCH_STACK_REGISTER, .interrupted = true};
    for (size_t i = 0; thread->call.number >= 0 && i < ARRAY_LENGTH(registers); i++) {
        uint64_t argument = strtoull(at, &at, 16);
        cursor->registers[registers[i]] = argument;
        cursor->known |= 1U << registers[i];
        if (i < ARRAY_LENGTH(thread->call.arguments))
            thread->call.arguments[i] = argument;
    }
    thread->sp = cursor->registers[ARCH_STACK_REGISTER] = strtoull(at, &at, 16);
    cursor->pc = strtoull(at, &at, 16);
    if (is_32_bit(thread))
        thread->call = compat_call(thread->call);
    return true;
}

static bool read_stack_word(struct unwind_memory *memory, uint64_t address, uint64_t *word)
{
    struct blocked_stack *stack = CONTAINER_OF(memory, struct blocked_stack, memory);
    if (stack_copy_read(&stack->copy, address, word, sizeof(*word)))
        return true;
    stack->read_later = true;
    return stack->rest.memory.read(&stack->rest.memory, address, word);
}

static void copy_stack(struct blocked_stack *stack, const struct blocked_thread *thread, struct process_access *access)
{
    uint64_t address = thread->sp - thread->sp % LIVE_PAGE_BYTES;
    size_t count = process_access_read_resident(access, address, stack->bytes, sizeof(stack->bytes));
    stack->memory = (struct unwind_memory){.read = read_stack_word, .live = true};
    stack->copy = stack_copy_of(address, stack->bytes, count);
    stack->read_later = false;
    live_memory_init(&stack->rest, access);
}

static unsigned classify(const struct blocked_thread *thread, bool *read_more)
{
    unsigned kind = thread->sp ? wait_kind_of_call(&thread->call) : WAIT_OTHER;
    if (thread->call.number == __NR_restart_syscall && thread->sp)
        return WAIT_TIMER;
    if (kind != WAIT_BY_DESCRIPTOR && kind != WAIT_OTHER)
        return kind;
    struct thread_status status;
    bool uninterruptible = proc_read_thread_status(thread->pid, thread->tid, &status) && status.state == 'D';
    *read_more = true;
    if (kind == WAIT_OTHER) /* outside a call, only a page fault sleeps like this */
        return uninterruptible && thread->call.number < 0 && thread->sp ? WAIT_DISK : WAIT_OTHER;

    char path[64];
    struct statx file = {0};
    snprintf(path, sizeof(path), "/proc/%u/fd/%u", thread->tid, (uint32_t)thread->call.arguments[0]);
    statx(AT_FDCWD, path, AT_STATX_DONT_SYNC, STATX_TYPE, &file);
    return wait_kind_of_file(file.stx_mode, uninterruptible);
}

static void find_awaited(struct snapshot_reader *reader, const struct blocked_thread *thread,
                         struct process_access *access, struct thread_snapshot *snapshot)
{
    const struct wait_call *call = &thread->call;
    uint32_t kind = snapshot->wait.kind;
    struct futex_timeout timeout;
    if (wait_call_reads_input(call, kind)) {
        snapshot->wait.awaits = AWAITS_INPUT;
    } else if (wait_is_for_descriptor(kind)) {
        struct blocked_call blocked = {thread->pid, thread->tid, access, call, kind};
        snapshot->wait.awaits = (uint8_t)socket_check_judge(&reader->sockets, &blocked, &snapshot->peer);
    } else if (snapshot->wait.has_timeout && !call->is_32_bit &&
               process_access_read_resident(access, call->arguments[3], &timeout, sizeof(timeout)) == sizeof(timeout)) {
        snapshot->deadline_ns = futex_deadline_ns(call, timeout, 0, clock_wall_offset_ns(reader->clock));
        snapshot->deadline_is_relative = futex_call_of(call).command == FUTEX_COMMAND_WAIT;
    }
}

static struct frame hold_frame(struct frame frame)
{
    code_source_hold(frame.source);
    return frame;
}

static struct thread_snapshot *keep(const struct thread_snapshot *found, const struct sample *sample)
{
    struct thread_snapshot *snapshot = malloc(sizeof(*snapshot) + sample->stack.depth * sizeof(*snapshot->frames));
    if (!snapshot)
        return NULL;
    *snapshot = *found;
    atomic_init(&snapshot->references, 1);
    snapshot->status = sample->status;
    snapshot->lock = hold_frame(sample->lock);
    snapshot->depth = sample->stack.depth;
    for (size_t i = 0; i < snapshot->depth; i++)
        snapshot->frames[i] = hold_frame(sample->stack.frames[i]);
    return snapshot;
}

static struct thread_snapshot *take(struct snapshot_reader *reader, struct blocked_thread *thread)
{
    struct clock *clock = reader->clock;
    struct thread_snapshot snapshot = {.start_ns = clock->now_ns(clock)};
    struct sample sample = {.type = SAMPLE_WAIT, .status = UNWIND_COMPLETE};
    bool recorded = stack_builder_begin(reader->builder, thread->pid, thread->tid, (char[TASK_NAME_BYTES]){0},
                                        snapshot.start_ns, &sample.origin);
    errno = EAGAIN;
    if (!recorded || !read_call(thread))
        return NULL;
    snapshot.kind_read_ns = clock->now_ns(clock);
    bool with_stack = thread->sp && !(sample.origin.program && sample.origin.program->detail == DETAIL_TOTALS);
    if (with_stack)
        copy_stack(&reader->stack, thread, program_access(sample.origin.program));
    snapshot.stack_read_ns = clock->now_ns(clock);

    bool read_more = false;
    snapshot.wait.kind = classify(thread, &read_more);
    if (read_more)
        snapshot.kind_read_ns = snapshot.stack_read_ns = clock->now_ns(clock);
    if (thread->call.number == __NR_futex) {
        snapshot.wait.lock_address = thread->call.arguments[0];
        snapshot.wait.lock_shape = lock_shape_of(&thread->call);
        snapshot.wait.has_timeout = thread->call.arguments[3] != 0;
    }
    if (snapshot.wait.kind != WAIT_LOCK &&
        owner_check_finds_thread(&reader->owners, sample.origin.program, &snapshot.wait))
        snapshot.wait.kind = WAIT_LOCK;
    find_awaited(reader, thread, program_access(sample.origin.program), &snapshot);
    sample.wait = snapshot.wait;
    snapshot.clocks = proc_read_thread_clocks(thread->pid, thread->tid);
    if (with_stack)
        sample.status = stack_builder_walk(reader->builder, thread->cursor, &reader->stack.memory);
    if (with_stack && reader->stack.read_later) {
        snapshot.stack_read_ns = clock->now_ns(clock);
        snapshot.clocks = proc_read_thread_clocks(thread->pid, thread->tid);
    }
    stack_builder_finish(reader->builder, &sample);
    snapshot.pause = stack_builder_find_pause(reader->builder, &sample.wait, NULL);
    return keep(&snapshot, &sample);
}

struct thread_snapshot *snapshot_reader_take(struct snapshot_reader *reader, uint32_t pid, uint32_t tid)
{
    struct thread_snapshot *snapshot = take(reader, &(struct blocked_thread){.pid = pid, .tid = tid});
    int code = errno;
    stack_builder_rest(reader->builder);
    errno = code;
    return snapshot;
}
