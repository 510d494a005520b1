#include "pprof/gzip.h"

#include <string.h>
#define ZLIB_CONST
#include <zlib.h>

#include "base/array.h"

#define GZIP_WINDOW_BITS (15 + 16)

bool gzip_has_magic(const void *bytes, size_t size)
{
    return size >= 2 && memcmp(bytes, "\x1f\x8b", 2) == 0;
}

int gzip_unpack(const void *bytes, size_t size, struct blob *plain, struct error *error)
{
    if (size > PROFILE_MAX_BYTES)
        return error_set(error, "larger than the limit of %llu MiB", PROFILE_MAX_BYTES / MIB);
    z_stream zlib = {.next_in = bytes, .avail_in = (uInt)size};
    if (inflateInit2(&zlib, GZIP_WINDOW_BITS) != Z_OK)
        return error_no_memory(error);
    ARRAY_OF(uint8_t) output = {0};
    size_t step = MIN(size * 4 + 4 * KIB, MIB);
    int result = 0;
    while (!result) {
        if (!array_reserve(&output, output.count + step)) {
            result = error_no_memory(error);
            break;
        }
        zlib.next_out = output.items + output.count;
        zlib.avail_out = (uInt)step;
        int status = inflate(&zlib, Z_NO_FLUSH);
        output.count += step - zlib.avail_out;
        if (size_limits_check(size - zlib.avail_in, output.count, error))
            result = -1;
        else if (status == Z_STREAM_END && !zlib.avail_in)
            break;
        else if (status == Z_STREAM_END)
            inflateReset(&zlib);
        else if (status == Z_BUF_ERROR)
            result = error_set(error, "truncated gzip data");
        else if (status != Z_OK)
            result = error_set(error, "corrupt gzip data: %s", zlib.msg ? zlib.msg : zError(status));
    }
    inflateEnd(&zlib);
    if (result)
        array_clear(&output);
    *plain = (struct blob){output.items, output.count};
    return result;
}

ssize_t gzip_unpack_start(const void *bytes, size_t size, void *plain, size_t plain_bytes)
{
    z_stream zlib = {.next_in = bytes, .avail_in = (uInt)size, .next_out = plain, .avail_out = (uInt)plain_bytes};
    if (inflateInit2(&zlib, GZIP_WINDOW_BITS) != Z_OK)
        return -1;
    int status = inflate(&zlib, Z_SYNC_FLUSH);
    inflateEnd(&zlib);
    return status == Z_OK || status == Z_STREAM_END ? (ssize_t)zlib.total_out : -1;
}

int gzip_pack(const void *bytes, size_t size, struct blob *packed, struct error *error)
{
    z_stream zlib = {.next_in = bytes, .avail_in = (uInt)size};
    if (deflateInit2(&zlib, Z_BEST_SPEED, Z_DEFLATED, GZIP_WINDOW_BITS, 8, Z_DEFAULT_STRATEGY) != Z_OK)
        return error_no_memory(error);
    zlib.avail_out = (uInt)deflateBound(&zlib, size);
    uint8_t *output = zlib.next_out = malloc(zlib.avail_out);
    bool is_done = output && deflate(&zlib, Z_FINISH) == Z_STREAM_END;
    if (is_done)
        *packed = (struct blob){realloc(output, zlib.total_out) ?: output, zlib.total_out};
    else
        free(output);
    deflateEnd(&zlib);
    return is_done ? 0 : error_no_memory(error);
}
