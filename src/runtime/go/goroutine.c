/*
 * A suspended goroutine's registers are in g.sched, and Go keeps a frame pointer in each function that calls another,
 * so its callers are a chain through its own stack.
 *
 * Nothing stops it from running, or the collector from moving its stack. So one system call reads the g, the stack and
 * the g again, and the stack counts only if both copies show the same suspension.
 */
#include "runtime/go/goroutine.h"

#include <errno.h>
#include <string.h>

#include "base/arch/arch.h"
#include "base/arch/branch.h"
#include "base/macros.h"

#define MAX_STACK_BYTES (1024 * MIB)
#define PAGE_BYTES 4096
#define LEAF_FRAMES 6
#define SELECTING_FRAME 3 /* after runtime.gopark and runtime.selectgo */
#define CALL_BYTES 5
/* On arm64 a function keeps its caller's frame pointer just below its stack pointer. */
#define BELOW_SP_BYTES 8

enum {
    AT_STACK_BOTTOM = 0,
    AT_STACK_TOP = 8,
    AT_THREAD = 48,
    AT_SP = 56,
    AT_PC = 64,
    AT_SELF = 72,
    ID_AFTER_STATUS = 8,
    REASON_AFTER_STATUS = 32,
    LABELS_AFTER_ENTRY = 48,
};

enum {
    STATUS_RUNNABLE = 1,
    STATUS_RUNNING = 2,
    STATUS_SYSCALL = 3,
    STATUS_WAITING = 4,
    STATUS_MOVING_STACK = 8,
    STATUS_PREEMPTED = 9,
    STATUS_LEAKED = 10,
    STATUS_SCAN_BIT = 0x1000,
};

/* The offsets of sched.bp, which follows sched.lr; atomicstatus; trackingSeq; and startpc. */
static const struct layout {
    unsigned since_release;
    unsigned frame_pointer, status, suspensions, entry;
} layouts[] = {
    {26, 96, 144, 191, 304},  {25, 96, 144, 191, 296},  {23, 104, 152, 199, 304},
    {22, 104, 144, 191, 296}, {21, 104, 144, 188, 296}, {0, 104, 144, 189, 312},
};
_Static_assert(GO_NEWEST_RELEASE == 27, "check runtime.g and net.netFD of the new release");

static uint64_t word_at(const uint8_t *bytes, size_t offset)
{
    uint64_t word;
    memcpy(&word, bytes + offset, sizeof(word));
    return word;
}

static const struct layout *layout_of(unsigned release)
{
    const struct layout *layout = layouts;
    while (layout->since_release > release)
        layout++;
    return layout;
}

uint32_t goroutine_labels_offset(unsigned release)
{
    return layout_of(release)->entry + LABELS_AFTER_ENTRY;
}

struct goroutine goroutine_decode(unsigned release, uint64_t address, const uint8_t bytes[GOROUTINE_BYTES])
{
    const struct layout *layout = layout_of(release);
    uint32_t status = (uint32_t)word_at(bytes, layout->status) & ~(uint32_t)STATUS_SCAN_BIT;
    bool is_runnable = status == STATUS_RUNNABLE || status == STATUS_PREEMPTED;
    bool is_waiting = status == STATUS_WAITING || status == STATUS_LEAKED || status == STATUS_MOVING_STACK;
    if (!is_runnable && !is_waiting)
        return (struct goroutine){
            status == STATUS_RUNNING || status == STATUS_SYSCALL ? GOROUTINE_ON_THREAD : GOROUTINE_DEAD, .id = 0};
    /* One that works for the collector says that it waits, but keeps its thread. */
    if (word_at(bytes, AT_THREAD))
        return (struct goroutine){.state = GOROUTINE_ON_THREAD};
    uint64_t sp = word_at(bytes, AT_SP), top = word_at(bytes, AT_STACK_TOP);
    if (word_at(bytes, AT_SELF) != address || sp <= word_at(bytes, AT_STACK_BOTTOM) || sp > top || sp % 8 || top % 8 ||
        top - sp > MAX_STACK_BYTES)
        return (struct goroutine){.state = GOROUTINE_INVALID};
    uint64_t labels = word_at(bytes, layout->entry + LABELS_AFTER_ENTRY);
    return (struct goroutine){
        .state = GOROUTINE_SUSPENDED,
        .id = word_at(bytes, layout->status + ID_AFTER_STATUS),
        .suspensions = bytes[layout->suspensions],
        .signature = {word_at(bytes, layout->entry), word_at(bytes, AT_PC), (uint32_t)(top - sp),
                      is_runnable ? GOROUTINE_RUNNABLE : bytes[layout->status + REASON_AFTER_STATUS], labels != 0},
        .stack_top = top,
        .frame_pointer = word_at(bytes, layout->frame_pointer),
        .link_register = word_at(bytes, layout->frame_pointer - 8),
        .labels = labels,
    };
}

/* The part of a stack that `words` holds. */
struct stack_part {
    uint64_t start;
    uint64_t limit;
};

static bool is_same_suspension(const struct goroutine *a, const struct goroutine *b)
{
    return a->state == GOROUTINE_SUSPENDED && b->state == GOROUTINE_SUSPENDED && a->id == b->id &&
           a->suspensions == b->suspensions && a->stack_top == b->stack_top &&
           memcmp(&a->signature, &b->signature, sizeof(a->signature)) == 0;
}

static bool read_part(const struct goroutine_target *target, uint64_t address, uint64_t start, uint64_t stack_top,
                      struct goroutine_stack *stack, struct stack_part *part, struct goroutine *goroutine)
{
    size_t bytes = MIN(stack_top - start, sizeof(stack->words) - 2 * (size_t)GOROUTINE_BYTES);
    struct memory_range ranges[] = {{address, GOROUTINE_BYTES}, {start, bytes}, {address, GOROUTINE_BYTES}};
    uint8_t *copy = (uint8_t *)stack->words;
    if (!process_access_read_if_resident(target->access, ranges, ARRAY_LENGTH(ranges), copy)) {
        /* A large frame can span a page that has never been used. */
        ranges[1].bytes = bytes = MIN(bytes, PAGE_BYTES - (start + 8) % PAGE_BYTES + 8);
        if (!process_access_read_if_resident(target->access, ranges, ARRAY_LENGTH(ranges), copy)) {
            stack->is_swapped = errno == ENODATA;
            return false;
        }
    }
    *goroutine = goroutine_decode(target->variables->release, address, copy);
    struct goroutine after = goroutine_decode(target->variables->release, address, copy + GOROUTINE_BYTES + bytes);
    memmove(copy, copy + GOROUTINE_BYTES, bytes);
    *part = (struct stack_part){start, start + bytes};
    return is_same_suspension(goroutine, &after);
}

/* One that has not yet run, or was preempted at a function's check of its stack, has no frame for that function.
 * Returns that function's return address, or 0. */
static uint64_t find_frameless_return(const struct goroutine_target *target UNUSED, const struct goroutine *goroutine,
                                      const struct goroutine_stack *stack UNUSED)
{
#ifdef ARCH_X86_64
    uint64_t call = goroutine->signature.pc - CALL_BYTES, at_sp = stack->words[BELOW_SP_BYTES / 8];
    uint8_t code[CALL_BYTES];
    if (!goroutine->frame_pointer)
        return at_sp;
    if (goroutine->signature.reason != GOROUTINE_RUNNABLE ||
        !process_access_read(target->access, call, code, sizeof(code)))
        return 0;
    struct branch branch = branch_decode(code, sizeof(code));
    uint64_t callee = call + (uint64_t)branch.distance - target->bias;
    const uint64_t *growers = target->variables->stack_growers;
    return branch.kind == BRANCH_CALL && (callee == growers[0] || callee == growers[1]) ? at_sp : 0;
#else
    return goroutine->link_register;
#endif
}

/* A caller keeps room at the bottom of its own frame for the arguments that it passes in registers. */
static uint64_t read_first_argument(const struct goroutine_stack *stack, struct stack_part part, uint64_t frame)
{
#ifndef ARCH_X86_64
    frame = stack->words[(frame - part.start) / 8];
#endif
    uint64_t offset = frame + 16 - part.start;
    return offset < part.limit - part.start ? stack->words[offset / 8] : 0;
}

bool goroutine_read_stack(const struct goroutine_target *target, uint64_t address,
                          const struct goroutine_signature *signature, uint64_t stack_top,
                          struct goroutine_stack *stack)
{
    uint64_t lowest = stack_top - signature->stack_bytes - BELOW_SP_BYTES;
    struct stack_part part;
    struct goroutine goroutine, again;
    stack->is_swapped = false;
    if (!signature->stack_bytes || !read_part(target, address, lowest, stack_top, stack, &part, &goroutine) ||
        goroutine.stack_top != stack_top || memcmp(&goroutine.signature, signature, sizeof(*signature)) != 0)
        return false;
    stack->depth = stack->leaf_word_count = stack->receiver = 0;
    stack->labels = goroutine.labels;
    stack->calls[stack->depth++] = signature->pc - (signature->pc != signature->entry);
    uint64_t frameless_return = find_frameless_return(target, &goroutine, stack);
    if (frameless_return)
        stack->calls[stack->depth++] = frameless_return - 1;

    uint64_t frame = goroutine.frame_pointer;
    for (; frame >= lowest && frame % 8 == 0 && frame <= stack_top - 16 && stack->depth < GOROUTINE_MAX_DEPTH;) {
        if (frame + 16 > part.limit) {
            if (!read_part(target, address, frame, stack_top, stack, &part, &again) ||
                !is_same_suspension(&goroutine, &again))
                return false;
            stack->leaf_word_count = 0;
        }
        size_t index = (frame - part.start) / 8;
        if (stack->depth <= LEAF_FRAMES)
            stack->leaf_word_count = index;
        if (stack->depth == SELECTING_FRAME)
            stack->receiver = read_first_argument(stack, part, frame);
        stack->calls[stack->depth++] = (stack->words[index + 1] & ARCH_CODE_ADDRESS_MASK) - 1;
        lowest = frame + 16;
        frame = stack->words[index];
    }
    /* A chain also leaves the stack where C has called Go. */
    stack->status = !frame                                ? UNWIND_COMPLETE
                    : stack->depth == GOROUTINE_MAX_DEPTH ? UNWIND_TRUNCATED
                                                          : UNWIND_BAD_FRAME;
    return true;
}
