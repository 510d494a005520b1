#include "pprof/copy.h"

#include "base/array.h"

struct pprof_copier {
    struct pprof *to;
    const struct pprof *from;
    /* By index or id in `from`; 0 until copied. */
    uint32_t *strings, *mappings, *functions, *locations;
    ARRAY_OF(struct pprof_line) lines;
    ARRAY_OF(uint32_t) stack;
    ARRAY_OF(struct pprof_label) labels;
};

struct pprof_copier *pprof_copier_new(struct pprof *to, const struct pprof *from)
{
    struct pprof_copier *copier = calloc(1, sizeof(*copier));
    if (!copier)
        return NULL;
    copier->to = to;
    copier->from = from;
    copier->strings = calloc(pprof_string_count(from), sizeof(uint32_t));
    copier->mappings = calloc(pprof_mapping_count(from) + 1, sizeof(uint32_t));
    copier->functions = calloc(pprof_function_count(from) + 1, sizeof(uint32_t));
    copier->locations = calloc(pprof_location_count(from) + 1, sizeof(uint32_t));
    if (copier->strings && copier->mappings && copier->functions && copier->locations)
        return copier;
    pprof_copier_free(copier);
    return NULL;
}

void pprof_copier_free(struct pprof_copier *copier)
{
    if (!copier)
        return;
    free(copier->strings);
    free(copier->mappings);
    free(copier->functions);
    free(copier->locations);
    array_clear(&copier->lines);
    array_clear(&copier->stack);
    array_clear(&copier->labels);
    free(copier);
}

uint32_t pprof_copy_string(struct pprof_copier *copier, uint32_t index)
{
    if (index && !copier->strings[index])
        copier->strings[index] = pprof_add_string(copier->to, pprof_string(copier->from, index));
    return copier->strings[index];
}

uint32_t pprof_copy_mapping(struct pprof_copier *copier, uint32_t id)
{
    if (id && !copier->mappings[id]) {
        struct pprof_mapping mapping = *pprof_mapping_at(copier->from, id);
        mapping.file_name = pprof_copy_string(copier, mapping.file_name);
        mapping.build_id = pprof_copy_string(copier, mapping.build_id);
        copier->mappings[id] = pprof_add_mapping(copier->to, &mapping);
    }
    return copier->mappings[id];
}

static uint32_t copy_function(struct pprof_copier *copier, uint32_t id)
{
    if (id && !copier->functions[id]) {
        struct pprof_function function = *pprof_function_at(copier->from, id);
        function.name = pprof_copy_string(copier, function.name);
        function.system_name = pprof_copy_string(copier, function.system_name);
        function.file_name = pprof_copy_string(copier, function.file_name);
        copier->functions[id] = pprof_add_function(copier->to, &function);
    }
    return copier->functions[id];
}

uint32_t pprof_copy_location(struct pprof_copier *copier, uint32_t id)
{
    if (!id || copier->locations[id])
        return copier->locations[id];
    struct pprof_location location = pprof_location_at(copier->from, id);
    if (!array_reserve(&copier->lines, location.line_count)) {
        pprof_mark_failed(copier->to);
        return 0;
    }
    for (size_t i = 0; i < location.line_count; i++)
        copier->lines.items[i] =
            (struct pprof_line){copy_function(copier, location.lines[i].function_id), location.lines[i].line};
    return copier->locations[id] = pprof_add_location(copier->to, pprof_copy_mapping(copier, location.mapping_id),
                                                      location.address, copier->lines.items, location.line_count);
}

void pprof_copy_sample(struct pprof_copier *copier, const struct pprof_sample *sample)
{
    if (!array_reserve(&copier->stack, sample->depth) || !array_reserve(&copier->labels, sample->label_count)) {
        pprof_mark_failed(copier->to);
        return;
    }
    /* Root first: readers take the first mapping for the main program, and a stack's root usually lies in it. */
    for (size_t i = sample->depth; i-- > 0;)
        copier->stack.items[i] = pprof_copy_location(copier, sample->location_ids[i]);
    for (size_t i = 0; i < sample->label_count; i++) {
        struct pprof_label label = sample->labels[i];
        label.key = pprof_copy_string(copier, label.key);
        label.text = pprof_copy_string(copier, label.text);
        copier->labels.items[i] = label;
    }
    pprof_add_sample(copier->to, &(struct pprof_sample){copier->stack.items, sample->depth, sample->values,
                                                        copier->labels.items, sample->label_count});
}
