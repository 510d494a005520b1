#include "runtime/code_fragments.h"

#include <string.h>

#include "base/arch/arch.h"
#include "unwind/cfi.h"

#define MAX_FUNCTION_BYTES MIB
/* The code is not decoded, so a few of the jumps that are found are bytes of other instructions. A short function
 * has few of either sort. */
#define MIN_JUMPS 4
#define SHORT_FUNCTION_BYTES (2 * KIB)
#define MAX_WRAPPER_BYTES 64

struct jump_targets {
    ARRAY_OF(uint64_t) addresses;
    struct code_fragments *fragments;
    size_t min_jumps;
};

void code_fragments_add(struct code_fragments *fragments, struct elf_range range)
{
    if (fragments->count < ARRAY_LENGTH(fragments->ranges))
        fragments->ranges[fragments->count++] = range;
}

bool code_fragments_hold(const struct code_fragments *fragments, uint64_t address)
{
    for (size_t i = 0; i < fragments->count; i++) {
        if (address - fragments->ranges[i].address < fragments->ranges[i].size)
            return true;
    }
    return false;
}

#define LONGEST_JUMP_BYTES 6

/* Where a far jump that begins with these bytes would lead; 0 if they are not one. */
static uint64_t jump_target(const uint8_t *code, uint64_t address)
{
    int32_t word;
#ifdef ARCH_X86_64
    size_t opcode_bytes = code[0] == 0xe9 ? 1 : code[0] == 0x0f && code[1] >> 4 == 8 ? 2 : 0;
    memcpy(&word, code + opcode_bytes, sizeof(word));
    return opcode_bytes ? address + opcode_bytes + sizeof(word) + (uint64_t)(int64_t)word : 0;
#else
    memcpy(&word, code, sizeof(word));
    int64_t distance = (int32_t)((uint32_t)word << 6) / 16;
    return address % 4 == 0 && (uint32_t)word >> 26 == 5 ? address + (uint64_t)distance : 0;
#endif
}

/* A function begins with nothing on the stack but a return address, while a fragment begins inside a frame. */
static bool begins_inside_frame(const struct eh_function *function)
{
    struct unwind_rows rows;
    unwind_rows_init(&rows, function->start, function->start + 1);
    cfi_set_rows(function, &rows);
    struct unwind_rule rule = rows.list.count ? rows.list.items[0].rule : (struct unwind_rule){0};
    unwind_rows_clear(&rows);
    return rule.kind == RULE_FRAME_POINTER || rule.kind == RULE_INDIRECT ||
           (rule.kind == RULE_REGISTER && (rule.base_register != ARCH_STACK_REGISTER || rule.offset > 16));
}

static void consider(void *context, const struct eh_function *function)
{
    struct jump_targets *targets = context;
    size_t jumps = 0;
    for (size_t i = 0; i < targets->addresses.count; i++)
        jumps += targets->addresses.items[i] - function->start < function->limit - function->start;
    if (jumps >= targets->min_jumps && begins_inside_frame(function) &&
        !code_fragments_hold(targets->fragments, function->start))
        code_fragments_add(targets->fragments,
                           (struct elf_range){.address = function->start, .size = function->limit - function->start});
}

static void note_extent(void *extent, const struct eh_function *function)
{
    *(struct elf_range *)extent =
        (struct elf_range){.address = function->start, .size = function->limit - function->start};
}

bool code_fragments_add_function_at(struct code_fragments *fragments, struct elf_file *file, uint64_t address)
{
    struct eh_frame *frame = address ? eh_frame_open(file) : NULL;
    struct elf_range extent = {0};
    if (frame)
        eh_frame_visit(frame, address, address + 1, note_extent, &extent);
    eh_frame_free(frame);
    if (extent.size)
        code_fragments_add_function(fragments, file, extent);
    return extent.size;
}

void code_fragments_add_tail_callee(struct code_fragments *fragments, struct elf_file *file, struct elf_range wrapper)
{
    uint8_t code[MAX_WRAPPER_BYTES + LONGEST_JUMP_BYTES] = {0};
    if (wrapper.size > MAX_WRAPPER_BYTES || elf_file_read_address(file, wrapper.address, code, wrapper.size) < 0)
        return;
    for (size_t i = 0; i < wrapper.size; i++) {
        uint64_t target = jump_target(code + i, wrapper.address + i);
        if (target && !code_fragments_hold(fragments, target))
            code_fragments_add_function_at(fragments, file, target);
    }
}

void code_fragments_add_function(struct code_fragments *fragments, struct elf_file *file, struct elf_range function)
{
    enum {
        MAX_TARGETS = 4096
    };
    code_fragments_add(fragments, function);
    size_t bytes = MIN(function.size, MAX_FUNCTION_BYTES);
    uint8_t *code = calloc(1, bytes + LONGEST_JUMP_BYTES);
    if (!code || elf_file_read_address(file, function.address, code, bytes) < 0)
        bytes = 0;

    struct elf_range text = elf_file_code(file);
    struct jump_targets targets = {.fragments = fragments, .min_jumps = bytes <= SHORT_FUNCTION_BYTES ? 1 : MIN_JUMPS};
    uint64_t lowest = UINT64_MAX, highest = 0;
    for (size_t i = 0; i < bytes && targets.addresses.count < MAX_TARGETS; i++) {
        uint64_t target = jump_target(code + i, function.address + i);
        if (target && target - text.address < text.size && target - function.address >= function.size &&
            array_push(&targets.addresses, target)) {
            lowest = MIN(lowest, target);
            highest = MAX(highest, target);
        }
    }
    struct eh_frame *frame = targets.addresses.count >= targets.min_jumps ? eh_frame_open(file) : NULL;
    if (frame)
        eh_frame_visit(frame, lowest, highest + 1, consider, &targets);
    eh_frame_free(frame);
    array_clear(&targets.addresses);
    free(code);
}
