#include "symbol/mini_debug_info.h"

#include <errno.h>
#include <lzma.h>

#include "base/array.h"
#include "base/macros.h"
#include "elf/read_buffer.h"

#define RUN_BYTES (64 * KIB)
/* The decoder reserves the dictionary that `xz -9` asks for, but touches only as much as it writes. */
#define MAX_XZ_RESERVED_BYTES (80 * MIB)

struct elf_file *mini_debug_info_open(const struct elf_file *file, size_t max_bytes, struct error *error)
{
    struct elf_range section;
    if (!elf_file_section(file, ".gnu_debugdata", &section)) {
        error_set_errno(error, ENOENT, "no .gnu_debugdata");
        return NULL;
    }
    struct read_buffer input = read_buffer_over(file, section, 0);
    ARRAY_OF(uint8_t) image = {0};
    lzma_stream stream = LZMA_STREAM_INIT;
    lzma_ret status = lzma_stream_decoder(&stream, MAX_XZ_RESERVED_BYTES, 0);
    while (status == LZMA_OK && image.count <= max_bytes && stream.total_in <= max_bytes &&
           array_reserve(&image, image.count + RUN_BYTES)) {
        if (!stream.avail_in) {
            struct cursor run = read_buffer_at(&input, stream.total_in, RUN_BYTES);
            stream.next_in = run.at;
            stream.avail_in = cursor_left(&run);
        }
        stream.next_out = image.items + image.count;
        stream.avail_out = RUN_BYTES;
        status = lzma_code(&stream, LZMA_RUN);
        image.count = stream.total_out;
    }
    lzma_end(&stream);
    read_buffer_clear(&input);
    struct elf_file *embedded = NULL;
    if (status == LZMA_STREAM_END && image.items)
        embedded = elf_file_from_memory(image.items, image.count, error);
    else
        error_set_errno(error, status == LZMA_OK || status == LZMA_MEM_ERROR ? E2BIG : ENOEXEC,
                        "cannot unpack .gnu_debugdata");
    array_clear(&image);
    return embedded;
}
