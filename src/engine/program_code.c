#include "engine/program_code.h"

#include <string.h>

static struct program_code *from_code(struct unwind_code *code)
{
    return CONTAINER_OF(code, struct program_code, code);
}

static const struct mapping *find_mapping(struct program_code *code, uint64_t address)
{
    for (size_t i = 0; i < MIN(code->found_count, ARRAY_LENGTH(code->mappings)); i++) {
        if (address >= code->mappings[i].start && address < code->mappings[i].limit)
            return &code->mappings[i];
    }
    struct mapping found;
    if (!code->program || !program_peek_code(code->program, address, code->time_ns, &found))
        return NULL;
    struct mapping *kept = &code->mappings[code->found_count++ % ARRAY_LENGTH(code->mappings)];
    module_release(kept->module);
    *kept = found;
    return kept;
}

static bool find(struct unwind_code *code, uint64_t address, struct code_mapping *found)
{
    const struct mapping *mapping = find_mapping(from_code(code), address);
    if (mapping)
        *found = (struct code_mapping){mapping->start, mapping->limit, mapping->bias, mapping->module->table};
    return mapping;
}

static struct unwind_rule rule_at(struct unwind_code *code, uint64_t address)
{
    const struct mapping *mapping = find_mapping(from_code(code), address);
    return mapping && mapping->module->table
               ? rule_cache_find(from_code(code)->rules, mapping->module->table, address - mapping->bias)
               : (struct unwind_rule){.kind = RULE_NONE};
}

/* The file comes first, since it outlasts the process. Its segment may cover only a part of the page. */
static bool read_from_file(const struct mapping *mapping, uint64_t address, uint8_t page[CODE_PAGE_BYTES])
{
    struct elf_file *file = mapping->module->file;
    uint64_t offset, skipped = address % CODE_PAGE_BYTES;
    if (!file || !elf_file_offset_of(file, address - mapping->bias, &offset) || offset < skipped)
        return false;
    memset(page, 0, CODE_PAGE_BYTES);
    offset -= skipped;
    return elf_file_read(file, offset, page, MIN(CODE_PAGE_BYTES, elf_file_size(file) - offset)) == 0;
}

static const uint8_t *find_page(struct program_code *code, uint64_t address)
{
    uint64_t start = address - address % CODE_PAGE_BYTES;
    size_t slot = start / CODE_PAGE_BYTES % ARRAY_LENGTH(code->pages);
    if (start && code->page_addresses[slot] == start)
        return code->pages[slot];
    const struct mapping *mapping = find_mapping(code, address);
    bool is_read =
        mapping && (read_from_file(mapping, address, code->pages[slot]) ||
                    process_access_read_if_resident(
                        code->program->access, &(struct memory_range){start, CODE_PAGE_BYTES}, 1, code->pages[slot]));
    code->page_addresses[slot] = is_read ? start : 0;
    return is_read ? code->pages[slot] : NULL;
}

static size_t read_code(struct unwind_code *code, uint64_t address, void *bytes, size_t count)
{
    size_t done = 0;
    for (const uint8_t *page; done < count && (page = find_page(from_code(code), address + done));) {
        size_t offset = (address + done) % CODE_PAGE_BYTES, taken = MIN(count - done, CODE_PAGE_BYTES - offset);
        memcpy((uint8_t *)bytes + done, page + offset, taken);
        done += taken;
    }
    return done;
}

void program_code_open(struct program_code *code, struct program *program, uint64_t time_ns, struct rule_cache *rules)
{
    code->code = (struct unwind_code){find, rule_at, read_code, program ? program->start_ns << 22 ^ program->pid : 0};
    code->program = program;
    code->time_ns = time_ns;
    code->rules = rules;
}

void program_code_close(struct program_code *code)
{
    for (size_t i = 0; i < ARRAY_LENGTH(code->mappings); i++)
        module_release(code->mappings[i].module);
    memset(code, 0, offsetof(struct program_code, pages));
}
