#include "runtime/jit/map_file.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <xxhash.h>

#include "base/macros.h"
#include "elf/parser.h"
#include "elf/safe_file.h"
#include "runtime/jit/map_parser.h"

#define MOST_PIECES 256
/* A file that is endless, or is begun anew again and again, is read at 4 MiB a second after the first 512 MiB. */
#define NS_PER_BYTE (NS_PER_S / (4 * MIB))
#define BURST_NS (512 * MIB * NS_PER_BYTE)

struct reading {
    struct map_file *file;
    const struct map_piece *piece;
    uint64_t now_ns;
};

static void start_over(struct map_file *file)
{
    code_index_clear(&file->index);
    file->offset = 0;
}

static struct jit_code code_of(const struct map_entry *entry, const struct map_piece *piece, uint64_t piece_offset)
{
    return (struct jit_code){
        .start = entry->start,
        .text_offset = piece_offset + entry->text_offset,
        .size = entry->size,
        .line = entry->line,
        .text_hash = (uint32_t)XXH3_64bits(piece->bytes + entry->text_offset,
                                           map_text_bytes(entry->function_bytes, entry->file_bytes)),
        .function_bytes = entry->function_bytes,
        .file_bytes = entry->file_bytes,
        .is_anonymous = entry->is_anonymous,
    };
}

static void add_code(const struct reading *reading, const struct map_entry *entry)
{
    struct map_file *file = reading->file;
    /* A time namespace shifts the program's clock, which shows as a time that cannot be. */
    bool is_exact = reading->piece->place == MAP_AT_RECORD && entry->time_ns <= reading->now_ns &&
                    entry->time_ns + NS_PER_S >= file->read_ns;
    struct jit_code code = code_of(entry, reading->piece, file->offset);
    code.not_before_ns = is_exact ? entry->time_ns : file->read_ns;
    code.not_after_ns = is_exact ? entry->time_ns : reading->now_ns;
    file->overflowed |= !code_index_add(&file->index, &code);
}

static int serve_piece(struct parser_job *job)
{
    const struct map_piece *piece = (const void *)job->input.at;
    if (!array_reserve(&job->reply->bytes, MAP_TABLE_MAX_BYTES(piece->size)))
        return ENOMEM;
    job->reply->bytes.count = map_parser_parse(piece, (void *)job->reply->bytes.items);
    return 0;
}

/* NULL unless it is sound. */
static const struct map_table *take_table(struct cursor *reply, const struct map_piece *piece)
{
    struct cursor all = cursor_take(reply, cursor_left(reply));
    const struct map_table *table = (const void *)all.at;
    return table && map_table_is_sound(table, cursor_left(&all), piece) ? table : NULL;
}

static bool accept_table(struct cursor *reply, void *result)
{
    const struct reading *reading = result;
    const struct map_table *table = take_table(reply, reading->piece);
    if (!table)
        return false;
    for (size_t i = 0; i < table->count; i++)
        add_code(reading, &table->entries[i]);
    reading->file->offset += table->taken;
    reading->file->place = table->place;
    return true;
}

/* Collectors wait for it, so it takes the lane that they depend on in any case, where no search of a file holds it up.
 */
PARSER_REQUEST(piece_request, .name = "a list of generated code", .lane = PARSER_LANE_UNWIND,
               .deadline_ns = PARSER_USUAL_DEADLINE_NS, .max_reply_bytes = MAP_TABLE_MAX_BYTES(MAP_PIECE_BYTES),
               .serve = serve_piece, .accept = accept_table);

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

/* Moves on as far as the piece is complete. False if it could not be read or parsed. */
static bool take_piece(struct map_file *file, struct map_piece *piece, size_t size, uint64_t now_ns)
{
    uint64_t offset = file->offset;
    piece->place = offset ? file->place : file->is_jitdump ? MAP_AT_HEADER : MAP_AT_LINE;
    piece->by_runs = file->by_runs;
    piece->size = (uint32_t)size;
    if (safe_file_read(file->fd, file->may_stall, piece->bytes, size, offset))
        return false;
    /* A buffered writer leaves its last line unfinished for long, and each sample comes here meanwhile. */
    size_t bytes = offsetof(struct map_piece, bytes) + size;
    uint64_t hash = XXH3_64bits(piece, bytes);
    if (hash == file->unfinished_hash)
        return true;
    struct reading reading = {file, piece, now_ns};
    if (parser_ask(&piece_request, &(struct parser_call){.input = piece, .input_bytes = bytes, .result = &reading})) {
        file->gave_up = errno == PARSER_GAVE_UP;
        return false;
    }
    if (file->offset == offset)
        file->unfinished_hash = hash;
    return true;
}

void map_file_read(struct map_file *file, uint64_t now_ns)
{
    struct stat status;
    if (file->gave_up || safe_file_status(file->fd, &status) < 0)
        return;
    /* It was begun anew, so the offsets of the symbols mean nothing now. A jitdump's last record may just be
     * unfinished.
     */
    if ((uint64_t)status.st_size < file->size)
        start_over(file);
    file->size = (uint64_t)status.st_size;
    struct map_piece *piece = file->offset < file->size ? malloc(sizeof(*piece)) : NULL;
    bool caught_up = file->offset >= file->size;
    for (int count = 0; piece && !caught_up && count < MOST_PIECES; count++) {
        size_t size = MIN(file->size - file->offset, MAP_PIECE_BYTES);
        if (!pay_for(file, size, now_ns)) {
            file->too_long = true;
            break;
        }
        uint64_t offset = file->offset;
        if (!take_piece(file, piece, size, now_ns))
            break;
        if (file->offset && file->place == MAP_IN_LONG_LINE)
            skip_hole(file);
        caught_up = file->offset == offset || file->offset >= file->size;
    }
    free(piece);
    if (caught_up)
        file->read_ns = now_ns;
}

static bool read_text(struct map_file *file, const struct jit_code *code, char *text, size_t length)
{
    if (length && safe_file_read(file->fd, file->may_stall, text, length, code->text_offset))
        return false;
    if ((uint32_t)XXH3_64bits(text, length) == code->text_hash)
        return true;
    start_over(file);
    return false;
}

struct narrowing {
    uint64_t address;
    uint64_t offset;
    struct jit_code *function;
    struct map_piece piece;
};

static bool accept_function(struct cursor *reply, void *result)
{
    const struct narrowing *narrowing = result;
    const struct map_table *table = take_table(reply, &narrowing->piece);
    for (size_t i = 0; table && i < table->count; i++) {
        if (narrowing->address - table->entries[i].start < table->entries[i].size)
            *narrowing->function = code_of(&table->entries[i], &narrowing->piece, narrowing->offset);
    }
    return table;
}

PARSER_REQUEST(run_request, .name = "a module of generated code", .lane = PARSER_LANE_UNWIND,
               .deadline_ns = PARSER_USUAL_DEADLINE_NS, .max_reply_bytes = MAP_TABLE_MAX_BYTES(MAP_RUN_MAX_BYTES),
               .serve = serve_piece, .accept = accept_function);

bool map_file_narrow(struct map_file *file, const struct jit_code *run, uint64_t address, struct jit_code *function)
{
    struct narrowing *narrowing = file->gave_up ? NULL : calloc(1, sizeof(*narrowing));
    if (!narrowing)
        return false;
    *function = (struct jit_code){0};
    narrowing->address = address;
    narrowing->offset = run->text_offset;
    narrowing->function = function;
    struct map_piece *piece = &narrowing->piece;
    piece->place = MAP_AT_LINE;
    piece->size = run->function_bytes;
    struct parser_call call = {
        .input = piece, .input_bytes = offsetof(struct map_piece, bytes) + piece->size, .result = narrowing};
    if (read_text(file, run, piece->bytes, piece->size) && parser_ask(&run_request, &call))
        file->gave_up = errno == PARSER_GAVE_UP;
    free(narrowing);
    return function->size;
}

bool map_file_symbol(struct map_file *file, const struct jit_code *code, char text[MAP_SYMBOL_MAX_BYTES + 1],
                     struct code_line *line)
{
    size_t length = map_text_bytes(code->function_bytes, code->file_bytes);
    if (length > MAP_SYMBOL_MAX_BYTES || !read_text(file, code, text, length))
        return false;
    text[code->function_bytes] = text[length] = '\0';
    *line = (struct code_line){.function = code->is_anonymous ? "(anonymous)" : text,
                               .file = code->file_bytes ? text + code->function_bytes + 1 : NULL,
                               .line = code->line,
                               .start_line = code->line};
    return line->function[0];
}
