#include "runtime/go/labels.h"

#include "elf/cursor.h"
#include "runtime/go/goroutine.h"
#include "runtime/go/label_copy.h"

_Static_assert(GO_NEWEST_RELEASE == 27, "check runtime.m and the label set of the new release");

struct runtime_settings go_labels_settings(const struct go_variables *variables, uint64_t bias)
{
    struct runtime_settings words = {0};
    struct go_label_settings *settings = (struct go_label_settings *)&words;
    *settings = (struct go_label_settings){variables->g, variables->release >= 25 ? 184 : 192,
                                           goroutine_labels_offset(variables->release), variables->release < 24};
    settings->g.slot += bias;
    return words;
}

void go_labels_copy(struct runtime_walk *walk, uint64_t labels)
{
    walk->word_count = 0;
    bool goes_on = go_labels_open(walk, labels);
    for (size_t i = 0; goes_on && i < GO_MAX_LABEL_STEPS; i++)
        goes_on = go_labels_step(walk);
}

void go_labels_begin(struct runtime_walk *walk, const struct unwind_cursor *cursor)
{
    bool knows_register = cursor->known >> ARCH_TASK_REGISTER & 1;
    go_labels_copy(walk, go_labels_find(walk, knows_register ? cursor->registers[ARCH_TASK_REGISTER] : 0));
}

void go_labels_read(const uint64_t *words, size_t word_count, struct context_reading *reading)
{
    struct cursor labels = cursor_over(words, word_count * sizeof(*words));
    while (cursor_left(&labels)) {
        uint64_t lengths = cursor_u64(&labels), key_bytes = (uint32_t)lengths, value_bytes = lengths >> 32;
        reading->is_cut |= lengths == GO_LABELS_CUT;
        if (lengths == GO_LABELS_CUT)
            continue;
        struct cursor key = cursor_take(&labels, (key_bytes + 7) / 8 * 8);
        struct cursor value = cursor_take(&labels, (value_bytes + 7) / 8 * 8);
        if (!labels.failed)
            context_reading_add_label(reading, "go_", (const char *)key.at, key_bytes, (const char *)value.at,
                                      value_bytes);
    }
}
