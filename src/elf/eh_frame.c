#include "elf/eh_frame.h"

#include <dwarf.h>
#include <stdatomic.h>

#include "base/array.h"
#include "elf/read_buffer.h"

#define MAX_RECORD_BYTES (1 * MIB)
#define MAX_FUNCTIONS (4 * MIB)
#define MAX_SCANNED_FUNCTIONS (1 * MIB)
#define MAX_HELD_ENTRIES 4096
#define RUN_ENTRIES 512
#define CACHED_CIES 4
#define USUAL_RECORD_BYTES 96
#define MAX_AHEAD_BYTES (32 * KIB)

/* As .eh_frame_hdr stores it: both relative to the index's base. */
struct index_entry {
    int32_t start;
    int32_t record;
};

struct eh_frame {
    struct elf_file *file;
    struct elf_range records;
    uint64_t base;
    size_t count;
    struct index_entry *entries; /* NULL when they stay in the file */
    uint64_t entries_offset;
    _Atomic int32_t *run_starts; /* for entries in the file: where each run of them starts, or 0 until that is read */
};

/* The run of entries that was read last. */
struct run {
    size_t number;
    size_t count;
    const struct index_entry *entries;
    struct index_entry scratch[RUN_ENTRIES];
};

static size_t run_count(const struct eh_frame *frame)
{
    return (frame->count + RUN_ENTRIES - 1) / RUN_ENTRIES;
}

struct cie {
    struct read_buffer buffer;
    uint64_t position;
    bool valid;
    bool has_augmentation_data;
    struct eh_function shared;
};

struct record_reader {
    struct read_buffer buffer;
    struct cie cies[CACHED_CIES];
    size_t next_cie;
};

static void reader_init(struct record_reader *reader, const struct eh_frame *frame, size_t ahead_bytes)
{
    *reader = (struct record_reader){.buffer = read_buffer_over(frame->file, frame->records, ahead_bytes)};
    for (size_t i = 0; i < CACHED_CIES; i++)
        reader->cies[i].buffer = read_buffer_over(frame->file, frame->records, USUAL_RECORD_BYTES);
}

static void reader_clear(struct record_reader *reader)
{
    read_buffer_clear(&reader->buffer);
    for (size_t i = 0; i < CACHED_CIES; i++)
        read_buffer_clear(&reader->cies[i].buffer);
}

static uint64_t read_encoded(struct cursor *cursor, uint8_t encoding)
{
    switch (encoding & 0x0f) {
    case DW_EH_PE_absptr:
    case DW_EH_PE_udata8:
    case DW_EH_PE_sdata8:
        return cursor_u64(cursor);
    case DW_EH_PE_uleb128:
        return cursor_uleb(cursor);
    case DW_EH_PE_udata2:
        return cursor_u16(cursor);
    case DW_EH_PE_udata4:
        return cursor_u32(cursor);
    case DW_EH_PE_sleb128:
        return (uint64_t)cursor_sleb(cursor);
    case DW_EH_PE_sdata2:
        return (uint64_t)(int16_t)cursor_u16(cursor);
    case DW_EH_PE_sdata4:
        return (uint64_t)(int32_t)cursor_u32(cursor);
    default:
        cursor_fail(cursor);
        return 0;
    }
}

/* `address` is where the pointer itself lies. */
static uint64_t read_pointer(struct cursor *cursor, uint8_t encoding, uint64_t address)
{
    uint64_t value = read_encoded(cursor, encoding);
    if ((encoding & 0xf0) == DW_EH_PE_pcrel)
        return address + value;
    if (encoding & 0xf0)
        cursor_fail(cursor);
    return value;
}

/* What follows the record's length. Fails at the terminator too. */
static struct cursor read_record(struct read_buffer *buffer, uint64_t position)
{
    struct cursor cursor = read_buffer_at(buffer, position, sizeof(uint32_t));
    uint32_t length = cursor_u32(&cursor);
    if (length < sizeof(uint32_t) || length > MAX_RECORD_BYTES)
        return cursor_over(NULL, 0);
    cursor = read_buffer_at(buffer, position + sizeof(length), length);
    return cursor_take(&cursor, length);
}

static bool parse_augmentation(struct cursor data, const char *letters, struct eh_function *shared)
{
    for (; *letters; letters++) {
        if (*letters == 'R')
            shared->pointer_encoding = cursor_u8(&data);
        else if (*letters == 'L')
            cursor_u8(&data);
        else if (*letters == 'P')
            read_encoded(&data, cursor_u8(&data));
        else if (*letters == 'S')
            shared->signal_frame = true;
        else if (*letters != 'B' && *letters != 'G') /* arm64's second signing key, and tagged stacks */
            return false;
    }
    return !data.failed;
}

static bool parse_cie(struct cie *cie)
{
    struct cursor cursor = read_record(&cie->buffer, cie->position);
    uint32_t id = cursor_u32(&cursor);
    uint8_t version = cursor_u8(&cursor);
    const char *augmentation = cursor_string(&cursor);
    if (id != 0 || (version != 1 && version != 3 && version != 4) || (*augmentation && *augmentation != 'z'))
        return false;
    if (version == 4)
        cursor_skip(&cursor, 2);
    struct eh_function *shared = &cie->shared;
    *shared = (struct eh_function){.pointer_encoding = DW_EH_PE_absptr};
    shared->code_alignment = cursor_uleb(&cursor);
    shared->data_alignment = cursor_sleb(&cursor);
    shared->return_register = version == 1 ? cursor_u8(&cursor) : (uint32_t)cursor_uleb(&cursor);
    cie->has_augmentation_data = *augmentation;
    if (*augmentation && !parse_augmentation(cursor_take(&cursor, cursor_uleb(&cursor)), augmentation + 1, shared))
        return false;
    shared->initial_program = cursor.at;
    shared->initial_bytes = cursor_left(&cursor);
    return !cursor.failed;
}

static const struct cie *find_cie(struct record_reader *reader, uint64_t position)
{
    for (size_t i = 0; i < CACHED_CIES; i++)
        if (reader->cies[i].valid && reader->cies[i].position == position)
            return &reader->cies[i];
    struct cie *cie = &reader->cies[reader->next_cie++ % CACHED_CIES];
    cie->position = position;
    cie->valid = parse_cie(cie);
    return cie->valid ? cie : NULL;
}

/* False for a CIE too. */
static bool parse_fde(struct record_reader *reader, uint64_t position, struct cursor record,
                      struct eh_function *function)
{
    uint32_t cie_distance = cursor_u32(&record);
    const struct cie *cie = cie_distance ? find_cie(reader, position + 4 - cie_distance) : NULL;
    if (!cie)
        return false;
    *function = cie->shared;
    function->start = read_pointer(&record, function->pointer_encoding, reader->buffer.range.address + position + 8);
    function->limit = function->start + read_encoded(&record, function->pointer_encoding);
    if (cie->has_augmentation_data)
        cursor_skip(&record, cursor_uleb(&record));
    function->program = record.at;
    function->program_bytes = cursor_left(&record);
    return !record.failed && function->limit >= function->start;
}

/* Also finds the records, for a file with no section headers. */
static bool use_header(struct eh_frame *frame)
{
    struct elf_range header;
    uint8_t bytes[20];
    if (!elf_file_segment(frame->file, PT_GNU_EH_FRAME, &header) ||
        elf_file_read(frame->file, header.offset, bytes, MIN(header.size, sizeof(bytes))) != 0)
        return false;
    struct cursor cursor = cursor_over(bytes, MIN(header.size, sizeof(bytes)));
    uint8_t version = cursor_u8(&cursor);
    uint8_t pointer_encoding = cursor_u8(&cursor);
    uint8_t count_encoding = cursor_u8(&cursor);
    uint8_t table_encoding = cursor_u8(&cursor);
    uint64_t records = read_pointer(&cursor, pointer_encoding, header.address + 4);
    if (version != 1 || cursor.failed || !elf_file_range_from(frame->file, records, &frame->records))
        return false;
    uint64_t count = read_encoded(&cursor, count_encoding);
    size_t header_bytes = (size_t)(cursor.at - bytes);
    if (cursor.failed || table_encoding != (DW_EH_PE_datarel | DW_EH_PE_sdata4) || !count || count > MAX_FUNCTIONS ||
        count > (header.size - header_bytes) / sizeof(struct index_entry))
        return false;
    frame->base = header.address;
    frame->count = count;
    frame->entries_offset = header.offset + header_bytes;
    if (count <= MAX_HELD_ENTRIES && (frame->entries = calloc(count, sizeof(*frame->entries))) &&
        elf_file_read(frame->file, frame->entries_offset, frame->entries, count * sizeof(*frame->entries)) != 0) {
        free(frame->entries);
        frame->entries = NULL;
    }
    frame->run_starts = frame->entries ? NULL : calloc(run_count(frame), sizeof(*frame->run_starts));
    return true;
}

static int compare_entries(const void *left, const void *right)
{
    const struct index_entry *a = left;
    const struct index_entry *b = right;
    return (a->start > b->start) - (a->start < b->start);
}

static bool scan_records(struct eh_frame *frame)
{
    if (!elf_file_section(frame->file, ".eh_frame", &frame->records) && !frame->records.size)
        return false;
    frame->base = frame->records.address;
    ARRAY_OF(struct index_entry) entries = {0};
    struct record_reader reader;
    reader_init(&reader, frame, MAX_AHEAD_BYTES);
    uint64_t position = 0;
    for (size_t seen = 0; seen < MAX_SCANNED_FUNCTIONS && position <= INT32_MAX; seen++) {
        struct cursor record = read_record(&reader.buffer, position);
        if (record.failed)
            break;
        struct eh_function function;
        if (parse_fde(&reader, position, record, &function) && function.limit > function.start) {
            int64_t start = (int64_t)(function.start - frame->base);
            if (start == (int32_t)start &&
                !array_push(&entries, (struct index_entry){(int32_t)start, (int32_t)position}))
                break;
        }
        position += sizeof(uint32_t) + cursor_left(&record);
    }
    reader_clear(&reader);
    if (!entries.count)
        return false;
    qsort(entries.items, entries.count, sizeof(*entries.items), compare_entries);
    struct index_entry *fitted = reallocarray(entries.items, entries.count, sizeof(*fitted));
    frame->entries = fitted ? fitted : entries.items;
    frame->count = entries.count;
    return true;
}

struct eh_frame *eh_frame_open(struct elf_file *file)
{
    struct eh_frame *frame = calloc(1, sizeof(*frame));
    if (!frame)
        return NULL;
    frame->file = elf_file_hold(file);
    if (use_header(frame) || scan_records(frame))
        return frame;
    eh_frame_free(frame);
    return NULL;
}

void eh_frame_free(struct eh_frame *frame)
{
    if (!frame)
        return;
    elf_file_release(frame->file);
    free(frame->entries);
    free((void *)frame->run_starts);
    free(frame);
}

size_t eh_frame_bytes(const struct eh_frame *frame)
{
    if (!frame)
        return 0;
    return sizeof(*frame) +
           (frame->entries ? frame->count * sizeof(*frame->entries) : run_count(frame) * sizeof(int32_t));
}

static bool read_run(const struct eh_frame *frame, size_t number, struct run *run)
{
    if (run->entries && run->number == number)
        return true;
    size_t first = number * RUN_ENTRIES;
    run->number = number;
    run->count = MIN(frame->count - first, RUN_ENTRIES);
    run->entries = frame->entries ? frame->entries + first : run->scratch;
    if (!frame->entries && elf_file_read(frame->file, frame->entries_offset + first * sizeof(*run->scratch),
                                         run->scratch, run->count * sizeof(*run->scratch)) != 0)
        run->entries = NULL;
    return run->entries;
}

static bool read_run_start(const struct eh_frame *frame, size_t number, int32_t *start)
{
    if (frame->entries) {
        *start = frame->entries[number * RUN_ENTRIES].start;
        return true;
    }
    *start = frame->run_starts ? atomic_load_explicit(&frame->run_starts[number], memory_order_relaxed) : 0;
    uint64_t offset = frame->entries_offset + number * RUN_ENTRIES * sizeof(struct index_entry);
    if (!*start && elf_file_read(frame->file, offset, start, sizeof(*start)) != 0)
        return false;
    if (frame->run_starts)
        atomic_store_explicit(&frame->run_starts[number], *start, memory_order_relaxed);
    return true;
}

/* How many functions start below the address; -1 on failure. */
static ptrdiff_t count_below(const struct eh_frame *frame, uint64_t address, struct run *run)
{
    size_t number = 0;
    for (size_t high = run_count(frame); high - number > 1;) {
        size_t middle = number + (high - number) / 2;
        int32_t start;
        if (!read_run_start(frame, middle, &start))
            return -1;
        *(frame->base + (uint64_t)start < address ? &number : &high) = middle;
    }
    if (!read_run(frame, number, run))
        return -1;
    size_t low = 0;
    for (size_t high = run->count; low < high;) {
        size_t middle = low + (high - low) / 2;
        if (frame->base + (uint64_t)run->entries[middle].start < address)
            low = middle + 1;
        else
            high = middle;
    }
    return (ptrdiff_t)(number * RUN_ENTRIES + low);
}

int eh_frame_visit(struct eh_frame *frame, uint64_t start, uint64_t limit,
                   void (*visit)(void *context, const struct eh_function *function), void *context)
{
    if (start >= limit)
        return 0;
    struct run run;
    run.entries = NULL;
    ptrdiff_t below_limit = count_below(frame, limit, &run);
    ptrdiff_t below_start = count_below(frame, start, &run);
    if (below_start < 0 || below_limit < below_start)
        return -1;
    size_t first = below_start ? (size_t)below_start - 1 : 0;
    size_t end = (size_t)below_limit;
    struct record_reader reader;
    reader_init(&reader, frame, MIN((end - first + 1) * USUAL_RECORD_BYTES, MAX_AHEAD_BYTES));
    int result = 0;
    uint64_t previous_start = 0;
    for (size_t count; first < end; first += count) {
        count = MIN(end - first, RUN_ENTRIES - first % RUN_ENTRIES);
        const struct index_entry *entries =
            read_run(frame, first / RUN_ENTRIES, &run) ? run.entries + first % RUN_ENTRIES : NULL;
        size_t parsed = 0;
        for (size_t i = 0; entries && i < count; i++) {
            uint64_t position = frame->base + (uint64_t)entries[i].record - frame->records.address;
            struct eh_function function;
            if (!parse_fde(&reader, position, read_record(&reader.buffer, position), &function) ||
                function.start < previous_start)
                continue;
            parsed++;
            previous_start = function.start;
            if (MAX(function.start, start) < MIN(function.limit, limit))
                visit(context, &function);
        }
        if (parsed < count)
            result = -1;
        /* A table of nothing but rubbish could otherwise cost a read for each of its millions of entries. */
        if (!parsed && count == RUN_ENTRIES)
            break;
    }
    reader_clear(&reader);
    return result;
}
