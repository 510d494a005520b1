#include "pprof/size_limits.h"

/* Profiles shrink 3 to 30 times, and bombs about 1,000 times. The allowance covers a small, very repetitive profile. */
#define MAX_RATIO 200
#define ALLOWANCE_BYTES (16 * MIB)

int size_limits_check(size_t consumed_bytes, size_t unpacked_bytes, struct error *error)
{
    if (unpacked_bytes > PROFILE_MAX_BYTES)
        return error_set(error, "unpacks to more than the limit of %llu MiB", PROFILE_MAX_BYTES / MIB);
    if (unpacked_bytes > ALLOWANCE_BYTES + MAX_RATIO * consumed_bytes)
        return error_set(error, "unpacks to over %d times its size, like a decompression bomb", MAX_RATIO);
    return 0;
}
