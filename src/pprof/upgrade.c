#include "pprof/upgrade.h"

#include <string.h>

#include "base/macros.h"
#include "pprof/copy.h"
#include "pprof/decode.h"

static const struct {
    const char *from;
    struct value_type to;
} successors[] = {
    {"alloc_objects", {"touched_pages", "count"}},
    {"alloc_space", {"touched_space", "bytes"}},
};

/* The appended types follow the profile's own, in this order. */
struct additions {
    size_t count;
    size_t from[ARRAY_LENGTH(successors)];
    struct value_type types[ARRAY_LENGTH(successors)];
};

static struct additions find_additions(const struct pprof *profile)
{
    struct additions additions = {0};
    for (size_t i = 0; i < ARRAY_LENGTH(successors); i++) {
        int from = pprof_find_sample_type(profile, successors[i].from);
        if (from < 0 || pprof_find_sample_type(profile, successors[i].to.type) >= 0)
            continue;
        additions.from[additions.count] = (size_t)from;
        additions.types[additions.count++] = successors[i].to;
    }
    if (pprof_get_header(profile)->sample_type_count + additions.count > PPROF_MAX_SAMPLE_TYPES)
        additions.count = 0;
    return additions;
}

static struct pprof_label page_fault_label(const struct pprof *profile)
{
    return (struct pprof_label){pprof_find_string(profile, "source"), pprof_find_string(profile, "pagefault"), 0};
}

static bool has_label(const struct pprof_sample *sample, struct pprof_label label)
{
    for (size_t i = 0; label.key && label.text && i < sample->label_count; i++)
        if (sample->labels[i].key == label.key && sample->labels[i].text == label.text)
            return true;
    return false;
}

bool pprof_counts_faults_as_allocations(const struct pprof *profile)
{
    struct pprof_label label = page_fault_label(profile);
    size_t count = label.text && find_additions(profile).count ? pprof_sample_count(profile) : 0;
    for (size_t i = 0; i < count; i++) {
        struct pprof_sample sample = pprof_sample_at(profile, i);
        if (has_label(&sample, label))
            return true;
    }
    return false;
}

static void copy_samples(struct pprof_copier *copier, const struct pprof *old, const struct additions *additions)
{
    size_t old_count = pprof_get_header(old)->sample_type_count;
    struct pprof_label label = page_fault_label(old);
    /* Readers take the first mapping for the main program. */
    if (pprof_mapping_count(old))
        pprof_copy_mapping(copier, 1);
    for (size_t i = 0; i < pprof_sample_count(old); i++) {
        struct pprof_sample sample = pprof_sample_at(old, i);
        int64_t values[PPROF_MAX_SAMPLE_TYPES] = {0};
        memcpy(values, sample.values, old_count * sizeof(*values));
        size_t moved = has_label(&sample, label) ? additions->count : 0;
        for (size_t added = 0; added < moved; added++) {
            values[old_count + added] = values[additions->from[added]];
            values[additions->from[added]] = 0;
        }
        sample.values = values;
        pprof_copy_sample(copier, &sample);
    }
}

struct pprof *pprof_upgrade_alloc(struct pprof *profile, struct error *error)
{
    struct additions additions = profile ? find_additions(profile) : (struct additions){0};
    if (!additions.count)
        return profile;
    struct pprof_header header = *pprof_get_header(profile);
    struct value_type types[PPROF_MAX_SAMPLE_TYPES];
    memcpy(types, header.sample_types, header.sample_type_count * sizeof(*types));
    memcpy(types + header.sample_type_count, additions.types, additions.count * sizeof(*types));
    header.sample_types = types;
    header.sample_type_count += additions.count;

    struct pprof *upgraded = pprof_new(&header);
    struct pprof_copier *copier = upgraded ? pprof_copier_new(upgraded, profile) : NULL;
    if (copier)
        copy_samples(copier, profile, &additions);
    if (!copier || pprof_has_failed(upgraded)) {
        pprof_free(upgraded);
        upgraded = NULL;
        error_no_memory(error);
    }
    pprof_copier_free(copier);
    pprof_free(profile);
    return upgraded;
}
