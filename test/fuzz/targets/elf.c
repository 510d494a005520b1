/* Whole ELF files: headers, symbols, the PLT, unwind rules and DWARF. */
#include <fcntl.h>
#include <unistd.h>

#include "elf/eh_frame.h"
#include "elf/symbol_table.h"
#include "fuzz.h"
#include "runtime/code_fragments.h"
#include "support/symbols.h"
#include "symbol/call_sites.h"
#include "symbol/debug_files.h"
#include "symbol/dwarf/reader.h"
#include "symbol/mini_debug_info.h"
#include "symbol/plt.h"
#include "symbol/readable_name.h"
#include "symbol/symbol_reader.h"
#include "targets/rows.h"
#include "unwind/cfi.h"

#define MAX_ADDRESSES 48

struct lookup {
    uint64_t addresses[MAX_ADDRESSES];
    unsigned visits[MAX_ADDRESSES];
    size_t count;
    size_t found;
};

/* Spread over the section or, failing that, over all code. */
static struct lookup lookup_in(const struct elf_file *file, const char *section)
{
    struct lookup lookup = {0};
    struct elf_range range = elf_file_code(file);
    if (section)
        elf_file_section(file, section, &range);
    uint64_t size = MIN(range.size, UINT64_MAX - range.address);
    for (lookup.count = 0; lookup.count < MIN(size, MAX_ADDRESSES); lookup.count++)
        lookup.addresses[lookup.count] = range.address + lookup.count * MAX(size / MAX_ADDRESSES, 1);
    return lookup;
}

static void require_one_visit_each(struct lookup *lookup)
{
    for (size_t i = 0; i < lookup->count; i++)
        require(lookup->visits[i]-- == 1);
}

static void take_fixtures(seed_taker *take, const char *const *names)
{
    for (; *names; names++) {
        if (!has_fixture(*names))
            continue;
        size_t size;
        void *bytes = read_whole_file(fixture(*names).text, &size);
        take(bytes, size);
        free(bytes);
    }
}

static void count_symbols(void *context, const Elf64_Sym *symbols UNUSED, size_t count)
{
    *(uint64_t *)context += count;
}

static void read_symbols(const struct symbol_table *table)
{
    uint64_t count = 0;
    Elf64_Sym symbol;
    if (symbol_table_visit(table, count_symbols, &count) == 0 && count)
        require(symbol_table_read(table, count - 1, &symbol));
    require(count * sizeof(symbol) <= elf_file_size(table->file));
}

static bool run_elf(const uint8_t *bytes, size_t size)
{
    struct error error = {0};
    struct elf_file *file = elf_file_from_memory(bytes, size, &error);
    if (!fuzz_succeeded(file, &error))
        return false;
    require(strspn(elf_file_build_id(file), "0123456789abcdef") == strlen(elf_file_build_id(file)));
    struct elf_range code = elf_file_code(file), range;
    if (elf_file_range_from(file, code.address, &range))
        require(range.offset < size && range.size <= size - range.offset);
    uint64_t bias;
    elf_file_load_bias(file, 1ULL << 40, code.size, code.offset, &bias);
    for (const char *const *name = TEXTS("main", "_start", "absent"); *name; name++) {
        elf_file_find_export(file, *name, &range);
        elf_file_find_symbol(file, *name, &range);
    }
    struct symbol_table table;
    if (symbol_table_find_full(file, &table))
        read_symbols(&table);
    if (symbol_table_find_dynamic(file, &table))
        read_symbols(&table);

    /* The folder is empty, so only the links are read. */
    struct debug_files debug = {0};
    int root_fd = open(fuzz_folder(), O_PATH | O_CLOEXEC);
    debug_files_find(&debug, file, "/bin/program", root_fd);
    debug_files_release(&debug);
    close(root_fd);
    char id[ELF_BUILD_ID_BYTES];
    if (debug_files_supplement_id(file, id))
        require(strspn(id, "0123456789abcdef") == strlen(id));
    elf_file_release(mini_debug_info_open(file, MIB, &error));
    elf_file_release(file);
    return true;
}

static void seed_elf(seed_taker *take)
{
    take_fixtures(take, TEXTS("bfd-pie", "bfd-fixed", "lld-pie", "mold-fixed", "linked", "mini", "cxx-dwz"));
}

FUZZ_TARGET(elf, run_elf, seed_elf, .keeps_layout = true,
            .sections = TEXTS(".note", ".dyn", ".gnu", ".hash", ".symtab", ".strtab", ".shstrtab"));

static void see_lines(void *context, size_t index, const struct code_line *lines, size_t count)
{
    struct lookup *lookup = context;
    require(index < lookup->count && count);
    lookup->visits[index]++;
    lookup->found += strncmp(lines[count - 1].function, "program+", strlen("program+")) != 0;
    for (size_t i = 0; i < count; i++) {
        require(lines[i].function && lines[i].function[0]);
        fuzz_read_text(lines[i].system_name);
        fuzz_read_text(lines[i].file);
    }
}

static bool run_names(const uint8_t *bytes, size_t size)
{
    struct elf_file *file = elf_file_from_memory(bytes, size, NULL);
    if (!file)
        return false;
    struct symbol_reader *reader = symbol_reader_new(file, &(struct debug_files){0}, "program", 4 * MIB);
    struct lookup lookup = lookup_in(file, NULL);
    require(symbol_reader_describe(reader, lookup.addresses, lookup.count, see_lines, &lookup));
    require_one_visit_each(&lookup);
    struct elf_range range = {0};
    char name[READABLE_NAME_BYTES];
    elf_file_section(file, ".data", &range);
    symbol_reader_find_variable(reader, range.address + range.size / 2, name);
    fuzz_read_text(name);
    if (elf_file_find_symbol(file, "main", &range)) {
        struct call_site calls[4];
        require((size_t)call_sites_list(file, range.address, calls, ARRAY_LENGTH(calls)) <= ARRAY_LENGTH(calls));
        code_fragments_add_function(&(struct code_fragments){0}, file, range);
    }
    symbol_reader_free(reader);
    elf_file_release(file);
    return lookup.found;
}

static void seed_names(seed_taker *take)
{
    take_fixtures(take, TEXTS("bfd-pie", "lld-fixed", "mold-pie", "mini"));
}

FUZZ_TARGET(names, run_names, seed_names, .keeps_layout = true,
            .sections = TEXTS(".dyn", ".symtab", ".strtab", ".eh_frame", ".plt", ".debug_info", ".text"));

static bool run_plt(const uint8_t *bytes, size_t size)
{
    struct elf_file *file = elf_file_open_data(fuzz_file(bytes, size), NULL);
    bool found = false;
    for (const char *const *name = TEXTS(".plt", ".plt.sec", ".plt.got"); file && *name; name++) {
        struct elf_range range = {0};
        elf_file_section(file, *name, &range);
        for (uint64_t at = 0; at < MIN(range.size, 128); at += 12) {
            struct plt_target target;
            if (plt_find_target(file, range.address + at, &target)) {
                require(strlen(target.name) < sizeof(target.name));
                found = true;
            }
        }
    }
    elf_file_release(file);
    return found;
}

static void seed_plt(seed_taker *take)
{
    take_fixtures(take, TEXTS("bfd-fixed", "bfd-ibt", "lld-pie", "mold-pie", "arm64.so", "arm64-protected.so"));
}

FUZZ_TARGET(plt, run_plt, seed_plt, .keeps_layout = true, .sections = TEXTS(".plt", ".rela", ".dyn", ".got"));

static void see_function(void *context, const struct eh_function *function)
{
    require(function->start <= function->limit);
    struct unwind_rows rows;
    unwind_rows_init(&rows, function->start, function->start + MIN(function->limit - function->start, MIB));
    cfi_set_rows(function, &rows);
    fuzz_check_rows(&rows);
    unwind_rows_clear(&rows);
    *(bool *)context = true;
}

static bool run_eh_frame(const uint8_t *bytes, size_t size)
{
    struct elf_file *file = elf_file_from_memory(bytes, size, NULL);
    if (!file)
        return false;
    bool found = false;
    struct eh_frame *frame = eh_frame_open(file);
    if (frame)
        eh_frame_visit(frame, 0, UINT64_MAX, see_function, &found);
    eh_frame_free(frame);
    fuzz_check_unwind_table(file, elf_file_code(file).address);
    elf_file_release(file);
    return found;
}

static void seed_eh_frame(seed_taker *take)
{
    take_fixtures(take, TEXTS("stripped", "lld-fixed", "mold-pie", "musl-static", "cxx-lto"));
}

FUZZ_TARGET(eh_frame, run_eh_frame, seed_eh_frame, .keeps_layout = true, .sections = TEXTS(".eh_frame"));

static void see_frames(void *context, size_t index, const struct dwarf_frame *frames, size_t count)
{
    struct lookup *lookup = context;
    require(index < lookup->count && count <= DWARF_MAX_FRAMES);
    lookup->visits[index]++;
    lookup->found += count && frames[0].line;
    for (size_t i = 0; i < count; i++) {
        fuzz_read_text(frames[i].name);
        require(!frames[i].file || strlen(frames[i].file) < DWARF_PATH_BYTES);
    }
}

static bool run_dwarf(const uint8_t *bytes, size_t size)
{
    enum {
        MAX_BYTES = 4 * MIB
    };
    struct elf_file *file = elf_file_from_memory(bytes, size, NULL);
    if (!file)
        return false;
    /* As its own supplement, the file decides what references to one lead to. */
    struct dwarf_reader *reader = dwarf_reader_new(file, file, elf_file_code(file).address, MAX_BYTES);
    struct lookup lookup = lookup_in(file, ".text");
    dwarf_reader_describe(reader, lookup.addresses, lookup.count, see_frames, &lookup);
    require_one_visit_each(&lookup);
    require(dwarf_reader_bytes(reader) <= 2 * MAX_BYTES);
    dwarf_reader_free(reader);
    elf_file_release(file);
    return lookup.found;
}

static void seed_dwarf(seed_taker *take)
{
    take_fixtures(take, TEXTS("bfd-pie", "gcc-dwarf4", "gcc-dwarf64", "clang-dwarf4", "clang-dwarf5", "zlib",
                              "cxx-zstd", "cxx-dwz"));
}

FUZZ_TARGET(dwarf, run_dwarf, seed_dwarf, .keeps_layout = true,
            .sections = TEXTS(".debug_info", ".debug_a", ".debug_line", ".debug_r", ".debug_str_offsets"));

static bool run_symbol_name(const uint8_t *bytes, size_t size)
{
    char *text = fuzz_text(bytes, MIN(size, SYMBOL_NAME_MAX_BYTES)), name[READABLE_NAME_BYTES];
    memset(name, 'x', sizeof(name));
    readable_name(text, name);
    require(strlen(name) < sizeof(name));
    bool changed = strcmp(name, text) != 0;
    free(text);
    return changed;
}

FUZZ_TARGET(symbol_name, run_symbol_name,
            .texts = TEXTS("parse.isra.0.cold", "_ZNSt6vectorIiSaIiEE9push_backERKi", "_ZZ4mainENKUlvE_clEv",
                           "_ZN4core3ptr13drop_in_place17h0123456789abcdefE.llvm.12", "_RNvNtCs1234_5words4text5count",
                           "_RINvC1a1fFG0_RL0_hEuE", "_ZN1aIJiEE1fIJDp1PIiEEEEvv"));
