/* Folded stacks: one line for each distinct run of names, sorted. A comparison has two numbers, the base's first. */
#include <inttypes.h>
#include <string.h>

#include "report/report.h"

struct folded_line {
    uint32_t names; /* the leaf first */
    int64_t values[2];
};

struct folder {
    struct catalog *catalog;
    struct intern_table name_lists;
    ARRAY_OF(struct folded_line) lines;
    ARRAY_OF(uint32_t) scratch;
};

static bool add_series(struct folder *folder, const struct recording *recording, const struct series *series)
{
    struct catalog *catalog = folder->catalog;
    const uint32_t *frames = catalog_stack_frames(catalog, series->key.stack);
    size_t depth = catalog_stack_depth(catalog, series->key.stack);
    if (!array_reserve(&folder->scratch, depth) || !folder->scratch.items)
        return false;
    for (size_t i = 0; i < depth; i++)
        folder->scratch.items[i] = catalog_frame(catalog, frames[i])->key.name;
    uint32_t names = intern_table_add(&folder->name_lists, folder->scratch.items, depth * sizeof(uint32_t));
    if (names == INTERN_NONE ||
        (names == folder->lines.count && !array_push(&folder->lines, (struct folded_line){.names = names})))
        return false;
    folder->lines.items[names].values[recording->is_base] += recording_value(recording, series);
    return true;
}

static const uint32_t *names_of(const struct folder *folder, const struct folded_line *line, size_t *depth)
{
    *depth = intern_table_size(&folder->name_lists, line->names) / sizeof(uint32_t);
    return intern_table_at(&folder->name_lists, line->names);
}

static int compare_lines(const void *first, const void *second, void *context)
{
    const struct folder *folder = context;
    size_t left_a, left_b;
    const uint32_t *a = names_of(folder, first, &left_a), *b = names_of(folder, second, &left_b);
    for (; left_a && left_b; left_a--, left_b--)
        if (a[left_a - 1] != b[left_b - 1])
            return strcmp(catalog_text(folder->catalog, a[left_a - 1]), catalog_text(folder->catalog, b[left_b - 1]));
    return (left_a > 0) - (left_b > 0);
}

/* The format has no way to quote its separator. */
static void print_name(const char *name, FILE *stream)
{
    for (; *name; name++)
        putc_unlocked(*name == ';' ? ':' : *name, stream);
}

static void print_lines(const struct folder *folder, const struct report *report, FILE *stream)
{
    double scale = recording_base_scale(&report->recording, &report->base, report->recording.default_type);
    for (size_t i = 0; i < folder->lines.count; i++) {
        const struct folded_line *line = &folder->lines.items[i];
        size_t depth;
        const uint32_t *names = names_of(folder, line, &depth);
        while (depth--) {
            print_name(catalog_text(folder->catalog, names[depth]), stream);
            putc_unlocked(depth ? ';' : ' ', stream);
        }
        if (report_has_base(report))
            fprintf(stream, "%" PRId64 " ", recording_scale_value(line->values[1], scale));
        fprintf(stream, "%" PRId64 "\n", line->values[0]);
    }
}

int report_write_folded(struct report *report, FILE *stream, struct error *error)
{
    struct folder folder = {.catalog = &report->catalog};
    const struct recording *sides[] = {&report->recording, &report->base};
    bool ok = true;
    for (size_t side = 0; side < ARRAY_LENGTH(sides); side++) {
        for (size_t i = 0; ok && i < sides[side]->series.count; i++) {
            const struct series *series = recording_series(sides[side], i);
            if (series->key.type == report->recording.default_type && recording_value(sides[side], series))
                ok = add_series(&folder, sides[side], series) && !report->catalog.failed;
        }
    }
    if (ok && folder.lines.count) {
        qsort_r(folder.lines.items, folder.lines.count, sizeof(*folder.lines.items), compare_lines, &folder);
        print_lines(&folder, report, stream);
    }
    intern_table_clear(&folder.name_lists);
    array_clear(&folder.lines);
    array_clear(&folder.scratch);
    return ok ? 0 : error_no_memory(error);
}
