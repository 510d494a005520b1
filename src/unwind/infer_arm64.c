/* Follows the stack pointer through code that has no unwind data: the vDSO, the PLT, musl. Frame pointers alone would
 * not do. A leaf has none, and a frame record may lie anywhere in its frame, so it does not give the caller's sp. */
#include "base/arch/arch.h"
#include "base/arch/arm64_instruction.h"
#include "unwind/infer.h"

#ifdef ARCH_ARM64

#define WORD_BYTES 4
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

static bool pushes_frame_record(struct arm64_instruction instruction)
{
    return instruction.effect == ARM64_STORE && instruction.first == ARM64_FP && instruction.sp_change < 0;
}

/* One pass in order of address. `arrivals` holds the frames that calls and earlier branches bring. */
static void sweep(const uint32_t *code, struct frame *arrivals, size_t count, struct unwind_rows *rows)
{
    struct frame frame = {0}, body = {0};
    size_t body_limit = 0; /* a branch with a frame leads this far, so the function goes on */
    for (size_t index = 0; index < count; index++) {
        uint64_t address = rows->start + index * WORD_BYTES;
        if (index + 1 < count && arm64_is_signal_return(code + index)) {
            /* A handler returns to its first byte, and a return address is looked up one byte earlier. */
            unwind_rows_set(rows, address - 1, (struct unwind_rule){.kind = RULE_SIGNAL});
            frame.is_reached = false;
            index++;
            continue;
        }
        struct arm64_instruction instruction = arm64_decode(code[index]);
        if (arrivals[index].is_reached)
            frame = arrivals[index];
        else if (pushes_frame_record(instruction) && (frame.saved_fp_depth || !frame.is_reached))
            frame = (struct frame){0}; /* also after a call that never returns */
        else if (!frame.is_reached)
            frame = index < body_limit ? body : (struct frame){0};
        frame.is_reached = true;
        unwind_rows_set(rows, address, to_rule(&frame));
        apply(&frame, instruction);

        size_t target = target_of(index, instruction);
        bool branches = instruction.effect == ARM64_BRANCH || instruction.effect == ARM64_JUMP;
        if (branches && target > index && target < count && !arrivals[target].is_reached && !frame.is_root) {
            arrivals[target] = frame;
            if (frame.sp_depth && target > body_limit) {
                body = frame;
                body_limit = target;
            }
        }
        frame.is_reached = instruction.effect != ARM64_JUMP && instruction.effect != ARM64_LEAVE;
    }
}

static void mark_entries(const uint32_t *code, struct frame *arrivals, size_t count, uint64_t program_entry)
{
    for (size_t index = 0; index < count; index++) {
        struct arm64_instruction instruction = arm64_decode(code[index]);
        if (instruction.effect == ARM64_CALL && target_of(index, instruction) < count)
            arrivals[target_of(index, instruction)].is_reached = true;
    }
    if (program_entry < count)
        arrivals[program_entry] = (struct frame){.is_root = true, .is_reached = true};
}

void infer_rows(const struct elf_file *file, struct unwind_rows *rows)
{
    size_t count = (rows->limit - rows->start) / WORD_BYTES;
    uint64_t offset;
    if (!count || rows->start % WORD_BYTES || !elf_file_offset_of(file, rows->start, &offset))
        return;
    uint32_t *code = calloc(count, sizeof(*code));
    struct frame *arrivals = calloc(count, sizeof(*arrivals));
    if (!code || !arrivals) {
        rows->out_of_memory = true;
    } else if (elf_file_read(file, offset, code, count * WORD_BYTES) == 0) {
        mark_entries(code, arrivals, count, (elf_file_entry(file) - rows->start) / WORD_BYTES);
        sweep(code, arrivals, count, rows);
    }
    free(arrivals);
    free(code);
}

#endif
