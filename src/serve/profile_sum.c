#include "serve/profile_sum.h"

#include <string.h>

#include "base/hash_table.h"
#include "base/intern_table.h"
#include "deliver/batch_manifest.h"
#include "model/attribute.h"
#include "pprof/copy.h"
#include "pprof/decode.h"
#include "pprof/encode.h"

#define BYTES_PER_LOCATION 64
#define BYTES_PER_FUNCTION 160

struct values {
    int64_t of_type[PROFILE_MAX_VALUES];
};

/* A key is this, then the labels, then the location ids. */
struct key_head {
    uint32_t label_count;
    uint32_t depth;
};

struct profile_sum {
    enum profile_kind kind;
    unsigned first_value;
    struct pprof_header header;
    struct pprof *tables; /* strings and locations, but no samples */
    struct intern_table keys;
    ARRAY_OF(struct values) values; /* by the key's number */
    ARRAY_OF(uint64_t) scratch;
    struct intern_table program_labels; /* of the batch that is being added */
};

struct profile_sum *profile_sum_new(enum profile_kind kind, const struct profile_part *part)
{
    const struct profile_format *format = &profile_formats[kind];
    struct profile_part taken = part ? *part : (struct profile_part){.value_count = format->value_count};
    struct profile_sum *sum = calloc(1, sizeof(*sum));
    if (!sum)
        return NULL;
    sum->kind = kind;
    sum->first_value = taken.first_value;
    sum->header = (struct pprof_header){.sample_types = taken.types ?: format->values + taken.first_value,
                                        .sample_type_count = taken.value_count,
                                        .default_sample_type = MIN(format->default_value, taken.value_count - 1),
                                        .period_type = taken.types ? taken.types[0] : format->period};
    if ((sum->tables = pprof_new(&sum->header)))
        return sum;
    free(sum);
    return NULL;
}

void profile_sum_free(struct profile_sum *sum)
{
    if (!sum)
        return;
    pprof_free(sum->tables);
    intern_table_clear(&sum->keys);
    array_clear(&sum->values);
    array_clear(&sum->scratch);
    free(sum);
}

static bool is_summed(const struct profile_sum *sum, const char *label)
{
    if (intern_table_find(&sum->program_labels, label, strlen(label)) != INTERN_NONE)
        return false;
    enum attribute attribute = attribute_named(label, strlen(label));
    return attribute == ATTRIBUTE_COUNT || !(attribute_formats[attribute].flags & LEFT_OUT_OF_SUMS);
}

/* NULL when out of memory. */
static struct values *find_values(struct profile_sum *sum, const struct pprof *profile, struct pprof_copier *copier,
                                  const struct pprof_sample *sample)
{
    size_t bytes =
        sizeof(struct key_head) + sample->label_count * sizeof(struct pprof_label) + sample->depth * sizeof(uint32_t);
    if (!array_reserve(&sum->scratch, bytes / sizeof(uint64_t) + 1) ||
        !array_reserve(&sum->values, sum->values.count + 1))
        return NULL;
    struct key_head *head = (struct key_head *)sum->scratch.items;
    *head = (struct key_head){0, (uint32_t)sample->depth};
    struct pprof_label *labels = (struct pprof_label *)(head + 1);
    for (size_t i = 0; i < sample->label_count; i++) {
        const struct pprof_label *label = &sample->labels[i];
        if (is_summed(sum, pprof_string(profile, label->key)))
            labels[head->label_count++] = (struct pprof_label){pprof_copy_string(copier, label->key),
                                                               pprof_copy_string(copier, label->text), label->number};
    }
    bytes -= (sample->label_count - head->label_count) * sizeof(*labels);
    uint32_t *ids = (uint32_t *)(labels + head->label_count);
    for (size_t i = 0; i < sample->depth; i++)
        ids[i] = pprof_copy_location(copier, sample->location_ids[i]);
    uint32_t number = intern_table_add(&sum->keys, head, bytes);
    if (number == sum->values.count)
        sum->values.items[sum->values.count++] = (struct values){0};
    return number == INTERN_NONE ? NULL : &sum->values.items[number];
}

/* The live heap is not summed: the latest one stands. */
static bool is_state(const struct profile_sum *sum, size_t type)
{
    size_t value = sum->first_value + type;
    return sum->kind == PROFILE_ALLOC && (value == ALLOC_VALUE_LIVE_OBJECTS || value == ALLOC_VALUE_LIVE_BYTES);
}

static int fold(struct profile_sum *sum, const struct batch *batch, int sign, struct error *error)
{
    const struct blob *blob = &batch->profiles[sum->kind];
    if (!blob->size)
        return 0;
    struct pprof *profile = pprof_decode(blob->bytes, blob->size, error);
    if (!profile)
        return -1;
    sum->header.period = pprof_get_header(profile)->period;
    size_t stored_count = pprof_get_header(profile)->sample_type_count;
    for (size_t i = 0; i < sum->values.count; i++) {
        for (size_t type = 0; type < sum->header.sample_type_count; type++)
            sum->values.items[i].of_type[type] *= !is_state(sum, type);
    }

    struct pprof_copier *copier = pprof_copier_new(sum->tables, profile);
    bool fits = copier && batch_manifest_program_labels(batch, &sum->program_labels);
    for (size_t i = 0; fits && i < pprof_sample_count(profile); i++) {
        struct pprof_sample sample = pprof_sample_at(profile, i);
        struct values *values = NULL;
        for (size_t type = 0; fits && type < sum->header.sample_type_count; type++) {
            int64_t value = sum->first_value + type < stored_count ? sample.values[sum->first_value + type] : 0;
            if (!value || (sign < 0 && is_state(sum, type)))
                continue;
            values = values ?: find_values(sum, profile, copier, &sample);
            if ((fits = values != NULL))
                values->of_type[type] += sign * value;
        }
    }
    intern_table_clear(&sum->program_labels);
    pprof_copier_free(copier);
    pprof_free(profile);
    return fits && !pprof_has_failed(sum->tables) ? 0 : error_no_memory(error);
}

int profile_sum_add(struct profile_sum *sum, const struct batch *batch, struct error *error)
{
    return fold(sum, batch, 1, error);
}

int profile_sum_subtract(struct profile_sum *sum, const struct batch *snapshot, struct error *error)
{
    return fold(sum, snapshot, -1, error);
}

size_t profile_sum_bytes(const struct profile_sum *sum)
{
    return array_bytes(&sum->keys.words) + array_bytes(&sum->keys.entries) + array_bytes(&sum->values) +
           pprof_location_count(sum->tables) * BYTES_PER_LOCATION +
           pprof_function_count(sum->tables) * BYTES_PER_FUNCTION;
}

/* A thread's time is divided among its sampled stacks, and differently at the window's end than in a snapshot, which
 * leaves some differences below zero. Those are dropped, and the thread's others shrink to keep its total. */
struct thread_total {
    int64_t tid;
    struct values all;
    struct values positive;
};

static struct pprof_sample sample_at(const struct profile_sum *sum, uint32_t number)
{
    const struct key_head *head = intern_table_at(&sum->keys, number);
    const struct pprof_label *labels = (const struct pprof_label *)(head + 1);
    return (struct pprof_sample){(const uint32_t *)(labels + head->label_count), head->depth,
                                 sum->values.items[number].of_type, labels, head->label_count};
}

static int64_t thread_of(const struct pprof_sample *sample, uint32_t tid_key)
{
    for (size_t i = 0; i < sample->label_count; i++) {
        if (sample->labels[i].key == tid_key)
            return sample->labels[i].number;
    }
    return 0;
}

static bool total_threads(const struct profile_sum *sum, uint32_t tid_key, struct hash_table *threads)
{
    for (uint32_t number = 0; number < sum->values.count; number++) {
        struct pprof_sample sample = sample_at(sum, number);
        struct thread_total *thread = hash_table_insert(threads, &(int64_t){thread_of(&sample, tid_key)}, NULL);
        if (!thread)
            return false;
        for (size_t type = 0; type < PROFILE_MAX_VALUES; type++) {
            thread->all.of_type[type] += sample.values[type];
            thread->positive.of_type[type] += MAX(sample.values[type], 0);
        }
    }
    return true;
}

static int64_t share_of(int64_t value, int64_t total, int64_t positive_total)
{
    if (value <= 0 || total <= 0)
        return 0;
    return (int64_t)(((__int128)value * total + positive_total / 2) / positive_total);
}

static bool copy_samples(const struct profile_sum *sum, struct pprof_copier *copier)
{
    struct hash_table threads = HASH_TABLE_OF(struct thread_total, tid);
    uint32_t tid_key = pprof_find_string(sum->tables, "tid");
    bool fits = total_threads(sum, tid_key, &threads);
    for (uint32_t number = 0; fits && number < sum->values.count; number++) {
        struct pprof_sample sample = sample_at(sum, number);
        const struct thread_total *thread = hash_table_find(&threads, &(int64_t){thread_of(&sample, tid_key)});
        int64_t values[PROFILE_MAX_VALUES];
        bool empty = true;
        for (size_t type = 0; type < PROFILE_MAX_VALUES; type++) {
            values[type] = share_of(sample.values[type], thread->all.of_type[type], thread->positive.of_type[type]);
            empty &= !values[type];
        }
        sample.values = values;
        if (!empty)
            pprof_copy_sample(copier, &sample);
    }
    hash_table_clear(&threads);
    return fits;
}

int profile_sum_encode(const struct profile_sum *sum, uint64_t start_ns, uint64_t duration_ns, struct blob *gzipped,
                       struct error *error)
{
    struct pprof *profile = pprof_new(&sum->header);
    struct pprof_copier *copier = profile ? pprof_copier_new(profile, sum->tables) : NULL;
    if (profile)
        pprof_set_time(profile, (int64_t)start_ns, (int64_t)duration_ns);
    int result = copier && copy_samples(sum, copier) ? pprof_encode(profile, gzipped, error) : error_no_memory(error);
    pprof_copier_free(copier);
    pprof_free(profile);
    return result;
}
