#include "symbol/plt.h"

#include <stdio.h>

#include "elf/read_buffer.h"
#include "elf/symbol_table.h"

#define RUN_RELOCATIONS 512
#define MAX_RELOCATIONS (64 * KIB)

static bool skip_prefix(struct cursor *code, const char *prefix, size_t operand_bytes)
{
    size_t length = strlen(prefix);
    if (cursor_left(code) < length || memcmp(code->at, prefix, length) != 0)
        return false;
    cursor_skip(code, length + operand_bytes);
    return true;
}

/* Entries have 8 or 16 bytes. Each jumps through its slot of the global offset table. */
static bool find_slot_x86_64(const struct elf_file *file, const struct elf_range *plt, uint64_t address, uint64_t *slot)
{
    for (uint64_t entry_bytes = 8; entry_bytes <= 16; entry_bytes *= 2) {
        uint64_t position = (address - plt->address) & ~(entry_bytes - 1);
        uint8_t bytes[16];
        struct cursor code = cursor_over(bytes, MIN(sizeof(bytes), plt->size - position));
        if (elf_file_read(file, plt->offset + position, bytes, cursor_left(&code)) != 0)
            return false;
        skip_prefix(&code, "\xf3\x0f\x1e\xfa", 0); /* endbr64 */
        skip_prefix(&code, "\x41\xbb", 4);         /* mold's mov $index, %r11d */
        skip_prefix(&code, "\xf2", 0);             /* bnd */
        if (skip_prefix(&code, "\xff\x25", 0)) {   /* jmp *distance(%rip) */
            int32_t distance = (int32_t)cursor_u32(&code);
            *slot = plt->address + position + (uint64_t)(code.at - bytes) + (uint64_t)distance;
            return !code.failed;
        }
    }
    return false;
}

/* An entry is [bti] adrp x16; ldr x17, [x16, #offset]; add; [autia]; br. */
static bool find_slot_arm64(const struct elf_file *file, uint64_t address, uint64_t *slot)
{
    const uint32_t bti_c = 0xd503245f;
    uint64_t at = address & ~3ULL;
    uint32_t code[2];
    if (elf_file_read_address(file, at, code, sizeof(code[0])) == 0 && code[0] == bti_c)
        at += sizeof(code[0]);
    for (int step = 0; step < 6; step++, at -= sizeof(code[0])) {
        if (elf_file_read_address(file, at, code, sizeof(code)) != 0 || (code[0] & 0x9f00001f) != 0x90000010 ||
            (code[1] & 0xffc003ff) != 0xf9400211)
            continue;
        const uint64_t sign = 1 << 20;
        uint64_t pages = (((code[0] >> 3 & 0x1ffffc) | (code[0] >> 29 & 3)) ^ sign) - sign;
        *slot = (at & ~0xfffULL) + (pages << 12) + (code[1] >> 10 & 0xfff) * sizeof(uint64_t);
        return true;
    }
    return false;
}

/* Backwards, because the relocations without a symbol come first and may be millions. */
static bool find_relocation(const struct elf_file *file, const char *section_name, uint64_t slot, Elf64_Rela *found)
{
    struct elf_range section;
    if (!elf_file_section(file, section_name, &section))
        return false;
    Elf64_Rela run[RUN_RELOCATIONS];
    uint64_t left = section.size / sizeof(*run);
    for (size_t seen = 0; left && seen < MAX_RELOCATIONS; seen += RUN_RELOCATIONS) {
        size_t count = MIN(left, RUN_RELOCATIONS);
        left -= count;
        if (elf_file_read(file, section.offset + left * sizeof(*run), run, count * sizeof(*run)) != 0)
            return false;
        for (size_t i = 0; i < count; i++) {
            if (run[i].r_offset == slot) {
                *found = run[i];
                return true;
            }
        }
    }
    return false;
}

static bool name_slot(const struct elf_file *file, uint64_t slot, struct plt_target *target)
{
    Elf64_Rela relocation;
    if (!find_relocation(file, ".rela.plt", slot, &relocation) &&
        !find_relocation(file, ".rela.dyn", slot, &relocation))
        return false;
    target->name[0] = '\0';
    target->resolver = (uint64_t)relocation.r_addend;
    uint32_t type = ELF64_R_TYPE(relocation.r_info);
    if (type == R_X86_64_IRELATIVE || type == R_AARCH64_IRELATIVE)
        return true;
    struct symbol_table table;
    Elf64_Sym symbol;
    if (!symbol_table_find_dynamic(file, &table) || !symbol_table_read(&table, ELF64_R_SYM(relocation.r_info), &symbol))
        return false;
    struct read_buffer names = read_buffer_over(file, table.names, 0);
    const char *name = read_buffer_string(&names, symbol.st_name, sizeof(target->name));
    snprintf(target->name, sizeof(target->name), "%s", name ? name : "");
    read_buffer_clear(&names);
    return target->name[0];
}

bool plt_find_target(const struct elf_file *file, uint64_t address, struct plt_target *target)
{
    static const char *const sections[] = {".plt", ".plt.sec", ".plt.got", ".iplt"};
    for (size_t i = 0; i < ARRAY_LENGTH(sections); i++) {
        struct elf_range plt;
        if (!elf_file_section(file, sections[i], &plt) || address - plt.address >= plt.size)
            continue;
        uint64_t slot;
        bool found = elf_file_machine(file) == EM_AARCH64 ? find_slot_arm64(file, address, &slot)
                                                          : find_slot_x86_64(file, &plt, address, &slot);
        return found && name_slot(file, slot, target);
    }
    return false;
}
