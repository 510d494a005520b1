#include "unwind/table_reader.h"

#include "base/arch/arch.h"
#include "unwind/cfi.h"
#include "unwind/go_rules.h"
#include "unwind/infer.h"

#define FUNCTION_ALIGNMENT 16
/* All of musl is half of this. More code than this without rules is left to frame pointers. */
#define MAX_GAP_BYTES MIB
#define MAX_PROLOGUE_BYTES (16 * KIB)
#define KEPT_GAP_BYTES (2ULL * UNWIND_CHUNK_BYTES)

struct span {
    uint64_t start;
    uint64_t limit;
};

struct table_reader {
    struct elf_file *file;
    bool opened;
    struct eh_frame *eh_frame;
    struct go_rules *go;
    ARRAY_OF(struct span) sections; /* of code, ascending */
    struct unwind_rows large_gap;   /* the last one, since it serves many ranges */
};

struct table_reader *table_reader_new(struct elf_file *file)
{
    struct table_reader *reader = malloc(sizeof(*reader));
    if (reader)
        *reader = (struct table_reader){.file = elf_file_hold(file)};
    return reader;
}

static void close_reader(struct table_reader *reader)
{
    eh_frame_free(reader->eh_frame);
    go_rules_free(reader->go);
    unwind_rows_clear(&reader->large_gap);
    array_clear(&reader->sections);
    reader->eh_frame = NULL;
    reader->go = NULL;
    reader->large_gap = (struct unwind_rows){0};
    reader->opened = false;
}

void table_reader_free(struct table_reader *reader)
{
    if (!reader)
        return;
    close_reader(reader);
    elf_file_release(reader->file);
    free(reader);
}

static int compare_spans(const void *left, const void *right)
{
    const struct span *a = left, *b = right;
    return (a->start > b->start) - (a->start < b->start);
}

static void open_reader(struct table_reader *reader)
{
    static const char *const names[] = {".init", ".plt", ".plt.got", ".plt.sec", ".iplt", ".text", ".fini"};
    reader->opened = true;
    reader->eh_frame = eh_frame_open(reader->file);
    reader->go = go_rules_open(reader->file);
    struct elf_range range;
    for (size_t i = 0; i < ARRAY_LENGTH(names); i++) {
        if (elf_file_section(reader->file, names[i], &range))
            (void)array_push(&reader->sections, (struct span){range.address, range.address + range.size});
    }
    range = elf_file_code(reader->file);
    if (reader->sections.count)
        qsort(reader->sections.items, reader->sections.count, sizeof(struct span), compare_spans);
    else
        (void)array_push(&reader->sections, (struct span){range.address, range.address + range.size});
}

struct gap_search {
    uint64_t inside;
    struct span gap;
};

static void narrow_gap(void *context, const struct eh_function *function)
{
    struct gap_search *search = context;
    if (function->limit <= search->inside)
        search->gap.start = MAX(search->gap.start, function->limit);
    else if (function->start > search->inside)
        search->gap.limit = MIN(search->gap.limit, function->start);
}

/* A gap that reaches the edge of the rows may go on beyond it. Most end within a few bytes. */
static struct span whole_gap(struct table_reader *reader, uint64_t inside, struct span section)
{
    struct gap_search search = {inside, section};
    for (uint64_t reach = KIB; reader->eh_frame && reach <= MAX_GAP_BYTES; reach *= 32) {
        struct span near = {inside - MIN(inside, reach), inside + reach};
        eh_frame_visit(reader->eh_frame, near.start, near.limit, narrow_gap, &search);
        if (search.gap.start >= near.start && search.gap.limit <= near.limit)
            break;
    }
    return search.gap;
}

static void copy_rows(struct unwind_rows *rows, const struct unwind_rows *inferred)
{
    rows->is_partial |= inferred->is_partial;
    for (size_t i = 0; i < inferred->list.count; i++)
        unwind_rows_set(rows, inferred->list.items[i].address, inferred->list.items[i].rule);
    unwind_rows_set(rows, inferred->limit, (struct unwind_rule){.kind = RULE_NONE});
}

static void fill_gap(struct table_reader *reader, struct unwind_rows *rows, struct span gap, struct span section)
{
    if (gap.start >= reader->large_gap.start && gap.limit <= reader->large_gap.limit) {
        copy_rows(rows, &reader->large_gap);
        return;
    }
    if (gap.start == rows->start || gap.limit == rows->limit)
        gap = whole_gap(reader, gap.start, section);
    uint64_t size = gap.limit - gap.start;
    bool is_padding =
        size <= ARCH_MAX_PADDING_BYTES && gap.limit % FUNCTION_ALIGNMENT == 0 && gap.start != section.start;
    if (is_padding || size > MAX_GAP_BYTES)
        return;
    struct unwind_rows inferred;
    unwind_rows_init(&inferred, gap.start, gap.limit);
    infer_rows(reader->file, &inferred);
    copy_rows(rows, &inferred);
    if (size >= KEPT_GAP_BYTES && !inferred.is_partial) {
        unwind_rows_clear(&reader->large_gap);
        reader->large_gap = inferred;
    } else {
        unwind_rows_clear(&inferred);
    }
}

struct reading {
    struct table_reader *reader;
    struct unwind_rows *rows;
    struct span bounds; /* of the native code that is being read */
    uint64_t done;
};

static struct span common_part(struct span a, struct span b)
{
    return (struct span){MAX(a.start, b.start), MIN(a.limit, b.limit)};
}

static void fill_up_to(struct reading *reading, uint64_t limit)
{
    for (size_t i = 0; i < reading->reader->sections.count; i++) {
        struct span section = common_part(reading->reader->sections.items[i], reading->bounds);
        struct span gap = common_part((struct span){reading->done, limit}, section);
        if (gap.start < gap.limit)
            fill_gap(reading->reader, reading->rows, gap, section);
    }
}

/* Assembly often has the directives that begin and end its unwind data, and none for its pushes. */
static void correct_empty_rules(struct reading *reading, const struct eh_function *function)
{
    if (function->limit - function->start > MAX_GAP_BYTES || !cfi_is_empty(function))
        return;
    struct unwind_rows inferred;
    unwind_rows_init(&inferred, function->start, function->limit);
    if (infer_function(reading->reader->file, &inferred))
        copy_rows(reading->rows, &inferred);
    unwind_rows_clear(&inferred);
}

static void add_function(void *context, const struct eh_function *function)
{
    struct reading *reading = context;
    fill_up_to(reading, function->start);
    cfi_set_rows(function, reading->rows);
    correct_empty_rules(reading, function);
    reading->done = MAX(reading->done, function->limit);
}

static void read_native(struct table_reader *reader, struct unwind_rows *rows, struct span bounds)
{
    struct span wanted = common_part(bounds, (struct span){rows->start, rows->limit});
    struct reading reading = {reader, rows, bounds, wanted.start};
    if (wanted.start < wanted.limit && (!reader->eh_frame || eh_frame_visit(reader->eh_frame, wanted.start,
                                                                            wanted.limit, add_function, &reading) == 0))
        fill_up_to(&reading, wanted.limit);
}

/* False if the file cannot be read for now. */
static bool begin_reading(struct table_reader *reader, unsigned *failed_reads)
{
    *failed_reads = elf_file_failed_reads(reader->file);
    if (!reader->opened && !elf_file_changed(reader->file))
        open_reader(reader);
    return reader->opened;
}

/* False if something could not be read. */
static bool end_reading(struct table_reader *reader, unsigned failed_reads)
{
    if (elf_file_failed_reads(reader->file) != failed_reads)
        close_reader(reader);
    return reader->opened;
}

static void read_rows(struct table_reader *reader, struct unwind_rows *rows)
{
    struct elf_range go_code = reader->go ? go_rules_code(reader->go) : (struct elf_range){0};
    struct span go = common_part((struct span){go_code.address, go_code.address + go_code.size},
                                 (struct span){rows->start, rows->limit});
    read_native(reader, rows, (struct span){0, go_code.address});
    if (go.start < go.limit)
        go_rules_set_rows(reader->go, go.start, go.limit, rows);
    read_native(reader, rows, (struct span){go_code.address + go_code.size, UINT64_MAX});
}

void table_reader_read(struct table_reader *reader, struct unwind_rows *rows)
{
    unsigned failed_reads;
    if (begin_reading(reader, &failed_reads))
        read_rows(reader, rows);
    rows->is_partial |= !end_reading(reader, failed_reads);
}

static void note_start(void *start, const struct eh_function *function)
{
    *(uint64_t *)start = function->start;
}

static bool find_function_start(struct table_reader *reader, uint64_t address, uint64_t *start)
{
    *start = UINT64_MAX;
    unsigned failed_reads;
    if (begin_reading(reader, &failed_reads) && reader->eh_frame)
        eh_frame_visit(reader->eh_frame, address, address + 1, note_start, start);
    end_reading(reader, failed_reads);
    return *start <= address;
}

bool table_reader_find_frame(struct table_reader *reader, uint64_t address, uint64_t pc, uint64_t *start,
                             struct frame_size *size)
{
    *size = (struct frame_size){0};
    if (!find_function_start(reader, address, start))
        return false;
    size_t count = MIN(pc - *start, MAX_PROLOGUE_BYTES);
    uint8_t *code = malloc(count + 1);
    bool found =
        code && elf_file_read_address(reader->file, *start, code, count) == 0 && arch_frame_size(code, count, size);
    free(code);
    size->is_fixed &= count == pc - *start;
    return found;
}

bool table_reader_has_eh_frame(struct table_reader *reader)
{
    unsigned failed_reads;
    bool has_it = begin_reading(reader, &failed_reads) && reader->eh_frame;
    return end_reading(reader, failed_reads) && has_it;
}
