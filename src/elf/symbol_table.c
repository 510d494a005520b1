#include "elf/symbol_table.h"

#include <stdlib.h>
#include <string.h>

#include "elf/read_buffer.h"

#define MAX_DYNAMIC_ENTRIES 512
#define MAX_SYMBOLS (16 * MIB)
#define MAX_NAME_TABLE_BYTES (1024 * MIB)
/* A collector waits for this search. The largest libraries have a tenth as much. */
#define MAX_IMPORT_TABLE_BYTES (64 * MIB)
#define MAX_CHAIN_LENGTH 4096
#define MAX_NAME_COPIES 64
#define RUN_SYMBOLS 2048
#define SCAN_BYTES (64 * KIB)
#define VERSION_HIDDEN 0x8000

/* Addresses from the dynamic section, or 0. */
struct dynamic {
    uint64_t symbols;
    uint64_t names;
    uint64_t name_bytes;
    uint64_t gnu_hash;
    uint64_t hash;
    uint64_t versions;
};

struct gnu_hash {
    uint32_t bucket_count;
    uint32_t first_symbol;
    uint64_t buckets;
    uint64_t chains;
};

static bool read_dynamic(const struct elf_file *file, struct dynamic *dynamic)
{
    Elf64_Dyn entries[MAX_DYNAMIC_ENTRIES];
    struct elf_range segment;
    if (!elf_file_segment(file, PT_DYNAMIC, &segment))
        return false;
    size_t count = MIN(segment.size / sizeof(*entries), ARRAY_LENGTH(entries));
    if (elf_file_read(file, segment.offset, entries, count * sizeof(*entries)) != 0)
        return false;
    *dynamic = (struct dynamic){0};
    for (size_t i = 0; i < count && entries[i].d_tag != DT_NULL; i++) {
        uint64_t value = entries[i].d_un.d_val;
        if (entries[i].d_tag == DT_SYMTAB)
            dynamic->symbols = value;
        else if (entries[i].d_tag == DT_STRTAB)
            dynamic->names = value;
        else if (entries[i].d_tag == DT_STRSZ)
            dynamic->name_bytes = value;
        else if (entries[i].d_tag == DT_GNU_HASH)
            dynamic->gnu_hash = value;
        else if (entries[i].d_tag == DT_HASH)
            dynamic->hash = value;
        else if (entries[i].d_tag == DT_VERSYM)
            dynamic->versions = value;
    }
    return dynamic->symbols && dynamic->names;
}

/* The symbols run on to the end of their segment: only the hash table knows how many there are. */
static bool locate_dynamic(const struct elf_file *file, struct dynamic *dynamic, struct symbol_table *table)
{
    table->file = file;
    if (!read_dynamic(file, dynamic) || !elf_file_range_from(file, dynamic->symbols, &table->symbols) ||
        !elf_file_range_from(file, dynamic->names, &table->names))
        return false;
    table->names.size = MIN(table->names.size, dynamic->name_bytes);
    return true;
}

static bool read_word(const struct elf_file *file, uint64_t address, uint64_t index, uint32_t *word)
{
    return elf_file_read_address(file, address + index * sizeof(*word), word, sizeof(*word)) == 0;
}

static bool read_gnu_hash(const struct elf_file *file, uint64_t address, struct gnu_hash *hash)
{
    uint32_t header[4];
    if (!address || elf_file_read_address(file, address, header, sizeof(header)) != 0)
        return false;
    uint64_t buckets = address + sizeof(header) + header[2] * sizeof(uint64_t);
    *hash = (struct gnu_hash){header[0], header[1], buckets, buckets + header[0] * sizeof(uint32_t)};
    return hash->bucket_count && hash->bucket_count <= MAX_SYMBOLS;
}

/* The last symbol ends the chain that starts last. */
static uint64_t count_by_gnu_hash(const struct elf_file *file, const struct gnu_hash *hash)
{
    struct elf_range range;
    if (!elf_file_range_from(file, hash->buckets, &range))
        return 0;
    struct read_buffer buckets = read_buffer_over(file, range, 16 * KIB);
    uint64_t last = 0;
    for (uint64_t i = 0; i < hash->bucket_count; i++) {
        struct cursor bucket = read_buffer_at(&buckets, i * sizeof(uint32_t), sizeof(uint32_t));
        uint32_t first = cursor_u32(&bucket);
        if (bucket.failed)
            break;
        last = MAX(last, first);
    }
    read_buffer_clear(&buckets);
    if (last < hash->first_symbol)
        return hash->first_symbol;
    uint32_t word;
    for (int i = 0; i < MAX_CHAIN_LENGTH && read_word(file, hash->chains, last - hash->first_symbol, &word);
         i++, last++)
        if (word & 1)
            return last + 1;
    return 0;
}

static bool find_section_table(const struct elf_file *file, const char *name, struct symbol_table *table)
{
    const Elf64_Shdr *symbols = elf_file_section_named(file, name);
    const Elf64_Shdr *names = symbols ? elf_file_section_at(file, symbols->sh_link) : NULL;
    if (!names || symbols->sh_size / sizeof(Elf64_Sym) > MAX_SYMBOLS || names->sh_size > MAX_NAME_TABLE_BYTES)
        return false;
    *table = (struct symbol_table){
        .file = file,
        .symbols = {symbols->sh_addr, symbols->sh_offset, symbols->sh_size},
        .names = {names->sh_addr, names->sh_offset, names->sh_size},
    };
    return true;
}

bool symbol_table_find_full(const struct elf_file *file, struct symbol_table *table)
{
    return find_section_table(file, ".symtab", table);
}

bool symbol_table_find_dynamic(const struct elf_file *file, struct symbol_table *table)
{
    if (find_section_table(file, ".dynsym", table))
        return true;
    struct dynamic dynamic;
    if (!locate_dynamic(file, &dynamic, table))
        return false;
    struct gnu_hash hash;
    uint64_t count = 0;
    uint32_t chain_count;
    if (dynamic.hash && read_word(file, dynamic.hash, 1, &chain_count))
        count = chain_count;
    else if (read_gnu_hash(file, dynamic.gnu_hash, &hash))
        count = count_by_gnu_hash(file, &hash);
    table->symbols.size = MIN(table->symbols.size, count * sizeof(Elf64_Sym));
    return count && count <= MAX_SYMBOLS;
}

bool symbol_table_read(const struct symbol_table *table, uint64_t index, Elf64_Sym *symbol)
{
    return index < table->symbols.size / sizeof(*symbol) &&
           elf_file_read(table->file, table->symbols.offset + index * sizeof(*symbol), symbol, sizeof(*symbol)) == 0;
}

int symbol_table_visit(const struct symbol_table *table, symbol_visitor *visit, void *context)
{
    Elf64_Sym *run = malloc(RUN_SYMBOLS * sizeof(*run));
    int result = run ? 0 : -1;
    uint64_t total = table->symbols.size / sizeof(*run);
    for (uint64_t first = 0; first < total && result == 0; first += RUN_SYMBOLS) {
        size_t count = MIN(total - first, RUN_SYMBOLS);
        result = elf_file_read(table->file, table->symbols.offset + first * sizeof(*run), run, count * sizeof(*run));
        if (result == 0)
            visit(context, run, count);
    }
    free(run);
    return result;
}

static struct elf_range range_of(const struct elf_file *file, const Elf64_Sym *symbol)
{
    struct elf_range range = {.address = symbol->st_value, .size = symbol->st_size};
    if (ELF64_ST_TYPE(symbol->st_info) != STT_TLS)
        elf_file_offset_of(file, symbol->st_value, &range.offset);
    return range;
}

struct export_search {
    struct dynamic dynamic;
    struct symbol_table table;
    struct read_buffer names;
    const char *name;
    bool found;
    Elf64_Sym symbol;
};

/* True when the search is over. An old version of the symbol serves only if there is no default one. */
static bool try_export(struct export_search *search, uint64_t index)
{
    Elf64_Sym symbol;
    if (!symbol_table_read(&search->table, index, &symbol) || symbol.st_shndx == SHN_UNDEF)
        return false;
    const char *name = read_buffer_string(&search->names, symbol.st_name, strlen(search->name) + 1);
    if (!name || strcmp(name, search->name) != 0)
        return false;
    search->found = true;
    search->symbol = symbol;
    uint16_t version = 0;
    if (search->dynamic.versions)
        elf_file_read_address(search->table.file, search->dynamic.versions + index * sizeof(version), &version,
                              sizeof(version));
    return !(version & VERSION_HIDDEN);
}

static void search_gnu_hash(struct export_search *search, const struct gnu_hash *hash)
{
    const struct elf_file *file = search->table.file;
    uint32_t wanted = 5381;
    for (const char *at = search->name; *at; at++)
        wanted = wanted * 33 + (uint8_t)*at;
    uint32_t index;
    uint32_t word = 0;
    if (!read_word(file, hash->buckets, wanted % hash->bucket_count, &index) || index < hash->first_symbol)
        return;
    for (int i = 0; i < MAX_CHAIN_LENGTH && !(word & 1); i++, index++) {
        if (!read_word(file, hash->chains, index - hash->first_symbol, &word) ||
            ((word | 1) == (wanted | 1) && try_export(search, index)))
            return;
    }
}

static void search_sysv_hash(struct export_search *search)
{
    const struct elf_file *file = search->table.file;
    uint64_t table = search->dynamic.hash;
    uint32_t wanted = 0;
    for (const char *at = search->name; *at; at++) {
        wanted = (wanted << 4) + (uint8_t)*at;
        wanted = (wanted ^ (wanted >> 24 & 0xf0)) & 0x0fffffff;
    }
    uint32_t bucket_count;
    uint32_t index;
    if (!read_word(file, table, 0, &bucket_count) || !bucket_count ||
        !read_word(file, table, 2ULL + wanted % bucket_count, &index))
        return;
    for (int i = 0; i < MAX_CHAIN_LENGTH && index; i++)
        if (try_export(search, index) || !read_word(file, table, 2ULL + bucket_count + index, &index))
            return;
}

bool symbol_table_search_exports(const struct elf_file *file, const char *name, struct elf_range *symbol)
{
    struct export_search search = {.name = name};
    if (!locate_dynamic(file, &search.dynamic, &search.table))
        return false;
    search.names = read_buffer_over(file, search.table.names, 0);
    struct gnu_hash hash;
    if (read_gnu_hash(file, search.dynamic.gnu_hash, &hash))
        search_gnu_hash(&search, &hash);
    else if (search.dynamic.hash)
        search_sysv_hash(&search);
    read_buffer_clear(&search.names);
    if (search.found)
        *symbol = range_of(file, &search.symbol);
    return search.found;
}

struct name_search {
    uint64_t positions[MAX_NAME_COPIES];
    size_t position_count;
    bool found;
    Elf64_Sym symbol;
};

/* A linker may store a name as the end of a longer one, so every place where it ends a string counts. */
static void find_name_positions(const struct symbol_table *table, const char *name, struct name_search *search)
{
    size_t name_bytes = strlen(name) + 1;
    struct read_buffer names = read_buffer_over(table->file, table->names, 0);
    for (uint64_t position = 0;; position += SCAN_BYTES) {
        struct cursor run = read_buffer_at(&names, position, SCAN_BYTES + name_bytes - 1);
        if (run.failed)
            break;
        const uint8_t *at = run.at;
        while (search->position_count < MAX_NAME_COPIES && (at = memmem(at, (size_t)(run.end - at), name, name_bytes)))
            search->positions[search->position_count++] = position + (uint64_t)(at++ - run.at);
    }
    read_buffer_clear(&names);
}

/* Global symbols follow the local ones, so the last match is the best. */
static void match_names(void *context, const Elf64_Sym *symbols, size_t count)
{
    struct name_search *search = context;
    for (size_t i = 0; i < count; i++) {
        for (size_t j = 0; j < search->position_count; j++) {
            if (symbols[i].st_name == search->positions[j] && symbols[i].st_shndx != SHN_UNDEF &&
                ELF64_ST_TYPE(symbols[i].st_info) != STT_FILE) {
                search->found = true;
                search->symbol = symbols[i];
            }
        }
    }
}

bool symbol_table_search_full(const struct elf_file *file, const char *name, struct elf_range *symbol)
{
    struct symbol_table table;
    if (!symbol_table_find_full(file, &table))
        return false;
    struct name_search search = {0};
    find_name_positions(&table, name, &search);
    if (!search.position_count || symbol_table_visit(&table, match_names, &search) != 0 || !search.found)
        return false;
    *symbol = range_of(file, &search.symbol);
    return true;
}

bool symbol_table_has_dynamic_name(const struct elf_file *file, const char *name)
{
    struct elf_range range;
    if (!elf_file_section(file, ".dynstr", &range) || range.size > MAX_IMPORT_TABLE_BYTES)
        return false;
    struct name_search search = {0};
    find_name_positions(&(struct symbol_table){.file = file, .names = range}, name, &search);
    char before = 1;
    for (size_t i = 0; before && i < search.position_count; i++)
        if (search.positions[i] && elf_file_read(file, range.offset + search.positions[i] - 1, &before, 1) != 0)
            return false;
    return !before;
}
