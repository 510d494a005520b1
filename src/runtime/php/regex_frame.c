#include "runtime/php/regex_frame.h"

#include <string.h>

#include "base/arch/frame_code.h"

#ifdef ARCH_X86_64

#define PAGE_BYTES 4096
#define MAX_PATTERN_BYTES (256 * KIB)
#define SAVED_REGISTERS 5

/* push rbx, r15, r14, r13, rbp; mov rbx, rdi; and the first byte of sub rsp, N */
static const uint8_t prologue[] = {0x53, 0x41, 0x57, 0x41, 0x56, 0x41, 0x55, 0x55, 0x48, 0x89, 0xfb, 0x48};
#define SUBTRACTION_BYTES 6
#define OVERLAP_BYTES (sizeof(prologue) + SUBTRACTION_BYTES)

static int32_t subtracted_by(const uint8_t *code)
{
    int32_t wide;
    memcpy(&wide, code + 2, sizeof(wide));
    return code[1] != 0xec ? 0 : code[0] == 0x83 ? (int8_t)code[2] : code[0] == 0x81 ? wide : 0;
}

/* Of the nearest prologue before the address; at most 0 if there is none. */
static int32_t find_local_bytes(const struct runtime_walk *walk, uint64_t address)
{
    uint8_t code[PAGE_BYTES + OVERLAP_BYTES] = {0};
    uint64_t page = address / PAGE_BYTES * PAGE_BYTES;
    for (; address - page < MAX_PATTERN_BYTES; page -= PAGE_BYTES) {
        memcpy(code + PAGE_BYTES, code, OVERLAP_BYTES);
        if (!runtime_read(walk, page, code, PAGE_BYTES))
            break;
        for (size_t at = MIN(address - page, PAGE_BYTES); at--;) {
            if (code[at] == prologue[0] && memcmp(code + at, prologue, sizeof(prologue)) == 0)
                return subtracted_by(code + at + sizeof(prologue));
        }
    }
    return 0;
}

bool regex_frame_step(const struct runtime_walk *walk, struct unwind_cursor *cursor, struct unwind_memory *memory)
{
    int32_t local_bytes = find_local_bytes(walk, cursor->pc);
    /* A pattern's subroutines take their return address off the stack at once, and put it back to return. */
    for (int32_t extra = 0; local_bytes > 0 && local_bytes < (int32_t)MIB && extra <= 8 * cursor->interrupted;
         extra += 8) {
        struct unwind_rule rule = {.kind = RULE_REGISTER,
                                   .base_register = ARCH_STACK_REGISTER,
                                   .offset = extra + local_bytes + 8 * (SAVED_REGISTERS + 1),
                                   .return_slot = -1,
                                   .extra_slot = -2,
                                   .frame_slot = -1 - SAVED_REGISTERS,
                                   .flags = RULE_FRAME_SAVED | RULE_EXTRA_SAVED};
        struct unwind_cursor caller = *cursor;
        uint64_t code;
        if (unwind_host_step(&caller, &rule, memory) == UNWIND_CONTINUE &&
            runtime_read(walk, caller.pc - sizeof(code), &code, sizeof(code)) && arch_call_before(caller.pc, code)) {
            *cursor = caller;
            return true;
        }
    }
    return false;
}

#else

bool regex_frame_step(const struct runtime_walk *walk UNUSED, struct unwind_cursor *cursor UNUSED,
                      struct unwind_memory *memory UNUSED)
{
    return false;
}

#endif
