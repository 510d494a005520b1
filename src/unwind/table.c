#include "unwind/table.h"

#include <pthread.h>

#include "base/arch/arch.h"
#include "unwind/cfi.h"
#include "unwind/go_rules.h"
#include "unwind/infer.h"

#define FUNCTION_ALIGNMENT 16
/* All of musl is half of this. More code than this without rules is left to frame pointers. */
#define MAX_GAP_BYTES MIB
#define KEPT_GAP_BYTES (2ULL * UNWIND_CHUNK_BYTES)

struct span {
    uint64_t start;
    uint64_t limit;
};

struct unwind_table {
    struct elf_file *file;
    uint32_t id;
    pthread_mutex_t mutex;
    bool opened;
    struct eh_frame *eh_frame;
    struct go_rules *go;
    ARRAY_OF(struct span) sections; /* of code, ascending */
    struct unwind_rows large_gap;   /* the last one, since it serves many ranges */
};

struct unwind_table *unwind_table_new(struct elf_file *file, uint32_t id)
{
    struct unwind_table *table = malloc(sizeof(*table));
    if (table)
        *table = (struct unwind_table){.file = elf_file_hold(file), .id = id, .mutex = PTHREAD_MUTEX_INITIALIZER};
    return table;
}

static void close_table(struct unwind_table *table)
{
    eh_frame_free(table->eh_frame);
    go_rules_free(table->go);
    unwind_rows_clear(&table->large_gap);
    array_clear(&table->sections);
    table->eh_frame = NULL;
    table->go = NULL;
    table->large_gap = (struct unwind_rows){0};
    table->opened = false;
}

void unwind_table_free(struct unwind_table *table)
{
    if (!table)
        return;
    close_table(table);
    elf_file_release(table->file);
    pthread_mutex_destroy(&table->mutex);
    free(table);
}

uint32_t unwind_table_id(const struct unwind_table *table)
{
    return table->id;
}

static int compare_spans(const void *left, const void *right)
{
    const struct span *a = left, *b = right;
    return (a->start > b->start) - (a->start < b->start);
}

static void open_table(struct unwind_table *table)
{
    static const char *const names[] = {".init", ".plt", ".plt.got", ".plt.sec", ".iplt", ".text", ".fini"};
    table->opened = true;
    table->eh_frame = eh_frame_open(table->file);
    table->go = go_rules_open(table->file);
    struct elf_range range;
    for (size_t i = 0; i < ARRAY_LENGTH(names); i++) {
        if (elf_file_section(table->file, names[i], &range))
            (void)array_push(&table->sections, (struct span){range.address, range.address + range.size});
    }
    range = elf_file_code(table->file);
    if (table->sections.count)
        qsort(table->sections.items, table->sections.count, sizeof(struct span), compare_spans);
    else
        (void)array_push(&table->sections, (struct span){range.address, range.address + range.size});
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
static struct span whole_gap(struct unwind_table *table, uint64_t inside, struct span section)
{
    struct gap_search search = {inside, section};
    for (uint64_t reach = KIB; table->eh_frame && reach <= MAX_GAP_BYTES; reach *= 32) {
        struct span near = {inside - MIN(inside, reach), inside + reach};
        eh_frame_visit(table->eh_frame, near.start, near.limit, narrow_gap, &search);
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

static void fill_gap(struct unwind_table *table, struct unwind_rows *rows, struct span gap, struct span section)
{
    if (gap.start >= table->large_gap.start && gap.limit <= table->large_gap.limit) {
        copy_rows(rows, &table->large_gap);
        return;
    }
    if (gap.start == rows->start || gap.limit == rows->limit)
        gap = whole_gap(table, gap.start, section);
    uint64_t size = gap.limit - gap.start;
    bool is_padding =
        size <= ARCH_MAX_PADDING_BYTES && gap.limit % FUNCTION_ALIGNMENT == 0 && gap.start != section.start;
    if (is_padding || size > MAX_GAP_BYTES)
        return;
    struct unwind_rows inferred;
    unwind_rows_init(&inferred, gap.start, gap.limit);
    infer_rows(table->file, &inferred);
    copy_rows(rows, &inferred);
    if (size >= KEPT_GAP_BYTES && !inferred.is_partial) {
        unwind_rows_clear(&table->large_gap);
        table->large_gap = inferred;
    } else {
        unwind_rows_clear(&inferred);
    }
}

struct reading {
    struct unwind_table *table;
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
    for (size_t i = 0; i < reading->table->sections.count; i++) {
        struct span section = common_part(reading->table->sections.items[i], reading->bounds);
        struct span gap = common_part((struct span){reading->done, limit}, section);
        if (gap.start < gap.limit)
            fill_gap(reading->table, reading->rows, gap, section);
    }
}

static void add_function(void *context, const struct eh_function *function)
{
    struct reading *reading = context;
    fill_up_to(reading, function->start);
    cfi_set_rows(function, reading->rows);
    reading->done = MAX(reading->done, function->limit);
}

static void read_native(struct unwind_table *table, struct unwind_rows *rows, struct span bounds)
{
    struct span wanted = common_part(bounds, (struct span){rows->start, rows->limit});
    struct reading reading = {table, rows, bounds, wanted.start};
    if (wanted.start < wanted.limit &&
        (!table->eh_frame || eh_frame_visit(table->eh_frame, wanted.start, wanted.limit, add_function, &reading) == 0))
        fill_up_to(&reading, wanted.limit);
}

/* Takes the lock. False if the file cannot be read for now. */
static bool begin_reading(struct unwind_table *table, unsigned *failed_reads)
{
    pthread_mutex_lock(&table->mutex);
    *failed_reads = elf_file_failed_reads(table->file);
    if (!table->opened && !elf_file_changed(table->file))
        open_table(table);
    return table->opened;
}

/* False if something could not be read. */
static bool end_reading(struct unwind_table *table, unsigned failed_reads)
{
    if (elf_file_failed_reads(table->file) != failed_reads)
        close_table(table);
    bool is_whole = table->opened;
    pthread_mutex_unlock(&table->mutex);
    return is_whole;
}

static void read_rows(struct unwind_table *table, struct unwind_rows *rows)
{
    struct elf_range go_code = table->go ? go_rules_code(table->go) : (struct elf_range){0};
    struct span go = common_part((struct span){go_code.address, go_code.address + go_code.size},
                                 (struct span){rows->start, rows->limit});
    read_native(table, rows, (struct span){0, go_code.address});
    if (go.start < go.limit)
        go_rules_set_rows(table->go, go.start, go.limit, rows);
    read_native(table, rows, (struct span){go_code.address + go_code.size, UINT64_MAX});
}

void unwind_table_read(struct unwind_table *table, struct unwind_rows *rows)
{
    unsigned failed_reads;
    if (begin_reading(table, &failed_reads))
        read_rows(table, rows);
    rows->is_partial |= !end_reading(table, failed_reads);
}

static void note_start(void *start, const struct eh_function *function)
{
    *(uint64_t *)start = function->start;
}

bool unwind_table_function_start(struct unwind_table *table, uint64_t address, uint64_t *start)
{
    *start = UINT64_MAX;
    unsigned failed_reads;
    if (begin_reading(table, &failed_reads) && table->eh_frame)
        eh_frame_visit(table->eh_frame, address, address + 1, note_start, start);
    end_reading(table, failed_reads);
    return *start <= address;
}
