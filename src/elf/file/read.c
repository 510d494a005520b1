/* Finds sections, segments and addresses in an open ELF file, and reads their bytes. */
#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "base/macros.h"
#include "elf/file/state.h"

struct elf_identity elf_file_identity(const struct elf_file *file)
{
    return file->identity;
}

const char *elf_file_build_id(const struct elf_file *file)
{
    return file->headers.build_id;
}

uint64_t elf_file_entry(const struct elf_file *file)
{
    return file->headers.header.e_entry;
}

uint16_t elf_file_machine(const struct elf_file *file)
{
    return file->headers.header.e_machine;
}

uint64_t elf_file_size(const struct elf_file *file)
{
    return file->size;
}

size_t elf_file_bytes(const struct elf_file *file)
{
    return sizeof(*file) + (file->image ? file->size : 0) + file->headers.segment_count * sizeof(Elf64_Phdr) +
           file->headers.section_count * sizeof(Elf64_Shdr) + file->headers.section_name_bytes;
}

const Elf64_Shdr *elf_file_section_header(const struct elf_file *file, size_t index)
{
    return index < file->headers.section_count ? &file->headers.sections[index] : NULL;
}

const Elf64_Shdr *elf_file_section_at(const struct elf_file *file, size_t index)
{
    const Elf64_Shdr *section = elf_file_section_header(file, index);
    return section && section->sh_type != SHT_NOBITS && in_file(file, section->sh_offset, section->sh_size) ? section
                                                                                                            : NULL;
}

const Elf64_Shdr *elf_file_section_named(const struct elf_file *file, const char *name)
{
    const Elf64_Shdr *section = elf_headers_section(&file->headers, name);
    return section ? elf_file_section_at(file, (size_t)(section - file->headers.sections)) : NULL;
}

bool elf_file_section(const struct elf_file *file, const char *name, struct elf_range *range)
{
    const Elf64_Shdr *section = elf_file_section_named(file, name);
    if (section)
        *range = (struct elf_range){section->sh_addr, section->sh_offset, section->sh_size};
    return section;
}

const Elf64_Phdr *elf_file_segment_header(const struct elf_file *file, uint32_t type)
{
    for (size_t i = 0; i < file->headers.segment_count; i++) {
        if (file->headers.segments[i].p_type == type)
            return &file->headers.segments[i];
    }
    return NULL;
}

bool elf_file_segment(const struct elf_file *file, uint32_t type, struct elf_range *range)
{
    const Elf64_Phdr *segment = elf_file_segment_header(file, type);
    if (segment)
        *range = (struct elf_range){segment->p_vaddr, segment->p_offset, segment->p_filesz};
    return segment;
}

struct elf_range elf_file_code(const struct elf_file *file)
{
    struct elf_range code = {.address = UINT64_MAX};
    uint64_t limit = 0;
    for (size_t i = 0; i < file->headers.segment_count; i++) {
        const Elf64_Phdr *segment = &file->headers.segments[i];
        if (segment->p_type != PT_LOAD || !(segment->p_flags & PF_X))
            continue;
        if (segment->p_vaddr < code.address)
            code = (struct elf_range){.address = segment->p_vaddr, .offset = segment->p_offset};
        limit = MAX(limit, segment->p_vaddr + segment->p_memsz);
    }
    return limit ? (struct elf_range){code.address, code.offset, limit - code.address} : (struct elf_range){0};
}

static const Elf64_Phdr *segment_covering(const struct elf_file *file, uint64_t address)
{
    for (size_t i = 0; i < file->headers.segment_count; i++) {
        const Elf64_Phdr *segment = &file->headers.segments[i];
        if (segment->p_type == PT_LOAD && address - segment->p_vaddr < segment->p_memsz)
            return segment;
    }
    return NULL;
}

bool elf_file_covers(const struct elf_file *file, uint64_t address)
{
    return segment_covering(file, address);
}

bool elf_file_range_from(const struct elf_file *file, uint64_t address, struct elf_range *range)
{
    const Elf64_Phdr *segment = segment_covering(file, address);
    if (!segment)
        return false;
    uint64_t skipped = address - segment->p_vaddr;
    if (skipped >= segment->p_filesz || segment->p_offset + skipped >= file->size)
        return false;
    uint64_t offset = segment->p_offset + skipped;
    *range = (struct elf_range){address, offset, MIN(segment->p_filesz - skipped, file->size - offset)};
    return true;
}

bool elf_file_offset_of(const struct elf_file *file, uint64_t address, uint64_t *offset)
{
    struct elf_range range;
    if (!elf_file_range_from(file, address, &range))
        return false;
    *offset = range.offset;
    return true;
}

/* lld and mold let segments share a page of the file, so a mapping also holds the ends of its neighbours, which have
 * other biases. Its own segment is executable; among those, one that it maps exactly, or else the most of. */
bool elf_file_load_bias(const struct elf_file *file, uint64_t start, uint64_t size, uint64_t offset, uint64_t *bias)
{
    uint64_t page_mask = (uint64_t)getpagesize() - 1;
    uint64_t best_rank = 0;
    for (size_t i = 0; i < file->headers.segment_count; i++) {
        const Elf64_Phdr *segment = &file->headers.segments[i];
        uint64_t segment_limit = segment->p_offset + segment->p_filesz;
        uint64_t first = MAX(offset, segment->p_offset);
        uint64_t limit = MIN(offset + size, segment_limit);
        if (segment->p_type != PT_LOAD || first >= limit)
            continue;
        bool executable = segment->p_flags & PF_X;
        bool exact =
            (segment->p_offset & ~page_mask) == offset && ((segment_limit + page_mask) & ~page_mask) == offset + size;
        uint64_t rank = (uint64_t)executable << 63 | (uint64_t)exact << 62 | MIN(limit - first, UINT64_MAX >> 2);
        if (rank > best_rank) {
            best_rank = rank;
            *bias = (start - offset) - (segment->p_vaddr - segment->p_offset);
        }
    }
    return best_rank != 0;
}

int elf_file_read_address(const struct elf_file *file, uint64_t address, void *bytes, size_t count)
{
    struct elf_range range;
    if (!elf_file_range_from(file, address, &range) || count > range.size) {
        errno = EFAULT;
        return -1;
    }
    return elf_file_read(file, range.offset, bytes, count);
}
