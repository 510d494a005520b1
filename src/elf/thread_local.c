#include "elf/thread_local.h"

#include "elf/parser.h"
#include "elf/read_buffer.h"
#include "elf/symbol_table.h"

#define MAX_RELOCATIONS (16 * MIB)
#define ARM64_CONTROL_BLOCK_BYTES 16

static enum tls_kind kind_of(uint32_t type)
{
    switch (type) {
    case R_X86_64_TPOFF64:
    case R_AARCH64_TLS_TPREL:
        return TLS_OFFSET;
    case R_X86_64_DTPMOD64:
    case R_AARCH64_TLS_DTPMOD:
        return TLS_MODULE;
    case R_X86_64_TLSDESC:
    case R_AARCH64_TLSDESC:
        return TLS_DESCRIPTOR;
    default:
        return TLS_NONE;
    }
}

/* A relocation without a symbol leads to some place in the file's own block, and is all that there is for a variable
 * which cannot be interposed. Returns whether it found one that names the variable. */
static bool search(const struct elf_file *file, const char *section, uint64_t value, struct tls_place *place)
{
    struct elf_range range;
    struct symbol_table symbols;
    if (!elf_file_section(file, section, &range) || !symbol_table_find_dynamic(file, &symbols))
        return false;
    struct read_buffer buffer = read_buffer_over(file, range, 64 * KIB);
    bool is_named = false;
    for (uint64_t i = 0; !is_named && i < MIN(range.size / sizeof(Elf64_Rela), MAX_RELOCATIONS); i++) {
        struct cursor entry = read_buffer_at(&buffer, i * sizeof(Elf64_Rela), sizeof(Elf64_Rela));
        uint64_t slot = cursor_u64(&entry), info = cursor_u64(&entry), addend = cursor_u64(&entry);
        if (entry.failed)
            break;
        enum tls_kind kind = kind_of(ELF64_R_TYPE(info));
        if (kind == TLS_NONE)
            continue;
        Elf64_Sym symbol;
        if (ELF64_R_SYM(info)) {
            is_named = symbol_table_read(&symbols, ELF64_R_SYM(info), &symbol) && symbol.st_shndx != SHN_UNDEF &&
                       symbol.st_value == value;
            if (is_named)
                *place = (struct tls_place){kind, .slot = slot, .offset = -addend};
        } else if (kind != TLS_MODULE || elf_file_read_address(file, slot + 8, &addend, sizeof(addend)) == 0) {
            *place = (struct tls_place){kind, .slot = slot, .offset = value - addend};
        }
    }
    read_buffer_clear(&buffer);
    return is_named;
}

/* An executable's block lies next to the thread pointer, as near as its alignment allows. */
static uint64_t block_offset(const struct elf_file *file, const Elf64_Phdr *block)
{
    uint64_t mask = MAX(block->p_align, 1) - 1;
    if (elf_file_machine(file) == EM_AARCH64)
        return ARM64_CONTROL_BLOCK_BYTES + ((block->p_vaddr - ARM64_CONTROL_BLOCK_BYTES) & mask);
    return -(block->p_memsz + (-(block->p_vaddr + block->p_memsz) & mask));
}

struct tls_place thread_local_place(const struct elf_file *file, uint64_t value)
{
    struct tls_place place = {0};
    const Elf64_Phdr *block = elf_file_segment_header(file, PT_TLS);
    if (!block || value >= block->p_memsz)
        return place;
    if (!search(file, ".rela.plt", value, &place))
        search(file, ".rela.dyn", value, &place);
    if (place.kind == TLS_NONE && elf_file_entry(file))
        return (struct tls_place){TLS_FIXED, .offset = block_offset(file, block) + value};
    return place;
}

static int serve_place(struct parser_job *job)
{
    struct tls_place place = thread_local_place(job->files[0], cursor_u64(&job->input));
    parser_put(job->reply, &place, sizeof(place));
    return 0;
}

static bool accept_place(struct cursor *reply, void *result)
{
    struct tls_place *place = result;
    parser_take(reply, place, sizeof(*place));
    return place->kind <= TLS_DESCRIPTOR && !place->is_musl;
}

PARSER_REQUEST(place_request, .name = "relocations", .lane = PARSER_LANE_SEARCH,
               .deadline_ns = PARSER_USUAL_DEADLINE_NS, .max_reply_bytes = KIB, .serve = serve_place,
               .accept = accept_place);

struct tls_place thread_local_find(const struct elf_file *file, const char *name)
{
    struct elf_range symbol;
    struct tls_place place;
    struct parser_call call = {{file}, &symbol.address, sizeof(symbol.address), .result = &place};
    bool is_found = elf_file_segment_header(file, PT_TLS) && elf_file_find_export(file, name, &symbol) &&
                    parser_ask(&place_request, &call) == 0;
    return is_found ? place : (struct tls_place){0};
}
