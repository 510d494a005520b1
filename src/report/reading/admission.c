#include "report/reading/admission.h"

#include <string.h>

/* Half of the range, so that the difference from a base fits as well. */
#define MAX_MAGNITUDE (INT64_MAX / 2)

int admission_check_unit(const struct catalog *catalog, uint32_t number, const struct value_type *type,
                         struct error *error)
{
    const char *unit = catalog_text(catalog, catalog->types[number].unit);
    if (strcmp(unit, type->unit) != 0)
        return error_set(error, "counts %s in %s, which cannot be added to the %s of another input", type->type,
                         type->unit, unit);
    return 0;
}

int admission_add_magnitude(int64_t *magnitude, int64_t value, const struct value_type *type, struct error *error)
{
    if (value == INT64_MIN || llabs(value) > MAX_MAGNITUDE - *magnitude)
        return error_set(error, "the values of %s are too large to add up", type->type);
    *magnitude += llabs(value);
    return 0;
}

/* NULL for a type that batches do not have. */
static const char *unit_in_batches(const char *type)
{
    for (size_t kind = 0; kind < PROFILE_COUNT; kind++)
        for (size_t i = 0; i < profile_formats[kind].value_count; i++)
            if (strcmp(profile_formats[kind].values[i].type, type) == 0)
                return profile_formats[kind].values[i].unit;
    return NULL;
}

static int check_type(const struct recording *recording, const struct pprof *profile, size_t index, bool is_batch,
                      const struct report_query *query, struct error *error)
{
    const struct value_type *type = &pprof_get_header(profile)->sample_types[index];
    uint32_t number = catalog_find_type(recording->catalog, type->type);
    /* A batch answers to the format, not to earlier inputs, or a bad first one would shut out all the good ones. */
    const char *unit = is_batch ? unit_in_batches(type->type) : NULL;
    if (unit && strcmp(unit, type->unit) != 0)
        return error_set(error, "counts %s in %s instead of %s", type->type, type->unit, unit);
    if (!unit && number != NO_TYPE && admission_check_unit(recording->catalog, number, type, error))
        return -1;
    if (query->type && strcmp(query->type, type->type) != 0)
        return 0;
    int64_t magnitude = number == NO_TYPE ? 0 : recording->types[number].magnitude;
    for (size_t i = 0; i < pprof_sample_count(profile); i++)
        if (admission_add_magnitude(&magnitude, pprof_sample_at(profile, i).values[index], type, error))
            return -1;
    return 0;
}

int admission_check(const struct recording *recording, const struct input_contents *contents,
                    const struct report_query *query, struct error *error)
{
    for (size_t i = 0; i < contents->profile_count; i++)
        for (size_t type = 0; type < pprof_get_header(contents->profiles[i])->sample_type_count; type++)
            if (check_type(recording, contents->profiles[i], type, contents->manifest != NULL, query, error))
                return -1;
    return 0;
}
