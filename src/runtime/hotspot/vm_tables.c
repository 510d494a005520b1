#include "runtime/hotspot/vm_tables.h"

#include <stdio.h>
#include <string.h>

#include "base/intern_table.h"
#include "base/macros.h"
#include "elf/parser.h"

#define MAX_ENTRIES 8192
#define MAX_ENTRY_BYTES 128
#define MAX_NAME_BYTES 64
#define PAGE_BYTES 4096

struct vm_tables {
    struct intern_table keys;
    ARRAY_OF(uint64_t) values;
};

/* The entries and their names each lie close together, so a few pages save thousands of system calls. */
struct reader {
    const struct elf_file *file;
    uint64_t bias;
    struct process_access *access;
    uint64_t page_addresses[8];
    char pages[8][PAGE_BYTES];
};

static bool read_byte(struct reader *reader, uint64_t address, char *byte)
{
    size_t slot = address / PAGE_BYTES % ARRAY_LENGTH(reader->pages);
    uint64_t page = address - address % PAGE_BYTES;
    if (reader->page_addresses[slot] != page)
        reader->page_addresses[slot] =
            process_access_read(reader->access, page, reader->pages[slot], PAGE_BYTES) ? page : 0;
    *byte = reader->pages[slot][address % PAGE_BYTES];
    return page && reader->page_addresses[slot] == page;
}

static uint64_t read_word(struct reader *reader, uint64_t address)
{
    uint64_t word = 0;
    for (size_t i = 0; i < sizeof(word); i++) {
        if (!read_byte(reader, address + i, (char *)&word + i))
            return 0;
    }
    return word;
}

/* Longer names are cut; none of them is needed. */
static bool read_name(struct reader *reader, uint64_t pointer_address, char name[MAX_NAME_BYTES])
{
    uint64_t address = read_word(reader, pointer_address);
    for (size_t i = 0; i < MAX_NAME_BYTES - 1; i++) {
        if (!read_byte(reader, address + i, &name[i]))
            return false;
        if (!name[i])
            break;
    }
    name[MAX_NAME_BYTES - 1] = '\0';
    return true;
}

static uint64_t read_export(struct reader *reader, const char *name)
{
    struct elf_range symbol;
    return elf_file_find_export(reader->file, name, &symbol) ? read_word(reader, reader->bias + symbol.address) : 0;
}

#define KEY_BYTES (2 * MAX_NAME_BYTES + 1)

static size_t make_key(char key[KEY_BYTES], const char *type, const char *member)
{
    snprintf(key, KEY_BYTES, "%s %s", type, member ? member : "");
    return strlen(key);
}

static bool add(struct vm_tables *tables, const char *type, const char *member, uint64_t value)
{
    char key[KEY_BYTES];
    uint32_t number = intern_table_add(&tables->keys, key, make_key(key, type, member));
    return number != INTERN_NONE && (number < tables->values.count || array_push(&tables->values, value));
}

static bool read_members(struct vm_tables *tables, struct reader *reader)
{
    uint64_t entry = read_export(reader, "gHotSpotVMStructs");
    uint64_t stride = read_export(reader, "gHotSpotVMStructEntryArrayStride");
    uint64_t type_at = read_export(reader, "gHotSpotVMStructEntryTypeNameOffset");
    uint64_t member_at = read_export(reader, "gHotSpotVMStructEntryFieldNameOffset");
    uint64_t static_at = read_export(reader, "gHotSpotVMStructEntryIsStaticOffset");
    uint64_t offset_at = read_export(reader, "gHotSpotVMStructEntryOffsetOffset");
    uint64_t address_at = read_export(reader, "gHotSpotVMStructEntryAddressOffset");
    for (size_t i = 0; i < MAX_ENTRIES && stride && stride <= MAX_ENTRY_BYTES; i++, entry += stride) {
        char type[MAX_NAME_BYTES], member[MAX_NAME_BYTES];
        if (!read_name(reader, entry + type_at, type) || !read_name(reader, entry + member_at, member))
            break;
        bool is_static = (uint32_t)read_word(reader, entry + static_at);
        if (!add(tables, type, member, read_word(reader, entry + (is_static ? address_at : offset_at))))
            return false;
    }
    return true;
}

static bool read_types(struct vm_tables *tables, struct reader *reader)
{
    uint64_t entry = read_export(reader, "gHotSpotVMTypes");
    uint64_t stride = read_export(reader, "gHotSpotVMTypeEntryArrayStride");
    uint64_t type_at = read_export(reader, "gHotSpotVMTypeEntryTypeNameOffset");
    uint64_t size_at = read_export(reader, "gHotSpotVMTypeEntrySizeOffset");
    for (size_t i = 0; i < MAX_ENTRIES && stride && stride <= MAX_ENTRY_BYTES; i++, entry += stride) {
        char type[MAX_NAME_BYTES];
        if (!read_name(reader, entry + type_at, type))
            break;
        if (!add(tables, type, NULL, read_word(reader, entry + size_at)))
            return false;
    }
    return true;
}

bool vm_tables_exported(const struct elf_file *file)
{
    struct elf_range symbol;
    return elf_file_find_export(file, "gHotSpotVMStructs", &symbol);
}

struct vm_tables *vm_tables_read(const struct elf_file *file, uint64_t bias, struct process_access *access)
{
    struct vm_tables *tables = calloc(1, sizeof(*tables));
    struct reader reader = {.file = file, .bias = bias, .access = access};
    unsigned unanswered = parser_unanswered(file);
    if (tables && read_members(tables, &reader) && read_types(tables, &reader) && parser_unanswered(file) == unanswered)
        return tables;
    vm_tables_free(tables);
    return NULL;
}

void vm_tables_free(struct vm_tables *tables)
{
    if (!tables)
        return;
    intern_table_clear(&tables->keys);
    array_clear(&tables->values);
    free(tables);
}

uint64_t vm_tables_find(const struct vm_tables *tables, const char *type, const char *member)
{
    char key[KEY_BYTES];
    uint32_t number = intern_table_find(&tables->keys, key, make_key(key, type, member));
    return number < tables->values.count ? tables->values.items[number] : VM_TABLES_MISSING;
}
