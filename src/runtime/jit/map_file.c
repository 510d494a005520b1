#include "runtime/jit/map_file.h"

#include <ctype.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <xxhash.h>

#include "base/macros.h"
#include "elf/safe_file.h"

#define PIECE_BYTES (32 * KIB)
#define MOST_PIECES 256
/* A file that is endless, or is begun anew again and again, is read at 4 MiB a second after the first 512 MiB. */
#define NS_PER_BYTE (NS_PER_S / (4 * MIB))
#define BURST_NS (512 * MIB * NS_PER_BYTE)

#define JITDUMP_MAGIC 0x4a695444
#define JITDUMP_OWN_CLOCK 1
#define JITDUMP_CODE_LOAD 0

struct jitdump_header {
    uint32_t magic, version, size, machine, unused, pid;
    uint64_t time, flags;
};

/* The name follows, and then the code. */
struct jitdump_load {
    uint32_t kind, size;
    uint64_t time_ns;
    uint32_t pid, tid;
    uint64_t address, code_address, code_size, serial;
};

static bool take_hexadecimal(const char *line, size_t length, size_t *at, uint64_t *number)
{
    *at += length - *at > 2 && line[*at] == '0' && line[*at + 1] == 'x' ? 2 : 0;
    size_t first = *at;
    for (*number = 0; *at < length && isxdigit((unsigned char)line[*at]); ++*at)
        *number = *number << 4 | (uint64_t)(line[*at] <= '9' ? line[*at] - '0' : (line[*at] | 0x20) - 'a' + 10);
    size_t digits = *at - first;
    bool ends = *at < length && isblank((unsigned char)line[*at]);
    while (*at < length && isblank((unsigned char)line[*at]))
        ++*at;
    return ends && digits >= 1 && digits <= 16;
}

bool map_file_parse_line(const char *line, size_t length, struct jit_code *code)
{
    size_t at = 0;
    uint64_t size;
    length -= length && line[length - 1] == '\r';
    if (!take_hexadecimal(line, length, &at, &code->start) || !take_hexadecimal(line, length, &at, &size) ||
        size > UINT32_MAX)
        return false;
    code->size = (uint32_t)size;
    code->name_offset = at;
    code->name_bytes = (uint32_t)(length - at);
    return at < length;
}

static size_t kept_name_bytes(const struct jit_code *code)
{
    _Static_assert(RUNTIME_NAME_MAX_BYTES <= PIECE_BYTES / 2, "a piece holds all that is kept of a name");
    return MIN(code->name_bytes, RUNTIME_NAME_MAX_BYTES - 1);
}

static void add_code(struct map_file *file, struct jit_code *code, const char *name)
{
    code->name_hash = XXH3_64bits(name, kept_name_bytes(code));
    file->overflowed |= !code_index_add(&file->index, code);
}

static void start_over(struct map_file *file)
{
    code_index_clear(&file->index);
    file->offset = 0;
    file->in_long_line = false;
}

/* These two return how far to move on; 0 waits for more to be written. */

static uint64_t take_lines(struct map_file *file, const char *text, size_t size, uint64_t now_ns)
{
    size_t start = 0;
    for (const char *end; (end = memchr(text + start, '\n', size - start)); start = (size_t)(end - text) + 1) {
        struct jit_code code = {.not_before_ns = file->read_ns, .not_after_ns = now_ns};
        if (!file->in_long_line && map_file_parse_line(text + start, (size_t)(end - text) - start, &code)) {
            const char *name = text + start + code.name_offset;
            code.name_offset += file->offset + start;
            add_code(file, &code, name);
        }
        file->in_long_line = false;
    }
    file->in_long_line |= !start && size == PIECE_BYTES;
    return file->in_long_line ? size : start;
}

static uint64_t take_records(struct map_file *file, const char *bytes, size_t size, uint64_t now_ns)
{
    if (!file->offset) {
        struct jitdump_header header = {0};
        memcpy(&header, bytes, MIN(size, sizeof(header)));
        file->has_times = !(header.flags & JITDUMP_OWN_CLOCK);
        return size >= sizeof(header) && header.magic == JITDUMP_MAGIC && header.size >= sizeof(header) ? header.size
                                                                                                        : 0;
    }
    uint64_t at = 0;
    while (at + offsetof(struct jitdump_load, pid) <= size) {
        struct jitdump_load load = {0};
        memcpy(&load, bytes + at, MIN(size - at, sizeof(load)));
        if (load.size < offsetof(struct jitdump_load, pid))
            break;
        if (load.kind == JITDUMP_CODE_LOAD && load.size > sizeof(load) && load.code_size < load.size - sizeof(load)) {
            uint32_t name_bytes = load.size - (uint32_t)(sizeof(load) + load.code_size);
            if (at + sizeof(load) + MIN(name_bytes, PIECE_BYTES / 2) > size)
                break;
            /* A time namespace shifts the program's clock, which shows as a time that cannot be. */
            bool is_exact = file->has_times && load.time_ns <= now_ns && load.time_ns + NS_PER_S >= file->read_ns;
            struct jit_code code = {
                .start = load.code_address,
                .name_offset = file->offset + at + sizeof(load),
                .size = (uint32_t)load.code_size,
                .name_bytes = name_bytes,
                .not_before_ns = is_exact ? load.time_ns : file->read_ns,
                .not_after_ns = is_exact ? load.time_ns : now_ns,
            };
            add_code(file, &code, bytes + at + sizeof(load));
        }
        at += load.size;
    }
    return at;
}

/* Truncating a file under its writer leaves a hole as long as all that it had written. */
static void skip_hole(struct map_file *file)
{
    off_t data = file->may_stall ? (off_t)file->offset : lseek(file->fd, (off_t)file->offset, SEEK_DATA);
    if (data >= 0 || errno == ENXIO)
        file->offset = data >= 0 ? (uint64_t)data : file->size;
}

static bool pay_for(struct map_file *file, size_t size, uint64_t now_ns)
{
    if (file->paid_until_ns > now_ns + BURST_NS ||
        (file->allowance && !read_allowance_take(file->allowance, &file->share_paid_until_ns, size, now_ns)))
        return false;
    file->paid_until_ns = MAX(file->paid_until_ns, now_ns) + size * NS_PER_BYTE;
    return true;
}

static uint64_t take_piece(struct map_file *file, char *piece, size_t size, uint64_t now_ns)
{
    if (safe_file_read(file->fd, file->may_stall, piece, size, file->offset))
        return 0;
    return (file->is_jitdump ? take_records : take_lines)(file, piece, size, now_ns);
}

void map_file_read(struct map_file *file, uint64_t now_ns)
{
    struct stat status;
    if (safe_file_status(file->fd, &status) < 0)
        return;
    /* It was begun anew, so the offsets of the names mean nothing now. A jitdump's last record may just be unfinished.
     */
    if ((uint64_t)status.st_size < file->size)
        start_over(file);
    file->size = (uint64_t)status.st_size;
    char *piece = file->offset < file->size ? malloc(PIECE_BYTES) : NULL;
    bool caught_up = file->offset >= file->size;
    for (int count = 0; piece && !caught_up && count < MOST_PIECES; count++) {
        size_t size = MIN(file->size - file->offset, PIECE_BYTES);
        if (!pay_for(file, size, now_ns)) {
            file->too_long = true;
            break;
        }
        uint64_t taken = take_piece(file, piece, size, now_ns);
        file->offset += taken;
        if (file->in_long_line)
            skip_hole(file);
        caught_up = !taken || file->offset >= file->size;
    }
    free(piece);
    if (caught_up)
        file->read_ns = now_ns;
}

bool map_file_name(struct map_file *file, const struct jit_code *code, char name[RUNTIME_NAME_MAX_BYTES])
{
    size_t length = kept_name_bytes(code);
    name[length] = '\0';
    if (safe_file_read(file->fd, file->may_stall, name, length, code->name_offset))
        return false;
    if (XXH3_64bits(name, length) == code->name_hash)
        return name[0];
    start_over(file);
    return false;
}
