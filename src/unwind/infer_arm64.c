/* Follows the stack pointer through code that has no unwind data: the vDSO, the PLT, musl. Frame pointers alone would
 * not do. A leaf has none, and a frame record may lie anywhere in its frame, so it does not give the caller's sp. */
#include "base/arch/arch.h"
#include "base/arch/arm64_instruction.h"
#include "elf/symbol_table.h"
#include "unwind/infer.h"

#ifdef ARCH_ARM64

#define WORD_BYTES 4
#define LARGE_RANGE_WORDS 1024 /* worth reading the symbols for */
#define MAX_LOOKAHEAD_WORDS 64
#define MAX_BRANCH_WORDS 2048     /* without a frame, a further one may come from a function's cold part */
#define MAX_FRAME_BYTES (1 << 18) /* what a rule's slots can reach */

/* Each depth is in bytes below the CFA, and 0 stands for "not there". All zero is a function's entry. */
struct frame {
    int32_t sp_depth;
    int32_t fp_depth;
    int32_t saved_fp_depth;
    int32_t saved_lr_depth;
    bool sp_is_unknown;
    bool is_root;
    bool is_reached;
};

static void note_transfer(struct frame *frame, enum arm64_effect effect, unsigned number, int32_t depth)
{
    if (number != ARM64_FP && number != ARM64_LR)
        return;
    int32_t *saved = number == ARM64_FP ? &frame->saved_fp_depth : &frame->saved_lr_depth;
    if (effect == ARM64_STORE && !*saved && depth > 0) {
        *saved = depth;
    } else if (effect == ARM64_LOAD && *saved == depth) {
        *saved = 0;
        if (number == ARM64_FP)
            frame->fp_depth = 0;
    }
}

static void apply(struct frame *frame, struct arm64_instruction instruction)
{
    bool adds = instruction.effect == ARM64_ADD;
    if (instruction.effect == ARM64_STORE || instruction.effect == ARM64_LOAD) {
        int32_t depth = frame->sp_depth - instruction.offset;
        if (!frame->sp_is_unknown) {
            note_transfer(frame, instruction.effect, instruction.first, depth);
            note_transfer(frame, instruction.effect, instruction.second, depth - 8);
        }
        frame->sp_depth -= instruction.sp_change;
    } else if (adds && instruction.first == ARM64_SP && instruction.second == ARM64_SP) {
        frame->sp_depth -= instruction.offset;
    } else if (adds && instruction.first == ARM64_SP && instruction.second == ARM64_FP && frame->fp_depth) {
        frame->sp_depth = frame->fp_depth - instruction.offset;
        frame->sp_is_unknown = false;
    } else if (adds && instruction.first == ARM64_FP && instruction.second == ARM64_SP) {
        if (frame->saved_fp_depth && !frame->sp_is_unknown)
            frame->fp_depth = frame->sp_depth - instruction.offset;
    } else if (instruction.effect == ARM64_COMPUTED_SP || (adds && instruction.first == ARM64_SP)) {
        frame->sp_is_unknown = true;
    }
    if (frame->sp_depth < 0 || frame->sp_depth >= MAX_FRAME_BYTES) {
        frame->sp_depth = 0;
        frame->sp_is_unknown = true;
    }
}

static struct unwind_rule to_rule(const struct frame *frame)
{
    if (frame->is_root)
        return (struct unwind_rule){.kind = RULE_ROOT};
    if (frame->sp_is_unknown && !frame->fp_depth)
        return (struct unwind_rule){.kind = RULE_NONE};
    return (struct unwind_rule){
        .kind = RULE_REGISTER,
        .base_register = frame->fp_depth ? ARCH_FRAME_REGISTER : ARCH_STACK_REGISTER,
        .offset = frame->fp_depth ? frame->fp_depth : frame->sp_depth,
        .return_slot = (int16_t)(frame->saved_lr_depth ? -frame->saved_lr_depth / 8 : ARCH_EXTRA_REGISTER),
        .frame_slot = (int16_t)(-frame->saved_fp_depth / 8),
        .flags = RULE_INFERRED | (frame->saved_fp_depth ? RULE_FRAME_SAVED : 0) |
                 (frame->saved_lr_depth ? 0 : RULE_RETURN_IN_REGISTER),
    };
}

static size_t target_of(size_t index, struct arm64_instruction instruction)
{
    return index + (size_t)(instruction.offset / WORD_BYTES);
}

static bool branches(struct arm64_instruction instruction)
{
    return instruction.effect == ARM64_BRANCH || instruction.effect == ARM64_JUMP;
}

struct sweep {
    uint64_t start;
    const uint32_t *code;
    size_t count;
    struct frame *frames; /* behind the sweep, each instruction's; ahead of it, what calls and branches bring */
    struct frame body;    /* the frame at the last call or branch that had one */
};

/* For code that nothing before it leads to: a new function, or a block of the last one. What it does next tells. */
static struct frame guess_frame(const struct sweep *sweep, size_t start)
{
    for (size_t index = start; index < MIN(sweep->count, start + MAX_LOOKAHEAD_WORDS); index++) {
        if (sweep->frames[index].is_reached)
            return sweep->frames[index];
        struct arm64_instruction instruction = arm64_decode(sweep->code[index]);
        bool sets_sp = instruction.effect == ARM64_ADD && instruction.first == ARM64_SP;
        int32_t sp_change = sets_sp ? instruction.offset : instruction.sp_change;
        size_t target = target_of(index, instruction);
        if (sp_change < 0 || instruction.effect == ARM64_LEAVE)
            break;
        bool uses_fp = instruction.effect == ARM64_ADD && instruction.second == ARM64_FP;
        if (sp_change > 0 || sets_sp || uses_fp || instruction.effect == ARM64_CALL)
            return sweep->body;
        if (branches(instruction) && target < sweep->count && sweep->frames[target].is_reached)
            return sweep->frames[target];
        if (instruction.effect == ARM64_JUMP)
            break;
    }
    return (struct frame){0};
}

/* Whether the straight code from here makes room on the stack and saves the link register. */
static bool begins_prologue(const struct sweep *sweep, size_t start)
{
    struct frame frame = {0};
    for (size_t index = start; index < MIN(sweep->count, start + MAX_LOOKAHEAD_WORDS); index++) {
        struct arm64_instruction instruction = arm64_decode(sweep->code[index]);
        if (branches(instruction) || instruction.effect == ARM64_CALL || instruction.effect == ARM64_LEAVE)
            break;
        apply(&frame, instruction);
    }
    return frame.saved_lr_depth;
}

/* One pass, in order of address. */
static void write_rows(struct sweep *sweep, struct unwind_rows *rows)
{
    struct frame frame = {0};
    bool after_call = false;
    for (size_t index = 0; index < sweep->count; index++) {
        uint64_t address = rows->start + index * WORD_BYTES;
        if (index + 1 < sweep->count && arm64_is_signal_return(sweep->code + index)) {
            /* A handler returns to its first byte, and a return address is looked up one byte earlier. */
            unwind_rows_set(rows, address - 1, (struct unwind_rule){.kind = RULE_SIGNAL});
            frame.is_reached = false;
            index++;
            continue;
        }
        struct arm64_instruction instruction = arm64_decode(sweep->code[index]);
        if (sweep->frames[index].is_reached)
            frame = sweep->frames[index];
        else if (!frame.is_reached)
            frame = guess_frame(sweep, index);
        else if ((after_call || (frame.saved_lr_depth && instruction.sp_change < 0)) && begins_prologue(sweep, index))
            frame = (struct frame){0}; /* the function before ended in a call that never returns */
        frame.is_reached = true;
        sweep->frames[index] = frame;
        unwind_rows_set(rows, address, to_rule(&frame));
        apply(&frame, instruction);

        if (frame.sp_depth && (branches(instruction) || instruction.effect == ARM64_CALL))
            sweep->body = frame;
        size_t target = target_of(index, instruction);
        bool is_ahead =
            target > index && target < MIN(sweep->count, index + (frame.sp_depth ? sweep->count : MAX_BRANCH_WORDS));
        if (branches(instruction) && is_ahead && !sweep->frames[target].is_reached && !frame.is_root)
            sweep->frames[target] = frame;
        after_call = instruction.effect == ARM64_CALL;
        frame.is_reached = instruction.effect != ARM64_JUMP && instruction.effect != ARM64_LEAVE;
    }
}

static void mark_entry(struct sweep *sweep, size_t index, bool is_root)
{
    if (index < sweep->count)
        sweep->frames[index] = (struct frame){.is_root = is_root, .is_reached = true};
}

static void mark_symbols(void *context, const Elf64_Sym *symbols, size_t count)
{
    struct sweep *sweep = context;
    for (size_t i = 0; i < count; i++) {
        if (ELF64_ST_TYPE(symbols[i].st_info) == STT_FUNC && symbols[i].st_shndx != SHN_UNDEF)
            mark_entry(sweep, (symbols[i].st_value - sweep->start) / WORD_BYTES, false);
    }
}

static void mark_entries(struct sweep *sweep, const struct elf_file *file)
{
    for (size_t index = 0; index < sweep->count; index++) {
        struct arm64_instruction instruction = arm64_decode(sweep->code[index]);
        if (instruction.effect == ARM64_CALL)
            mark_entry(sweep, target_of(index, instruction), false);
    }
    struct symbol_table symbols;
    if (sweep->count >= LARGE_RANGE_WORDS &&
        (symbol_table_find_full(file, &symbols) || symbol_table_find_dynamic(file, &symbols)))
        symbol_table_visit(&symbols, mark_symbols, sweep);
    mark_entry(sweep, (elf_file_entry(file) - sweep->start) / WORD_BYTES, true);
}

void infer_rows(const struct elf_file *file, struct unwind_rows *rows)
{
    size_t count = (rows->limit - rows->start) / WORD_BYTES;
    uint64_t offset;
    if (!count || rows->start % WORD_BYTES || !elf_file_offset_of(file, rows->start, &offset))
        return;
    uint32_t *code = calloc(count, sizeof(*code));
    struct frame *frames = calloc(count, sizeof(*frames));
    if (!code || !frames) {
        rows->is_partial = true;
    } else if (elf_file_read(file, offset, code, count * WORD_BYTES) == 0) {
        struct sweep sweep = {.start = rows->start, .code = code, .count = count, .frames = frames};
        mark_entries(&sweep, file);
        write_rows(&sweep, rows);
    }
    free(frames);
    free(code);
}

bool infer_function(const struct elf_file *file UNUSED, struct unwind_rows *rows UNUSED)
{
    return false;
}

#endif
