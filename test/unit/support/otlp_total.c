#include "support/otlp_total.h"

#include "pprof/decode.h"
#include "pprof/wire.h"
#include "support/random_profile.h"
#include "support/test.h"

/* `path` is of field numbers, and ends in 0. */
static uint64_t sum_at(struct wire wire, const unsigned *path)
{
    uint64_t sum = 0;
    if (!*path)
        assert_true(wire_read_varint(&wire, &sum));
    for (struct wire_field field; *path && wire_read_field(&wire, &field);)
        sum += field.number == *path ? sum_at(field.body, path + 1) : 0;
    return sum;
}

uint64_t otlp_total_of_request(struct blob request)
{
    static const unsigned path_of_values[] = {1, 2, 2, 2, 4, 0};
    return sum_at((struct wire){request.bytes, request.bytes + request.size}, path_of_values);
}

uint64_t otlp_total_of_batch(const struct batch *batch)
{
    uint64_t sum = 0;
    for (int kind = 0; kind < PROFILE_COUNT; kind++) {
        struct pprof *profile = pprof_decode(batch->profiles[kind].bytes, batch->profiles[kind].size, NULL);
        assert_non_null(profile);
        for (size_t type = 0; type < profile_formats[kind].value_count; type++)
            sum += profile_total(profile, type);
        pprof_free(profile);
    }
    return sum;
}
