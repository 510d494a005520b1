#include "batch/program_labels.h"

#include <stdio.h>
#include <string.h>

#include "batch/json_fields.h"
#include "batch/process_labels.h"
#include "model/window.h"

#define NAME_BYTES (2 * PROGRAM_LABEL_KEY_BYTES)

void program_labels_clear(struct program_labels *labels)
{
    intern_table_clear(&labels->taken);
    intern_table_clear(&labels->names);
}

static void take_key(void *context, const char *key, const char *value UNUSED)
{
    struct program_labels *labels = context;
    labels->failed |= intern_table_add(&labels->taken, key, strlen(key)) == INTERN_NONE;
}

static void take_keys_of(struct program_labels *labels, const struct sample_set *set)
{
    for (uint32_t i = 0; set && i < sample_set_thread_count(set); i++) {
        const struct process_identity *process = sample_set_thread(set, i)->process;
        if (!i || process != sample_set_thread(set, i - 1)->process)
            process_labels_visit(process, labels->settings, take_key, labels);
    }
}

static bool is_taken(struct program_labels *labels, const char *name)
{
    for (int kind = 0; !labels->knows_taken && kind < PROFILE_COUNT; kind++) {
        const struct sample_set *set = labels->closed->sets[kind];
        take_keys_of(labels, set);
        take_keys_of(labels, set ? sample_set_tasks(set) : NULL);
    }
    labels->knows_taken = true;
    return label_key_is_reserved(name) || intern_table_find(&labels->taken, name, strlen(name)) != INTERN_NONE;
}

static bool admit(struct program_labels *labels, const char *name)
{
    if (intern_table_find(&labels->names, name, strlen(name)) != INTERN_NONE)
        return true;
    if (intern_table_count(&labels->names) == MAX_PROGRAM_LABEL_KEYS || is_taken(labels, name)) {
        labels->is_full = true;
        return false;
    }
    labels->failed |= intern_table_add(&labels->names, name, strlen(name)) == INTERN_NONE;
    return !labels->failed;
}

void program_labels_visit(struct program_labels *labels, const char *text, program_label_visitor *visit, void *context)
{
    struct program_label label;
    for (const char *rest = text; sample_context_next_label(&rest, &label);) {
        char name[NAME_BYTES];
        snprintf(name, sizeof(name), "%.*s%s", is_taken(labels, label.key) ? (int)strcspn(text, "\n") : 0, text,
                 label.key);
        if (admit(labels, name))
            visit(context, name, label.value);
    }
}

void program_labels_add_gap(const struct program_labels *labels, struct coverage *coverage)
{
    _Static_assert(MAX_PROGRAM_LABEL_KEYS == 64, "the gap tells of it");
    static const struct coverage_gap full = {PROFILES_ALL, COVERAGE_PARTIAL,
                                             "some of the programs' own labels: a batch has room for 64 keys", NULL};
    if (labels->is_full)
        coverage_add(coverage, NULL, &full);
}

json_t *program_labels_json(const struct program_labels *labels, bool *failed)
{
    *failed |= labels->failed;
    json_t *names = json_array();
    for (uint32_t i = 0; i < intern_table_count(&labels->names); i++)
        json_append(names, json_string(intern_table_at(&labels->names, i)), failed);
    return names;
}
