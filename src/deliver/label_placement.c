#include "deliver/label_placement.h"

#include <stdio.h>
#include <string.h>

#include "base/text.h"
#include "deliver/payload.h"
#include "model/attribute.h"

#define MAX_NAME_BYTES 200
/* Pyroscope refuses a profile over a longer value. */
#define MAX_VALUE_BYTES 2048

struct named_label {
    char name[MAX_NAME_BYTES + 16];
    enum label_place place;
    struct pprof_label label;
};

static struct label_rule find_rule(const struct label_placement *placement, const char *key)
{
    const struct series_rules *rules = placement->rules;
    if (intern_table_find(&placement->program_labels, key, strlen(key)) != INTERN_NONE)
        return (struct label_rule){key, rules->other_attributes, NULL};
    const struct label_rule *rule = rules->labels;
    while (rule->key && strcmp(rule->key, key) != 0)
        rule++;
    enum attribute attribute = rule->key ? ATTRIBUTE_COUNT : attribute_named(key, strlen(key));
    if (attribute == ATTRIBUTE_COUNT)
        return *rule;
    bool is_kept = attribute_formats[attribute].flags & KEPT_BY_SERIES;
    return (struct label_rule){key, is_kept ? rules->series_attributes : rules->other_attributes, NULL};
}

static void make_plain_name(char *name, const char *key)
{
    size_t length = 0;
    if (key[0] >= '0' && key[0] <= '9')
        name[length++] = '_';
    for (; *key && length < MAX_NAME_BYTES; key++) {
        char next = text_is_letter_or_digit(*key) ? *key : '_';
        /* Names that start with two underscores steer the server. */
        if (next != '_' || length != 1 || name[0] != '_')
            name[length++] = next;
    }
    name[length] = '\0';
}

/* Pyroscope stores U+FFFD, which stands for a name's invalid bytes, but no query of its own can name it. */
static size_t make_plain_value(char *value)
{
    static const char replacement[] = "\xef\xbf\xbd";
    for (char *found = value; (found = strstr(found, replacement));) {
        *found++ = '_';
        memmove(found, found + 2, strlen(found + 2) + 1);
    }
    return strlen(value);
}

static bool is_taken(const struct named_label *labels, size_t count, const char *name, const struct named_label *own)
{
    for (size_t i = 0; i < count; i++) {
        if (&labels[i] != own && strcmp(labels[i].name, name) == 0)
            return true;
    }
    return false;
}

/* "a.b" and "a/b" both become "a_b". A label that kept its own name goes on keeping it. */
static void separate_names(struct named_label *labels, size_t count, const struct pprof *profile)
{
    for (int pass = 0; pass < 2; pass++) {
        for (size_t i = count; i-- > 0;) {
            char *name = labels[i].name;
            size_t length = strlen(name);
            bool renamed = strcmp(name, pprof_string(profile, labels[i].label.key)) != 0;
            for (unsigned suffix = 2; (renamed || pass) && is_taken(labels, count, name, &labels[i]); suffix++)
                snprintf(name + length, sizeof(labels[i].name) - length, "_%u", suffix);
        }
    }
}

static size_t name_labels(const struct label_placement *placement, struct pprof *profile, size_t sample_index,
                          struct named_label *named)
{
    struct pprof_label hostname = {pprof_add_string(profile, "hostname"),
                                   pprof_add_string(profile, placement->hostname), 0};
    struct pprof_sample sample = pprof_sample_at(profile, sample_index);
    size_t count = 0;
    for (size_t i = 0; i <= sample.label_count && count < SERIES_MAX_LABELS; i++) {
        struct pprof_label label = i < sample.label_count ? sample.labels[i] : hostname;
        if (label.key == hostname.key)
            hostname.text = 0;
        const char *key = pprof_string(profile, label.key);
        struct label_rule rule = find_rule(placement, key);
        if (rule.place == LABEL_ON_SAMPLES_AS_NUMBER) {
            label = (struct pprof_label){label.key, 0, (int64_t)strtoull(pprof_string(profile, label.text), NULL, 16)};
            rule.place = LABEL_ON_SAMPLES;
        }
        bool has_value = label.text || (label.number && rule.place == LABEL_ON_SAMPLES);
        if (rule.place == LABEL_DROPPED || !key[0] || !has_value)
            continue;
        named[count] = (struct named_label){.place = rule.place, .label = label};
        if (placement->rules->plain_labels)
            make_plain_name(named[count].name, rule.new_key ?: key);
        else
            text_clean(named[count].name, MAX_NAME_BYTES, rule.new_key ?: key, MAX_NAME_BYTES);
        count++;
    }
    separate_names(named, count, profile);
    return count;
}

static int compare_names(const void *left, const void *right)
{
    return strcmp(((const struct named_label *)left)->name, ((const struct named_label *)right)->name);
}

bool label_placement_sort(struct label_placement *placement, struct pprof *profile, size_t sample_index,
                          struct placed_labels *placed)
{
    struct named_label named[SERIES_MAX_LABELS];
    size_t count = name_labels(placement, profile, sample_index, named);
    qsort(named, count, sizeof(*named), compare_names);

    struct pprof_label kept[SERIES_MAX_LABELS] = {0};
    size_t kept_count = 0;
    ARRAY_OF(char) series = {0};
    bool fits = array_reserve(&series, 1);
    for (size_t i = 0; fits && i < count; i++) {
        char value[MAX_VALUE_BYTES + 1];
        size_t length = text_clean(value, sizeof(value), pprof_string(profile, named[i].label.text), sizeof(value) + 4);
        if (placement->rules->plain_labels)
            length = make_plain_value(value);
        if (named[i].place == LABEL_ON_SAMPLES) {
            kept[kept_count].key = pprof_add_string(profile, named[i].name);
            kept[kept_count].text = pprof_add_string(profile, value);
            kept[kept_count++].number = named[i].label.number;
        } else if ((fits = array_reserve(&series, series.count + strlen(named[i].name) + length + 2))) {
            char *end = stpcpy(stpcpy(series.items + series.count, named[i].name) + 1, value) + 1;
            series.count = (size_t)(end - series.items);
        }
    }
    placed->series = fits ? intern_table_add(&placement->series, series.items, series.count) : INTERN_NONE;
    placed->sample_labels = intern_table_add(&placement->sample_labels, kept, kept_count * sizeof(*kept));
    array_clear(&series);
    return placed->series != INTERN_NONE && placed->sample_labels != INTERN_NONE && !pprof_has_failed(profile);
}

void label_placement_clear(struct label_placement *placement)
{
    intern_table_clear(&placement->program_labels);
    intern_table_clear(&placement->series);
    intern_table_clear(&placement->sample_labels);
}
