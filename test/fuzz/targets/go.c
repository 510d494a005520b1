/* Go's table of functions, its module data, and the profile records in a program's memory. */
#include "elf/go_table.h"
#include "fake_process.h"
#include "made_elf.h"
#include "runtime/go/contention.h"
#include "runtime/go/variables.h"
#include "symbol/symbol_reader.h"
#include "targets/rows.h"

/* A real program's table has a megabyte, in which few changes would matter. This one has two functions, of which the
 * second has an inlined call. */
enum {
    TEXT = MADE_ELF_FIRST_ADDRESS,
    TEXT_BYTES = 64,
    TABLE = TEXT + TEXT_BYTES,
    MODULE = TABLE + 512,
    MODULE_WORDS = 48,
    RELOCATIONS = MODULE + 8 * MODULE_WORDS,
};

struct made_table {
    uint64_t header[9];
    char names[64];
    uint32_t unit_files[2];
    char file_names[8];
    uint8_t values[24];
    uint32_t index[6];
    uint32_t records[2][18];
    uint32_t inline_tree[6];
};

static struct made_table make_table(bool since_1_20)
{
#define AT(member) offsetof(struct made_table, member)
    struct made_table table = {
        .header = {0x08010000fffffff0 + since_1_20, 2, 1, 0, AT(names), AT(unit_files), AT(file_names), AT(values),
                   AT(index)},
        .names = "\0runtime.stkbucket\0runtime.sigtramp\0main.inlined",
        .file_names = "main.go",
        /* Pairs of a change and a length: stack sizes from 1, files from 6, lines from 9 and inlining from 14. */
        .values = {0, 2, 8, 32, 24, 0, 2, 32, 0, 20, 16, 2, 16, 0, 0, 16, 2, 16, 0},
        .index = {0, AT(records[0]) - AT(index), 32, AT(records[1]) - AT(index), TEXT_BYTES},
    };
    table.inline_tree[since_1_20 ? 1 : 3] = 36;
    for (uint32_t i = 0; i < 2; i++) {
        const uint32_t head[] = {32 * i, i ? 19 : 1, 0, 0, 1, 6, 9, 3, 0};
        const uint32_t tail[] = {4U << 24, 0, 0, 14, ~0U, ~0U, ~0U, i ? 0 : ~0U};
        memcpy(table.records[i], head, sizeof(head));
        memcpy(table.records[i] + ARRAY_LENGTH(head) + since_1_20, tail, sizeof(tail));
    }
    return table;
}

static struct blob make_program(bool since_1_20, bool is_relocated)
{
    struct made_table table = make_table(since_1_20);
    uint64_t module[MODULE_WORDS] = {TABLE, TABLE + AT(names), [20] = TEXT, TEXT + TEXT_BYTES, TEXT};
    const uint64_t data[] = {TABLE, TABLE + 8, TABLE, TABLE + AT(inline_tree), TABLE + sizeof(table)};
    memcpy(module + (since_1_20 ? 37 : 35), data, sizeof(data));
    module[0] *= !is_relocated;
    static const char build_info[48] = "\xff Go buildinf:\x08\x02\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\x08go1.26.0";
    const uint8_t code[TEXT_BYTES] = {0x48, 0x8b, 0x05, 0x00, 0x03, 0x00, 0x00, 0xc3}; /* loads a global; returns */
    struct made_section sections[] = {
        {".text", TEXT, code, sizeof(code)},
        {is_relocated ? ".data.rel.ro" : ".gopclntab", TABLE, &table, sizeof(table)},
        {since_1_20 && !is_relocated ? ".go.module" : ".noptrdata", MODULE, module, sizeof(module)},
        {".rela.dyn", RELOCATIONS, &(Elf64_Rela){MODULE, 0, TABLE}, sizeof(Elf64_Rela)},
        {".go.buildinfo", RELOCATIONS + sizeof(Elf64_Rela), build_info, sizeof(build_info)},
    };
    return made_elf(sections, ARRAY_LENGTH(sections));
}

static void see_step(void *context UNUSED, const struct go_function *function, const struct go_step *step)
{
    require(function->start <= step->start && step->start < step->limit && step->limit <= function->limit);
}

static void see_frames(void *context, size_t index UNUSED, const struct go_frame *frames, size_t count)
{
    require(count <= GO_MAX_FRAMES);
    for (size_t i = 0; i < count; i++) {
        require(frames[i].function[0]);
        fuzz_read_text(frames[i].file);
    }
    *(bool *)context |= count > 1;
}

static void see_lines(void *context UNUSED, size_t index UNUSED, const struct code_line *lines, size_t count)
{
    require(count && lines[0].function[0]);
}

static bool run_go_table(const uint8_t *bytes, size_t size)
{
    struct error error = {0};
    struct elf_file *file = elf_file_from_memory(bytes, size, &error);
    struct go_table *table = file ? go_table_open(file, &error) : NULL;
    bool has_inlining = false;
    if (fuzz_succeeded(table, &error)) {
        struct elf_range code = go_table_code(table);
        uint64_t addresses[8];
        size_t count = MIN(code.size, ARRAY_LENGTH(addresses));
        for (size_t i = 0; i < count; i++)
            addresses[i] = code.address + code.size / count * i;
        go_table_visit_steps(table, 0, UINT64_MAX, see_step, NULL);
        go_table_describe(table, addresses, count, see_frames, &has_inlining);
        require(go_variables_find(file, table).candidate_count <= GO_MAX_CANDIDATES);
        fuzz_check_unwind_table(file, code.address);
        struct symbol_reader *reader = symbol_reader_new(file, &(struct debug_files){0}, "program", MIB);
        require(symbol_reader_describe(reader, addresses, count, see_lines, NULL));
        symbol_reader_free(reader);
    }
    go_table_free(table);
    elf_file_release(file);
    return has_inlining;
}

static void seed_go_table(seed_taker *take)
{
    for (int variant = 0; variant < 4; variant++) {
        struct blob program = make_program(variant & 1, variant & 2);
        take(program.bytes, program.size);
        free(program.bytes);
    }
}

FUZZ_TARGET(go_table, run_go_table, seed_go_table, .keeps_layout = true,
            .sections = TEXTS(".go", ".data", ".noptrdata", ".rela"));

/* The memory begins with the heads of two lists. */
static bool read_records(struct go_file *table, enum go_record_kind kind, unsigned release, size_t max_bytes)
{
    struct code_source source = {.references = 1};
    struct go_program program = {FAKE_PID, 0, &source, table, TEXT, NULL};
    struct go_records records;
    struct go_variables variables = {
        .release = release, .candidates = {FAKE_BASE, FAKE_BASE + 8}, .candidate_count = 2};
    struct go_budget budget = {.max_bytes = max_bytes};
    go_records_init(&records, kind, &variables, &budget);
    go_records_read(&records, &program, 512);
    struct sample_set *set = sample_set_new(MIB);
    if (kind != GO_RECORD_MEMORY)
        require(go_contention_add(&(struct go_contention){&program, &records, &records, false, true, 1, 0, 1}, set) >=
                0);
    sample_set_free(set);
    bool found = records.kept.count && go_records_news(&records, hash_table_at(&records.kept, 0)).count;
    go_records_mark_reported(&records);
    go_records_select(&records, &program);
    require(records.kept.count * sizeof(struct go_record) <= 2 * max_bytes);
    go_records_clear(&records);
    require(!budget.used_bytes && !budget.list_count);
    require(source.references == 1);
    return found;
}

static bool run_go_records(const uint8_t *bytes, size_t size)
{
    struct blob image = make_program(true, false);
    struct elf_file *file = elf_file_from_memory(image.bytes, image.size, NULL);
    struct go_file *table = go_file_open(file, &(struct go_variables){0});
    fake_process_set(bytes, size);
    size_t max_bytes = size > 16 && bytes[16] & 1 ? 256 : 4 * KIB; /* the smaller keeps few records */
    unsigned release = size > 16 && bytes[16] & 2 ? 27 : 26;
    bool found = read_records(table, GO_RECORD_MEMORY, release, max_bytes);
    found &= read_records(table, GO_RECORD_MUTEX, release, max_bytes);
    read_records(table, GO_RECORD_BLOCK, release, max_bytes);
    go_file_free(table);
    elf_file_release(file);
    free(image.bytes);
    return found;
}

static void seed_go_records(seed_taker *take)
{
    struct fake_heap heap = {0};
    uint64_t heads = fake_heap_reserve(&heap, 24), newest[2] = {0};
    for (int i = 0; i < 8; i++) {
        bool is_mutex = i % 2;
        const uint64_t one = 0x3ff0000000000000; /* as a double */
        uint64_t record[24] = {0,
                               newest[is_mutex],
                               is_mutex ? GO_RECORD_MUTEX : GO_RECORD_MEMORY,
                               0,
                               16,
                               2,
                               TEXT + 52,
                               TEXT + 4,
                               is_mutex ? one : 3,
                               1,
                               48,
                               16};
        newest[is_mutex] = fake_heap_add(&heap, record, is_mutex ? 80 : sizeof(record));
    }
    fake_heap_write(&heap, heads, newest, sizeof(newest));
    take(heap.bytes, heap.size);
    heap.bytes[16] = 1;
    take(heap.bytes, heap.size);
}

FUZZ_TARGET(go_records, run_go_records, seed_go_records, .keeps_layout = true);
