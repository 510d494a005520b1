#include "made_elf.h"

#include "base/arch/arch.h"
#include "fuzz.h"

#define MAX_SECTIONS 8

struct head {
    Elf64_Ehdr file;
    Elf64_Phdr segment;
    Elf64_Shdr sections[2 + MAX_SECTIONS];
    char names[200];
};
_Static_assert(sizeof(struct head) <= MADE_ELF_FIRST_ADDRESS, "the sections follow it");

struct blob made_elf(const struct made_section *sections, size_t count)
{
    require(count && count <= MAX_SECTIONS);
    size_t size = sections[count - 1].address + sections[count - 1].size;
    struct head *head = calloc(1, size);
    require(head);
    head->file = (Elf64_Ehdr){
        .e_ident = {ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64, ELFDATA2LSB, EV_CURRENT},
        .e_type = ET_DYN,
#ifdef ARCH_X86_64
        .e_machine = EM_X86_64,
#else
        .e_machine = EM_AARCH64,
#endif
        .e_entry = sections[0].address,
        .e_phoff = offsetof(struct head, segment),
        .e_shoff = offsetof(struct head, sections),
        .e_phentsize = sizeof(Elf64_Phdr),
        .e_phnum = 1,
        .e_shentsize = sizeof(Elf64_Shdr),
        .e_shnum = 2 + count,
        .e_shstrndx = 1,
    };
    head->segment = (Elf64_Phdr){.p_type = PT_LOAD, .p_flags = PF_R | PF_W | PF_X, .p_filesz = size, .p_memsz = size};
    head->sections[1] =
        (Elf64_Shdr){.sh_type = SHT_STRTAB, .sh_offset = offsetof(struct head, names), .sh_size = sizeof(head->names)};
    char *name = head->names + 1;
    for (size_t i = 0; i < count; i++) {
        const struct made_section *section = &sections[i];
        head->sections[2 + i] = (Elf64_Shdr){.sh_name = name - head->names,
                                             .sh_type = SHT_PROGBITS,
                                             .sh_addr = section->address,
                                             .sh_offset = section->address,
                                             .sh_size = section->size};
        name = stpcpy(name, section->name) + 1;
        memcpy((char *)head + section->address, section->bytes, section->size);
    }
    return (struct blob){(uint8_t *)head, size};
}
