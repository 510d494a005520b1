#include "batch/holder_names.h"

#include <stdio.h>
#include <string.h>

#include "base/array.h"
#include "batch/lock_study.h"
#include "model/frame_traits.h"

#define MAX_STUDIED_FRAMES 2048
#define NAME_BYTES sizeof(((struct holder_name *)0)->function)

struct studied_frame {
    struct frame frame;
    char holder[NAME_BYTES]; /* "" unless a lock is taken here */
    bool is_inside;          /* the frame is between the calls that lock and unlock, going by their order */
    bool has_left;           /* the holder is a callee that ended by jumping to the unlock, and so has no frame */
};

void holder_names_init(struct holder_names *holders, struct wait_sorter *sorter)
{
    lock_study_begin_window(sorter->settings->lock_study);
    *holders = (struct holder_names){sorter, HASH_TABLE_OF(struct studied_frame, frame)};
}

void holder_names_clear(struct holder_names *holders)
{
    hash_table_clear(&holders->frames);
}

static void copy_outermost(void *name, size_t index UNUSED, const struct code_line *lines, size_t line_count)
{
    snprintf(name, NAME_BYTES, "%.*s", (int)strcspn(lines[line_count - 1].function, "@"),
             lines[line_count - 1].function);
}

static void name_function(struct frame frame, char name[NAME_BYTES])
{
    name[0] = '\0';
    frame.source->ops->describe(frame.source, &frame.address, 1, copy_outermost, name);
}

static bool is_plumbing(const struct frame_names *names, struct frame frame, const struct named_line *line)
{
    return !frame.source || frame.source->kind == CODE_KERNEL ||
           frame_traits_of(frame_names_text(names, line->function), frame_names_text(names, line->file),
                           frame.source->path)
               .plumbing;
}

static bool is_worth_studying(const struct frame_names *names, struct frame frame)
{
    size_t line_count;
    const struct named_line *lines = frame_names_find(names, frame, &line_count);
    return frame.source && frame.source->ops->list_calls && !is_plumbing(names, frame, &lines[line_count - 1]);
}

void holder_names_prepare(struct holder_names *holders, const struct sample_set *set)
{
    ARRAY_OF(struct frame) frames = {0};
    bool *seen = calloc(sample_set_frame_count(set), sizeof(*seen));
    for (size_t i = 0; seen && i < sample_set_row_count(set) && frames.count < MAX_STUDIED_FRAMES; i++) {
        const struct sample_row *row = sample_set_row(set, i);
        uint32_t stack = sample_row_is_empty(row) ? SAMPLE_EMPTY_STACK
                                                  : sample_set_attribute(set, row->key, ATTRIBUTE_HOLDER_STACK).stack;
        for (; stack != SAMPLE_EMPTY_STACK; stack = sample_set_node(set, stack).caller) {
            uint32_t number = sample_set_node(set, stack).frame;
            if (!seen[number] && is_worth_studying(holders->sorter->names, sample_set_frame(set, number)))
                (void)array_push(&frames, sample_set_frame(set, number));
            seen[number] = true;
        }
    }
    free(seen);

    struct lock_study *study = holders->sorter->settings->lock_study;
    lock_study_prepare(study, frames.items, frames.count);
    size_t callees = 0;
    for (size_t i = 0; i < frames.count; i++) {
        struct frame callee = {frames.items[i].source, lock_study_frame(study, frames.items[i]).callee};
        if (callee.address)
            frames.items[callees++] = callee;
    }
    lock_study_prepare(study, frames.items, callees);
    array_clear(&frames);
}

struct inlining {
    const struct frame_names *names;
    const struct named_line *lines;
    size_t line_count;
    size_t shared; /* the most functions, from the outermost, that the frame has in common with a call that locks */
};

static void compare_inlining(void *context, size_t index UNUSED, const struct code_line *lines, size_t line_count)
{
    struct inlining *inlining = context;
    size_t shared = 0;
    while (shared < MIN(line_count, inlining->line_count) &&
           strcmp(lines[line_count - 1 - shared].function,
                  frame_names_text(inlining->names, inlining->lines[inlining->line_count - 1 - shared].function)) == 0)
        shared++;
    inlining->shared = MAX(inlining->shared, shared);
}

static void study_frame(const struct holder_names *holders, struct studied_frame *studied)
{
    struct frame frame = studied->frame;
    if (!is_worth_studying(holders->sorter->names, frame))
        return;
    struct inlining inlining = {.names = holders->sorter->names};
    inlining.lines = frame_names_find(inlining.names, frame, &inlining.line_count);
    const struct named_line *outermost = &inlining.lines[inlining.line_count - 1];

    struct lock_study *study = holders->sorter->settings->lock_study;
    struct locking locking = lock_study_frame(study, frame);
    struct frame callee = {frame.source, locking.callee};
    struct locking in_callee = callee.address ? lock_study_frame(study, callee) : (struct locking){0};
    studied->has_left = in_callee.lock_count && in_callee.ends_by_unlocking;
    studied->is_inside = studied->has_left || locking.held;
    if (studied->has_left) {
        name_function(callee, studied->holder);
        return;
    }
    bool is_wrapper =
        !locking.unlocks && lock_study_sounds_like_locking(frame_names_text(inlining.names, outermost->function));
    if (!locking.lock_count || is_wrapper)
        return;
    frame.source->ops->describe(frame.source, locking.lock_sites, locking.lock_count, compare_inlining, &inlining);
    const struct named_line *line = &inlining.lines[inlining.line_count - MAX(inlining.shared, 1)];
    while (line < outermost && is_plumbing(inlining.names, frame, line))
        line++;
    snprintf(studied->holder, sizeof(studied->holder), "%s", frame_names_text(inlining.names, line->function));
}

static const struct studied_frame *find_studied(struct holder_names *holders, struct frame frame)
{
    struct studied_frame *studied = hash_table_find(&holders->frames, &frame);
    if (!studied && holders->frames.count < MAX_STUDIED_FRAMES &&
        (studied = hash_table_insert(&holders->frames, &frame, NULL)))
        study_frame(holders, studied);
    return studied;
}

struct candidates {
    size_t count;
    char first[NAME_BYTES];
};

static void add_candidate(struct candidates *candidates, const char *function)
{
    if (!candidates->count)
        snprintf(candidates->first, sizeof(candidates->first), "%s", function);
    candidates->count += !candidates->count || strcmp(candidates->first, function) != 0;
}

void holder_names_find(struct holder_names *holders, const struct sample_set *set, uint32_t stack,
                       struct holder_name *name)
{
    const struct frame_names *names = holders->sorter->names;
    struct candidates lockers = {0}, inside = {0};
    stack_text_init(&name->stack);
    for (; stack != SAMPLE_EMPTY_STACK; stack = sample_set_node(set, stack).caller) {
        struct frame frame = sample_set_frame(set, sample_set_node(set, stack).frame);
        if (frame.source && frame.source->kind == CODE_KERNEL)
            continue;
        const struct studied_frame *studied = find_studied(holders, frame);
        /* A callee that is still on the stack has been looked at already. */
        if (studied && studied->holder[0] && (!studied->has_left || !lockers.count)) {
            add_candidate(&lockers, studied->holder);
            if (studied->is_inside)
                add_candidate(&inside, studied->holder);
            if (studied->has_left)
                stack_text_add_caller(&name->stack, studied->holder);
        }
        stack_text_add_frame(&name->stack, names, frame);
    }
    /* A compiler may lay a function out in another order than it runs in. */
    const struct candidates *best = inside.count ? &inside : &lockers;
    snprintf(name->function, sizeof(name->function), "%s", best->count == 1 ? best->first : "[unknown]");
}

void holder_names_find_unlocker(const struct holder_names *holders, const struct sample_set *set, uint32_t stack,
                                struct holder_name *name)
{
    const struct frame_names *names = holders->sorter->names;
    const char *in_library = NULL;
    for (; stack != SAMPLE_EMPTY_STACK; stack = sample_set_node(set, stack).caller) {
        struct frame frame = sample_set_frame(set, sample_set_node(set, stack).frame);
        size_t line_count;
        const struct named_line *lines = frame_names_find(names, frame, &line_count);
        for (size_t i = 0; i < line_count; i++) {
            const char *function = frame_names_text(names, lines[i].function);
            /* Go's own locks, and the function that its compiler makes for a deferred call. */
            if (strncmp(function, "sync.", 5) == 0 || strstr(function, "internal/sync.") ||
                strstr(function, ".deferwrap"))
                continue;
            if (!is_plumbing(names, frame, &lines[i])) {
                snprintf(name->function, sizeof(name->function), "%s", function);
                return;
            }
            in_library = in_library ? in_library : function;
        }
    }
    snprintf(name->function, sizeof(name->function), "%s", in_library ? in_library : "[unknown]");
}
