#include "runtime/python/methods.h"

#include <stdlib.h>
#include <string.h>

#define CHUNK_BYTES (64 * KIB)
#define MAX_SECTION_BYTES (256 * MIB)
/* In a PyMethodDef, from the function to its documentation. */
#define FUNCTION_TO_DOC_BYTES 16

/* The linked address of their first occurrence at `phase` in a record of `record_bytes`, or 0. */
static uint64_t find_bytes(const struct elf_file *file, const char *section, const void *bytes, size_t count,
                           size_t record_bytes, size_t phase)
{
    struct elf_range range;
    uint8_t *chunk = elf_file_section(file, section, &range) ? malloc(CHUNK_BYTES + count) : NULL;
    uint64_t address = 0;
    for (uint64_t start = 0; chunk && !address && start < MIN(range.size, MAX_SECTION_BYTES); start += CHUNK_BYTES) {
        size_t size = MIN(range.size - start, CHUNK_BYTES + count);
        if (elf_file_read(file, range.offset + start, chunk, size) < 0)
            break;
        for (const uint8_t *at = chunk; !address && (at = memmem(at, size - (size_t)(at - chunk), bytes, count));
             at++) {
            uint64_t offset = start + (uint64_t)(at - chunk);
            address = offset % record_bytes == phase ? range.address + offset : 0;
        }
    }
    free(chunk);
    return address;
}

static uint64_t read_word(const struct elf_file *file, uint64_t address)
{
    uint64_t word;
    return elf_file_read_address(file, address, &word, sizeof(word)) == 0 ? word : 0;
}

/* Zeros unless one has that value in the field at this offset. */
static Elf64_Rela find_relocation(const struct elf_file *file, size_t field, uint64_t value)
{
    Elf64_Rela relocation;
    uint64_t address = find_bytes(file, ".rela.dyn", &value, sizeof(value), sizeof(relocation), field);
    bool found = address && elf_file_read_address(file, address - field, &relocation, sizeof(relocation)) == 0;
    return found ? relocation : (Elf64_Rela){0};
}

static uint64_t function_with_doc(const struct elf_file *file, const char *doc_start)
{
    uint64_t doc = find_bytes(file, ".rodata", doc_start, strlen(doc_start), 1, 0);
    if (!doc)
        return 0;
    uint64_t slot = find_bytes(file, ".data", &doc, sizeof(doc), sizeof(doc), 0);
    if (slot)
        return read_word(file, slot - FUNCTION_TO_DOC_BYTES);
    /* Some linkers leave a pointer's value to its relocation. */
    slot = find_relocation(file, offsetof(Elf64_Rela, r_addend), doc).r_offset;
    return slot ? (uint64_t)find_relocation(file, offsetof(Elf64_Rela, r_offset), slot - FUNCTION_TO_DOC_BYTES).r_addend
                : 0;
}

static bool add_by_doc(struct code_fragments *fragments, struct elf_file *file, const char *doc_start)
{
    return code_fragments_add_function_at(fragments, file, function_with_doc(file, doc_start));
}

void python_find_queue_get(struct code_fragments *fragments, struct elf_file *file)
{
    struct elf_range symbol;
    /* A build may have symbols and no documentation. */
    if (!add_by_doc(fragments, file, "get($self, /, block=True, timeout=None)\n--\n\nRemove and return an item") &&
        elf_file_find_symbol(file, "_queue_SimpleQueue_get", &symbol))
        code_fragments_add_function(fragments, file, symbol);
}

void python_find_semaphore_acquire(struct code_fragments *fragments, struct elf_file *file)
{
    /* The second is from before 3.10. */
    if (!add_by_doc(fragments, file, "acquire($self, /, block=True, timeout=None)\n--\n\nAcquire the semaphore"))
        add_by_doc(fragments, file, "acquire the semaphore/lock");
}
