#include "inject/x86_64/image.h"

#include <elf.h>
#include <string.h>

#define PAGE_BYTES UINT64_C(4096)

extern const char injected_image[], injected_image_end[];
__asm__(".pushsection .rodata\n"
        ".balign 8\n"
        "injected_image:\n"
        ".incbin \"" INJECTED_IMAGE_PATH "\"\n"
        "injected_image_end:\n"
        ".popsection\n");

const void *image_bytes(void)
{
    return injected_image;
}

size_t image_size(void)
{
    return (uintptr_t)injected_image_end - (uintptr_t)injected_image;
}

static uint64_t page_above(uint64_t address)
{
    return (address + PAGE_BYTES - 1) & -PAGE_BYTES;
}

/* Its zeroed data begins on a page of its own, since the table of threads there is aligned to one. */
void image_describe(struct injection_request *request)
{
    const Elf64_Ehdr *header = image_bytes();
    const Elf64_Phdr *segments = (const Elf64_Phdr *)(injected_image + header->e_phoff);
    for (const Elf64_Phdr *segment = segments; segment < segments + header->e_phnum; segment++) {
        if (segment->p_type == PT_LOAD && segment->p_flags & PF_X) {
            request->code_bytes = page_above(segment->p_memsz);
        } else if (segment->p_type == PT_LOAD) {
            request->data_offset = segment->p_vaddr & -PAGE_BYTES;
            request->data_image_offset = segment->p_offset & -PAGE_BYTES;
            request->data_bytes = page_above(segment->p_vaddr + segment->p_filesz) - request->data_offset;
            request->span_bytes = page_above(segment->p_vaddr + segment->p_memsz);
        }
    }
    request->entry_offset = header->e_entry;
    request->image_bytes = image_size();
    _Static_assert(sizeof(IMAGE_NAME) <= sizeof(request->file_name), "the name must fit");
    memcpy(request->file_name, IMAGE_NAME, sizeof(IMAGE_NAME));
}
