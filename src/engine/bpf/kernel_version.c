#include "engine/bpf/kernel_version.h"

#include <link.h>
#include <string.h>
#include <sys/auxv.h>

#define NOTE_OWNER "Linux"

static size_t padded(uint32_t bytes)
{
    return ((size_t)bytes + 3) / 4 * 4;
}

static uint32_t find_version_note(const char *notes, size_t bytes)
{
    for (size_t offset = 0; offset + sizeof(Elf64_Nhdr) <= bytes;) {
        const Elf64_Nhdr *note = (const Elf64_Nhdr *)(notes + offset);
        const char *owner = (const char *)(note + 1);
        if (!note->n_type && note->n_namesz == sizeof(NOTE_OWNER) && strcmp(owner, NOTE_OWNER) == 0)
            return *(const uint32_t *)(owner + padded(note->n_namesz));
        offset += sizeof(*note) + padded(note->n_namesz) + padded(note->n_descsz);
    }
    return 0;
}

uint32_t kernel_version(void)
{
    const char *vdso = (const char *)getauxval(AT_SYSINFO_EHDR);
    const Elf64_Ehdr *header = (const Elf64_Ehdr *)vdso;
    uint32_t version = 0;
    for (size_t i = 0; header && !version && i < header->e_phnum; i++) {
        const Elf64_Phdr *segment = (const Elf64_Phdr *)(vdso + header->e_phoff) + i;
        if (segment->p_type == PT_NOTE)
            version = find_version_note(vdso + segment->p_offset, segment->p_filesz);
    }
    return version;
}

bool kernel_can_hang_in_a_sample(uint32_t version)
{
    return (version >= KERNEL_VERSION(5, 19, 0) && version < KERNEL_VERSION(6, 1, 36)) ||
           (version >= KERNEL_VERSION(6, 2, 0) && version < KERNEL_VERSION(6, 3, 10));
}
