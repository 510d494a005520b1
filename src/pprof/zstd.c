#include "pprof/zstd.h"

#include <endian.h>
#include <string.h>
#include <zstd.h>

#include "base/array.h"
#include "pprof/size_limits.h"

bool zstd_has_magic(const void *bytes, size_t size)
{
    uint32_t magic;
    if (size < sizeof(magic))
        return false;
    memcpy(&magic, bytes, sizeof(magic));
    /* pzstd starts with a skippable frame. */
    return le32toh(magic) == ZSTD_MAGICNUMBER ||
           (le32toh(magic) & ZSTD_MAGIC_SKIPPABLE_MASK) == ZSTD_MAGIC_SKIPPABLE_START;
}

int zstd_unpack(const void *bytes, size_t size, struct blob *plain, struct error *error)
{
    ZSTD_DStream *stream = ZSTD_createDStream();
    ZSTD_inBuffer input = {bytes, size, 0};
    ARRAY_OF(uint8_t) output = {0};
    size_t step = ZSTD_DStreamOutSize();
    int result = stream ? 0 : error_no_memory(error);
    while (!result) {
        if (!array_reserve(&output, output.count + step)) {
            result = error_no_memory(error);
            break;
        }
        ZSTD_outBuffer room = {output.items + output.count, step, 0};
        size_t status = ZSTD_decompressStream(stream, &room, &input);
        output.count += room.pos;
        if (ZSTD_isError(status))
            result = error_set(error, "corrupt zstd data: %s", ZSTD_getErrorName(status));
        else if (size_limits_check(input.pos, output.count, error))
            result = -1;
        else if (input.pos == size && !status)
            break;
        else if (input.pos == size && room.pos < step)
            result = error_set(error, "truncated zstd data");
    }
    ZSTD_freeDStream(stream);
    if (result)
        array_clear(&output);
    *plain = (struct blob){output.items, output.count};
    return result;
}
