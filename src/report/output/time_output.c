#include "report/output/time_output.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "report/output/words.h"

#define NOTABLE_SHARE 0.05

double time_output_untimed_share(const struct recording *recording, uint32_t type)
{
    const struct recorded_type *recorded = &recording->types[type];
    return recorded->magnitude ? fmin(recorded->untimed / (double)recorded->magnitude, 1) : 0;
}

uint32_t time_output_untimed_text(const struct recording *recording, uint32_t chosen_type)
{
    struct catalog *catalog = recording->catalog;
    char list[400] = "", sentence[500];
    for (uint32_t type = 0; type < catalog->type_count; type++) {
        double share = time_output_untimed_share(recording, type);
        bool is_count = strcmp(catalog_text(catalog, catalog->types[type].unit), "count") == 0;
        if (share >= NOTABLE_SHARE && (chosen_type == NO_TYPE ? !is_count : type == chosen_type))
            snprintf(list + strlen(list), sizeof(list) - strlen(list), "%s%s of %s", list[0] ? ", " : "",
                     words_share(round(1000 * share), 1000).text, catalog_text(catalog, catalog->types[type].name));
    }
    snprintf(sentence, sizeof(sentence), "Without times, so spread over its window: %s.", list);
    return list[0] ? catalog_add_text(catalog, sentence) : 0;
}

static int64_t in_us(int64_t ns)
{
    return ns / (int64_t)NS_PER_US;
}

void time_output_put_slices(const struct recording *recording, int64_t origin_ns, FILE *stream)
{
    const struct recorded_slices *slices = &recording->slices;
    fprintf(stream, ",\n\"firstTimedWindow\":%" PRIu32 ",\n\"untimedInputs\":%zu,\n\"slices\":[", slices->first_window,
            slices->untimed_inputs);
    int64_t last_us = 0;
    for (size_t i = 0; i < slices->all.count; i++) {
        const struct slice *slice = &slices->all.items[i];
        if (!i || slice->owner != slice[-1].owner || slice->count_series != slice[-1].count_series ||
            slice->window != slice[-1].window)
            fprintf(stream, "%s[%" PRIu32 ",%" PRId32 ",%" PRIu32, i ? "]," : "", slice->owner,
                    (int32_t)slice->count_series, slice->window);
        int64_t start_us = in_us(slice->start_ns - origin_ns);
        int64_t length_us = in_us(slice->start_ns + slice->length_ns - origin_ns) - start_us;
        bool is_its_length = length_us && fabs(slice->amount - (double)slice->length_ns) < 1;
        int64_t detail =
            slice->timing == TIMING_SAMPLED ? in_us(slice->sample_ns - origin_ns) - start_us : slice->waker_tid;
        fprintf(stream, ",%" PRId64 ",%" PRId64 ",%.0f,%.4g,%d,%" PRId64, start_us - last_us, length_us,
                is_its_length ? -1 : slice->amount, isfinite(slice->count) ? slice->count : 0, slice->timing, detail);
        last_us = start_us;
    }
    fputs(slices->all.count ? "]]" : "]", stream);
}
