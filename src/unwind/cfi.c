#include "unwind/cfi.h"

#include <dwarf.h>
#include <string.h>

#include "base/arch/arch.h"
#include "elf/cursor.h"

#define MAX_REMEMBERED 16

enum place_kind {
    PLACE_SAME,
    PLACE_UNDEFINED,
    PLACE_AT_CFA,
    PLACE_AT_FRAME,
    PLACE_REGISTER,
    PLACE_NEARBY, /* the value itself is the program counter plus an offset */
    PLACE_UNSUPPORTED,
};

/* Where the caller's value of a register is. */
struct place {
    enum place_kind kind;
    int64_t value;
};

enum {
    RETURN_PLACE,
    FRAME_PLACE,
    EXTRA_PLACE,
    PLACE_COUNT
};

struct frame_state {
    enum rule_kind kind;
    uint64_t base_register;
    int64_t offset;
    uint64_t operand;
    uint8_t index_register;
    struct place places[PLACE_COUNT];
};

struct machine {
    const struct eh_function *function;
    struct unwind_rows *rows;
    struct cursor program;
    uint64_t address;
    struct frame_state state;
    struct frame_state initial;
    struct frame_state remembered[MAX_REMEMBERED];
    size_t remembered_count;
};

static bool to_slot(struct place place, int16_t *slot)
{
    if (place.value % 8 || place.value / 8 < INT16_MIN || place.value / 8 > INT16_MAX)
        return false;
    *slot = (int16_t)(place.value / 8);
    return true;
}

static bool set_return(struct unwind_rule *rule, struct place place, uint32_t return_register)
{
    if (place.kind == PLACE_AT_CFA)
        return to_slot(place, &rule->return_slot);
    if (place.kind == PLACE_NEARBY) {
        rule->flags |= RULE_RETURN_NEARBY;
        rule->return_slot = (int16_t)place.value;
        return rule->return_slot == place.value;
    }
    uint64_t number = place.kind == PLACE_SAME ? return_register : (uint64_t)place.value;
    rule->flags |= RULE_RETURN_IN_REGISTER;
    rule->return_slot = (int16_t)(number % ARCH_REGISTER_COUNT);
    return (place.kind == PLACE_SAME || place.kind == PLACE_REGISTER) && number < ARCH_REGISTER_COUNT;
}

static struct unwind_rule to_rule(const struct machine *machine)
{
    const struct frame_state *state = &machine->state;
    if (state->places[RETURN_PLACE].kind == PLACE_UNDEFINED)
        return (struct unwind_rule){.kind = RULE_ROOT};

    struct unwind_rule rule = {.kind = state->kind,
                               .base_register = (uint8_t)state->base_register,
                               .offset = (int32_t)state->offset,
                               .operand = (uint8_t)state->operand,
                               .index_register = state->kind == RULE_INDIRECT ? state->index_register : 0};
    if (state->kind == RULE_UNSUPPORTED || state->base_register >= ARCH_REGISTER_COUNT ||
        rule.offset != state->offset || rule.operand != state->operand ||
        !set_return(&rule, state->places[RETURN_PLACE], machine->function->return_register))
        return (struct unwind_rule){.kind = RULE_UNSUPPORTED};

    struct place frame = state->places[FRAME_PLACE];
    if ((frame.kind == PLACE_AT_CFA || frame.kind == PLACE_AT_FRAME) && to_slot(frame, &rule.frame_slot))
        rule.flags |= RULE_FRAME_SAVED | (frame.kind == PLACE_AT_FRAME ? RULE_FRAME_FROM_FRAME : 0);
    struct place extra = state->places[EXTRA_PLACE];
    if (extra.kind == PLACE_AT_CFA && to_slot(extra, &rule.extra_slot))
        rule.flags |= RULE_EXTRA_SAVED;
    return rule;
}

static void advance(struct machine *machine, uint64_t steps)
{
    if (machine->address < machine->function->limit)
        unwind_rows_set(machine->rows, machine->address, to_rule(machine));
    uint64_t bytes;
    if (__builtin_mul_overflow(steps, machine->function->code_alignment, &bytes) ||
        __builtin_add_overflow(machine->address, bytes, &machine->address))
        machine->address = UINT64_MAX;
}

static int place_index(const struct machine *machine, uint64_t number)
{
    return number == machine->function->return_register ? RETURN_PLACE
           : number == ARCH_FRAME_REGISTER              ? FRAME_PLACE
           : number == ARCH_EXTRA_REGISTER              ? EXTRA_PLACE
                                                        : -1;
}

static void set_place(struct machine *machine, uint64_t number, enum place_kind kind, int64_t value)
{
    int index = place_index(machine, number);
    if (index >= 0)
        machine->state.places[index] = (struct place){kind, value};
}

static void restore_place(struct machine *machine, uint64_t number)
{
    int index = place_index(machine, number);
    if (index >= 0)
        machine->state.places[index] = machine->initial.places[index];
}

static int64_t scaled(const struct machine *machine, uint64_t factor)
{
    return (int64_t)(factor * (uint64_t)machine->function->data_alignment);
}

static struct cursor take_expression(struct cursor *program)
{
    uint64_t length = cursor_uleb(program);
    const uint8_t *start = program->at;
    cursor_skip(program, length);
    return (struct cursor){start, program->failed ? start : program->at, false};
}

/* The linker's expression for 16-byte entries: rsp + offset + 8 * ((rip & 15) >= n). */
static bool read_plt_tail(struct cursor expression, uint64_t *threshold)
{
    static const uint8_t before[] = {DW_OP_breg16, 0, DW_OP_lit15, DW_OP_and};
    static const uint8_t after[] = {DW_OP_ge, DW_OP_lit3, DW_OP_shl, DW_OP_plus};
    if (cursor_left(&expression) != sizeof(before) + 1 + sizeof(after) ||
        memcmp(expression.at, before, sizeof(before)) != 0 ||
        memcmp(expression.at + sizeof(before) + 1, after, sizeof(after)) != 0)
        return false;
    *threshold = (uint64_t)expression.at[sizeof(before)] - DW_OP_lit0;
    return true;
}

/* OpenSSL's big numbers keep the old stack pointer after an array: + register * 8. */
static uint8_t take_index(struct cursor *expression)
{
    static const uint8_t times_eight[] = {0, DW_OP_lit8, DW_OP_mul, DW_OP_plus};
    if (cursor_left(expression) <= 1 + sizeof(times_eight) ||
        (unsigned)(expression->at[0] - DW_OP_breg0) >= ARCH_REGISTER_COUNT ||
        memcmp(expression->at + 1, times_eight, sizeof(times_eight)) != 0)
        return 0;
    uint8_t number = cursor_u8(expression) - DW_OP_breg0;
    cursor_skip(expression, sizeof(times_eight));
    return number + 1;
}

/* Compilers and hand-written assembly use only a few shapes of expression. */
static void define_by_expression(struct frame_state *state, struct cursor expression)
{
    uint8_t operation = cursor_u8(&expression);
    state->kind = RULE_REGISTER;
    state->base_register = (uint64_t)operation - DW_OP_breg0;
    state->offset = cursor_sleb(&expression);
    state->operand = 0;
    if (read_plt_tail(expression, &state->operand)) {
        state->kind = RULE_PLT;
        return;
    }
    state->index_register = take_index(&expression);
    if (cursor_left(&expression))
        state->kind = cursor_u8(&expression) == DW_OP_deref ? RULE_INDIRECT : RULE_UNSUPPORTED;
    if (cursor_left(&expression) && cursor_u8(&expression) == DW_OP_plus_uconst)
        state->operand = cursor_uleb(&expression);
    else if (state->kind == RULE_INDIRECT && !expression.failed && expression.at[-1] != DW_OP_deref)
        state->kind = RULE_UNSUPPORTED;
    if (cursor_left(&expression) || expression.failed)
        state->kind = RULE_UNSUPPORTED;
}

static void place_by_expression(struct machine *machine, uint64_t number, struct cursor expression)
{
    bool from_frame = cursor_u8(&expression) == DW_OP_breg0 + ARCH_FRAME_REGISTER;
    int64_t offset = cursor_sleb(&expression);
    set_place(machine, number, from_frame && !cursor_left(&expression) ? PLACE_AT_FRAME : PLACE_UNSUPPORTED, offset);
}

/* Old glibc on x86-64 waits for a lock in a stub that it jumps to and back from: rip + a - b + c. */
static void place_by_value(struct machine *machine, uint64_t number, struct cursor expression)
{
    bool matches = cursor_u8(&expression) == DW_OP_breg16;
    uint32_t offset = (uint32_t)cursor_sleb(&expression);
    matches &= cursor_u8(&expression) == DW_OP_const4s;
    offset -= cursor_u32(&expression);
    matches &= cursor_u8(&expression) == DW_OP_minus;
    matches &= cursor_u8(&expression) == DW_OP_const4s;
    offset += cursor_u32(&expression);
    matches &= cursor_u8(&expression) == DW_OP_plus && !cursor_left(&expression);
    set_place(machine, number, matches ? PLACE_NEARBY : PLACE_UNSUPPORTED, (int32_t)offset);
}

static void define_register(struct frame_state *state, uint64_t number)
{
    state->kind = RULE_REGISTER;
    state->base_register = number;
    state->operand = 0;
}

/* The instructions whose first operand is a register. */
static bool run_for_register(struct machine *machine, uint8_t instruction)
{
    struct cursor *program = &machine->program;
    uint64_t number = cursor_uleb(program);
    switch (instruction) {
    case DW_CFA_offset_extended:
        set_place(machine, number, PLACE_AT_CFA, scaled(machine, cursor_uleb(program)));
        return true;
    case DW_CFA_offset_extended_sf:
        set_place(machine, number, PLACE_AT_CFA, scaled(machine, (uint64_t)cursor_sleb(program)));
        return true;
    case DW_CFA_GNU_negative_offset_extended:
        set_place(machine, number, PLACE_AT_CFA, scaled(machine, -cursor_uleb(program)));
        return true;
    case DW_CFA_restore_extended:
        restore_place(machine, number);
        return true;
    case DW_CFA_undefined:
    case DW_CFA_same_value:
        set_place(machine, number, instruction == DW_CFA_undefined ? PLACE_UNDEFINED : PLACE_SAME, 0);
        return true;
    case DW_CFA_register:
        set_place(machine, number, PLACE_REGISTER, (int64_t)cursor_uleb(program));
        return true;
    case DW_CFA_expression:
        place_by_expression(machine, number, take_expression(program));
        return true;
    case DW_CFA_val_expression:
        place_by_value(machine, number, take_expression(program));
        return true;
    case DW_CFA_val_offset:
    case DW_CFA_val_offset_sf:
        set_place(machine, number, PLACE_UNSUPPORTED, cursor_sleb(program));
        return true;
    case DW_CFA_def_cfa:
        machine->state.offset = (int64_t)cursor_uleb(program);
        break;
    case DW_CFA_def_cfa_sf:
        machine->state.offset = scaled(machine, (uint64_t)cursor_sleb(program));
        break;
    case DW_CFA_def_cfa_register:
        break;
    default:
        return false;
    }
    define_register(&machine->state, number);
    return true;
}

static bool run_instruction(struct machine *machine)
{
    struct cursor *program = &machine->program;
    uint8_t instruction = cursor_u8(program);
    uint8_t packed = instruction & 0x3f;
    switch (instruction & 0xc0 ? instruction & 0xc0 : instruction) {
    case DW_CFA_advance_loc:
        advance(machine, packed);
        return true;
    case DW_CFA_advance_loc1:
        advance(machine, cursor_u8(program));
        return true;
    case DW_CFA_advance_loc2:
        advance(machine, cursor_u16(program));
        return true;
    case DW_CFA_advance_loc4:
        advance(machine, cursor_u32(program));
        return true;
    case DW_CFA_offset:
        set_place(machine, packed, PLACE_AT_CFA, scaled(machine, cursor_uleb(program)));
        return true;
    case DW_CFA_restore:
        restore_place(machine, packed);
        return true;
    case DW_CFA_remember_state:
        if (machine->remembered_count == MAX_REMEMBERED)
            return false;
        machine->remembered[machine->remembered_count++] = machine->state;
        return true;
    case DW_CFA_restore_state:
        if (!machine->remembered_count)
            return false;
        machine->state = machine->remembered[--machine->remembered_count];
        return true;
    case DW_CFA_def_cfa_offset:
        machine->state.offset = (int64_t)cursor_uleb(program);
        return true;
    case DW_CFA_def_cfa_offset_sf:
        machine->state.offset = scaled(machine, (uint64_t)cursor_sleb(program));
        return true;
    case DW_CFA_def_cfa_expression:
        define_by_expression(&machine->state, take_expression(program));
        return true;
    case DW_CFA_GNU_args_size:
        cursor_uleb(program);
        return true;
    case DW_CFA_nop:
    case DW_CFA_GNU_window_save: /* on arm64 it toggles return address signing, which the step always strips */
        return true;
    default:
        return run_for_register(machine, instruction);
    }
}

static bool run_program(struct machine *machine, const uint8_t *program, size_t bytes)
{
    machine->program = (struct cursor){program, program + bytes, false};
    while (cursor_left(&machine->program) && machine->address < machine->rows->limit) {
        if (!run_instruction(machine) || machine->program.failed)
            return false;
    }
    return true;
}

void cfi_set_rows(const struct eh_function *function, struct unwind_rows *rows)
{
    struct machine machine;
    machine.function = function;
    machine.rows = rows;
    machine.address = function->start;
    machine.remembered_count = 0;
    machine.state = machine.initial = (struct frame_state){.kind = RULE_UNSUPPORTED};

    if (function->signal_frame) {
        unwind_rows_set(rows, function->start, (struct unwind_rule){.kind = RULE_SIGNAL});
    } else {
        bool understood = run_program(&machine, function->initial_program, function->initial_bytes);
        machine.initial = machine.state;
        if (!understood || !run_program(&machine, function->program, function->program_bytes))
            machine.state = (struct frame_state){.kind = RULE_UNSUPPORTED};
        advance(&machine, 0);
    }
    unwind_rows_set(rows, function->limit, (struct unwind_rule){.kind = RULE_NONE});
}

bool cfi_is_empty(const struct eh_function *function)
{
    for (size_t i = 0; i < function->program_bytes; i++) {
        if (function->program[i] != DW_CFA_nop)
            return false;
    }
    struct unwind_rows rows;
    unwind_rows_init(&rows, function->start, function->start + 1);
    cfi_set_rows(function, &rows);
    struct unwind_rule rule = rows.list.count ? rows.list.items[0].rule : (struct unwind_rule){0};
    unwind_rows_clear(&rows);
    return rule.kind == RULE_REGISTER && rule.base_register == ARCH_STACK_REGISTER && rule.offset == 8 && !rule.flags;
}
