#include "profiler/wait_sorter.h"

#include <string.h>

#include "base/text.h"
#include "model/wait_names.h"

struct known_role {
    uint32_t function;
    enum wait_role role;
};

struct known_variable {
    struct frame frame;
    char name[240];
};

void wait_sorter_init(struct wait_sorter *sorter, const struct frame_names *names,
                      const struct batch_settings *settings)
{
    *sorter = (struct wait_sorter){names, settings, HASH_TABLE_OF(struct known_role, function),
                                   HASH_TABLE_OF(struct known_variable, frame)};
}

void wait_sorter_clear(struct wait_sorter *sorter)
{
    hash_table_clear(&sorter->roles);
    hash_table_clear(&sorter->variables);
}

static enum wait_role role_of(struct wait_sorter *sorter, uint32_t function)
{
    bool created = true;
    struct known_role *known = hash_table_insert(&sorter->roles, &function, &created);
    if (!created)
        return known->role;
    enum wait_role role = wait_role_of(frame_names_text(sorter->names, function), sorter->settings->lock_frames,
                                       sorter->settings->lock_frame_count);
    if (known)
        known->role = role;
    return role;
}

enum wait_kind wait_sorter_kind(struct wait_sorter *sorter, const struct sample_set *set, struct sample_key key)
{
    if (key.variant == WAIT_CPU || key.variant == WAIT_OF_TASKS)
        return key.variant == WAIT_CPU ? WAIT_CPU : WAIT_LOCK;
    if (key.has_owner)
        return WAIT_LOCK;
    enum wait_role nearest = WAIT_ROLE_NONE;
    for (uint32_t stack = key.stack; stack != SAMPLE_EMPTY_STACK; stack = sample_set_node(set, stack).caller) {
        size_t line_count;
        const struct named_line *lines =
            frame_names_find(sorter->names, sample_set_frame(set, sample_set_node(set, stack).frame), &line_count);
        for (size_t i = 0; i < line_count; i++) {
            enum wait_role role = role_of(sorter, lines[i].function);
            if (role == WAIT_ROLE_APPLICATION_LOCK)
                return WAIT_LOCK;
            if (role == WAIT_ROLE_SLEEP && key.variant == WAIT_CONDITION)
                return WAIT_TIMER;
            nearest = nearest ? nearest : role;
        }
    }
    if (nearest == WAIT_ROLE_NONE || (key.variant != WAIT_LOCK && key.variant != WAIT_CONDITION))
        return key.variant;
    return nearest == WAIT_ROLE_LOCK ? WAIT_LOCK : WAIT_CONDITION;
}

const char *wait_sorter_lock_name(struct wait_sorter *sorter, const struct sample_set *set, struct sample_key key)
{
    struct frame frame = sample_set_frame(set, key.variable);
    bool created;
    struct known_variable *known = frame.source && frame.source->ops->name_variable
                                       ? hash_table_insert(&sorter->variables, &frame, &created)
                                       : NULL;
    if (known && created &&
        !frame.source->ops->name_variable(frame.source, frame.address, known->name, sizeof(known->name)))
        known->name[0] = '\0';
    return known ? known->name : NULL;
}

uint32_t wait_sorter_trim(const struct wait_sorter *sorter, const struct sample_set *set, uint32_t stack)
{
    enum {
        MOST_HOOK_FRAMES = 10
    };
    uint32_t trimmed = stack;
    for (int depth = 0; stack != SAMPLE_EMPTY_STACK && depth < MOST_HOOK_FRAMES; depth++) {
        struct stack_node node = sample_set_node(set, stack);
        struct frame frame = sample_set_frame(set, node.frame);
        if (!frame.source || frame.source->kind != CODE_KERNEL)
            break;
        size_t line_count;
        const char *name =
            frame_names_text(sorter->names, frame_names_find(sorter->names, frame, &line_count)->function);
        stack = node.caller;
        if (stack != SAMPLE_EMPTY_STACK && (strcmp(name, "schedule") == 0 || strcmp(name, "__schedule") == 0 ||
                                            text_starts_with(name, "bpf_") || strstr(name, "_sched_exit_tp")))
            trimmed = stack;
    }
    return trimmed;
}
