#include "elf/go_module.h"

#include "elf/read_buffer.h"

#define MAGIC_1_18 0xfffffff0
#define MAGIC_1_20 0xfffffff1
#define MAX_FUNCTIONS (4 * MIB)
#define MAX_SCAN_BYTES (512 * MIB)
#define RUN_BYTES (48 * KIB) /* whole words, and whole relocations */

/* runtime.pcHeader */
struct header {
    uint32_t magic;
    uint16_t padding;
    uint8_t instruction_bytes;
    uint8_t pointer_bytes;
    uint64_t function_count;
    uint64_t file_count;
    uint64_t unused;
    uint64_t names;
    uint64_t unit_files;
    uint64_t file_names;
    uint64_t pc_values;
    uint64_t functions;
};

/* The words of runtime.moduledata. */
enum {
    WORD_HEADER = 0,
    WORD_NAMES = 1,
    WORD_MIN_PC = 20,
    WORD_MAX_PC = 21,
    WORD_TEXT = 22,
    WORD_FUNCTION_DATA_1_18 = 38,
    WORD_FUNCTION_DATA_1_20 = 40,
    WORD_COUNT = 48,
};

struct search {
    const struct elf_file *file;
    struct header header;
    uint64_t header_address;
    uint64_t module_address;
    uint64_t words[WORD_COUNT];
};

/* True ends the scan. */
typedef bool item_matcher(struct search *search, const uint8_t *item, uint64_t address);

static bool scan(struct search *search, const char *section_name, size_t item_bytes, item_matcher *match)
{
    struct elf_range section;
    if (!elf_file_section(search->file, section_name, &section))
        return false;
    struct read_buffer buffer = read_buffer_over(search->file, section, 0);
    bool found = false;
    for (uint64_t position = 0; !found && position < MIN(section.size, MAX_SCAN_BYTES); position += RUN_BYTES) {
        struct cursor run = read_buffer_at(&buffer, position, RUN_BYTES);
        for (size_t at = 0; !found && at + item_bytes <= cursor_left(&run); at += item_bytes)
            found = match(search, run.at + at, section.address + position + at);
    }
    read_buffer_clear(&buffer);
    return found;
}

/* Go's own linker has its own name for the section. */
static bool scan_relocations(struct search *search, item_matcher *match)
{
    return scan(search, ".rela.dyn", sizeof(Elf64_Rela), match) || scan(search, ".rela", sizeof(Elf64_Rela), match);
}

static bool read_header(struct search *search, uint64_t address)
{
    struct header *header = &search->header;
    search->header_address = address;
    return elf_file_read_address(search->file, address, header, sizeof(*header)) == 0 &&
           (header->magic == MAGIC_1_18 || header->magic == MAGIC_1_20) && !header->padding &&
           (header->instruction_bytes == 1 || header->instruction_bytes == 4) && header->pointer_bytes == 8 &&
           header->function_count && header->function_count <= MAX_FUNCTIONS;
}

static bool match_header(struct search *search, const uint8_t *item, uint64_t address)
{
    return item[7] == 8 && memcmp(item + 1, "\xff\xff\xff\0\0", 5) == 0 && read_header(search, address);
}

static bool find_header(struct search *search)
{
    struct elf_range section;
    if (elf_file_section(search->file, ".gopclntab", &section) ||
        elf_file_section(search->file, ".data.rel.ro.gopclntab", &section))
        return read_header(search, section.address);
    /* Up to Go 1.25, the system's linker merges the table of a position-independent program into this section. */
    return scan(search, ".data.rel.ro", sizeof(uint64_t), match_header);
}

static bool read_words(struct search *search)
{
    return elf_file_read_address(search->file, search->module_address, search->words, sizeof(search->words)) == 0;
}

static bool words_fit_header(const struct search *search)
{
    return search->words[WORD_HEADER] == search->header_address &&
           search->words[WORD_NAMES] == search->header_address + search->header.names;
}

static bool match_module(struct search *search, const uint8_t *item, uint64_t address)
{
    search->module_address = address;
    return memcmp(item, &search->header_address, sizeof(uint64_t)) == 0 && read_words(search) &&
           words_fit_header(search);
}

static bool match_header_relocation(struct search *search, const uint8_t *item, UNUSED uint64_t address)
{
    Elf64_Rela relocation;
    memcpy(&relocation, item, sizeof(relocation));
    search->module_address = relocation.r_offset;
    return (uint64_t)relocation.r_addend == search->header_address;
}

static bool apply_relocation(struct search *search, const uint8_t *item, UNUSED uint64_t address)
{
    Elf64_Rela relocation;
    memcpy(&relocation, item, sizeof(relocation));
    uint64_t word = (relocation.r_offset - search->module_address) / sizeof(uint64_t);
    if (word < WORD_COUNT && !ELF64_R_SYM(relocation.r_info))
        search->words[word] = (uint64_t)relocation.r_addend;
    return false;
}

static bool find_words(struct search *search)
{
    if (scan(search, ".go.module", sizeof(uint64_t), match_module) ||
        scan(search, ".noptrdata", sizeof(uint64_t), match_module))
        return true;
    /* Some linkers leave a position-independent program's pointers to its relocations alone. */
    if (!scan_relocations(search, match_header_relocation) || !read_words(search))
        return false;
    scan_relocations(search, apply_relocation);
    return words_fit_header(search);
}

/* The field has moved between releases that share a magic number, so its neighbours must confirm it. */
static uint64_t find_function_data(const struct search *search)
{
    const uint64_t *words = search->words;
    struct elf_range table;
    if (elf_file_section_named(search->file, ".go.module") && elf_file_section(search->file, ".gopclntab", &table)) {
        /* Since Go 1.26 it lies within the table, whose end is the next field. */
        for (size_t i = WORD_FUNCTION_DATA_1_20; i + 1 < WORD_COUNT; i++)
            if (words[i] > table.address && words[i] <= words[i + 1] && words[i + 1] <= table.address + table.size)
                return words[i];
        return 0;
    }
    /* Before it come the start and end of the types, and the start of read-only data. */
    size_t i = search->header.magic == MAGIC_1_18 ? WORD_FUNCTION_DATA_1_18 : WORD_FUNCTION_DATA_1_20;
    bool confirmed = words[i - 3] < words[i - 2] && elf_file_covers(search->file, words[i - 3]) &&
                     elf_file_covers(search->file, words[i - 1]);
    return confirmed ? words[i] : 0;
}

static bool describe_module(const struct search *search, struct go_module *module)
{
    const struct elf_file *file = search->file;
    const struct header *header = &search->header;
    uint64_t base = search->header_address;
    *module = (struct go_module){
        .since_1_20 = header->magic == MAGIC_1_20,
        .instruction_bytes = header->instruction_bytes,
        .function_count = header->function_count,
        .text = search->words[WORD_TEXT],
        .text_start = search->words[WORD_MIN_PC],
        .text_limit = search->words[WORD_MAX_PC],
    };
    uint64_t function_data = find_function_data(search);
    if (function_data)
        elf_file_range_from(file, function_data, &module->function_data);
    /* The last offset must lead to the end of the code. It does not if the linker split the text and moved the parts.
     */
    uint32_t last_offset;
    return elf_file_range_from(file, base + header->names, &module->names) &&
           elf_file_range_from(file, base + header->unit_files, &module->unit_files) &&
           elf_file_range_from(file, base + header->file_names, &module->file_names) &&
           elf_file_range_from(file, base + header->pc_values, &module->pc_values) &&
           elf_file_range_from(file, base + header->functions, &module->functions) &&
           elf_file_read_address(file, module->functions.address + 8 * module->function_count, &last_offset,
                                 sizeof(last_offset)) == 0 &&
           module->text <= module->text_start && module->text_start < module->text_limit &&
           module->text + last_offset == module->text_limit;
}

int go_module_find(const struct elf_file *file, struct go_module *module, struct error *error)
{
    struct search search = {.file = file};
    if (!find_header(&search) || !find_words(&search) || !describe_module(&search, module))
        return error_set_errno(error, ENOTSUP, "a Go function table of an unknown version");
    return 0;
}
