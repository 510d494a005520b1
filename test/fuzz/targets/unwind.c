/* Call frame programs, machine code of both processors, and the step function. */
#include "base/arch/branch.h"
#include "base/arch/data_references.h"
#include "base/arch/frame_code.h"
#include "base/arch/x86_instruction.h"
#include "fake_process.h"
#include "made_elf.h"
#include "support/symbols.h"
#include "targets/rows.h"
#include "unwind/cfi.h"
#include "unwind/infer.h"
#include "unwind/table.h"
#include "unwind/trace.h"

/* See other_processor.h. */
extern typeof(infer_rows) other_infer_rows;
extern typeof(branch_decode) other_branch_decode;
extern typeof(data_references) other_data_references;
extern typeof(arch_frame_size) other_frame_size;
extern typeof(arch_call_before) other_call_before;

void fuzz_check_rows(const struct unwind_rows *rows)
{
    require(!rows->is_partial && rows->list.count && rows->list.items[0].address == rows->start);
    struct unwind_block block;
    uint64_t block_limit = rows->start;
    for (size_t i = 0; i < rows->list.count && rows->start < rows->limit; i++) {
        const struct unwind_row *row = &rows->list.items[i];
        require(row->address < rows->limit && (!i || row[-1].address < row->address));
        require(row->rule.kind <= RULE_UNSUPPORTED);
        /* Only a whole chunk can be packed. */
        if (rows->start % UNWIND_CHUNK_BYTES || rows->limit - rows->start != UNWIND_CHUNK_BYTES)
            continue;
        while (block_limit <= row->address) {
            uint64_t next = unwind_rows_pack(rows, block_limit, &block);
            require(next > block_limit);
            block_limit = next;
        }
        require(memcmp(unwind_block_find(&block, row->address % UNWIND_CHUNK_BYTES), &row->rule, sizeof(row->rule)) ==
                0);
    }
}

void fuzz_check_unwind_table(struct elf_file *file, uint64_t address)
{
    uint64_t chunk = MIN(address, UINT64_MAX - UNWIND_CHUNK_BYTES) / UNWIND_CHUNK_BYTES * UNWIND_CHUNK_BYTES, start;
    struct unwind_table *table = unwind_table_new(file, 1);
    struct unwind_rows rows;
    unwind_rows_init(&rows, chunk, chunk + UNWIND_CHUNK_BYTES);
    unwind_table_read(table, &rows);
    fuzz_check_rows(&rows);
    for (size_t i = 0; i < MIN(rows.list.count, 8); i++) {
        const struct unwind_row *row = &rows.list.items[i * MAX(rows.list.count / 8, 1)];
        if (unwind_table_find_frame(table, row->address, row->address, &start, &(struct frame_size){0}))
            require(start <= row->address);
    }
    unwind_rows_clear(&rows);
    unwind_table_free(table);
}

/* The program follows. */
struct cfi_head {
    uint64_t code_alignment;
    int64_t data_alignment;
    uint32_t return_register;
    uint16_t initial_bytes;
    uint8_t pointer_encoding;
    uint8_t signal_frame;
};

static bool run_cfi(const uint8_t *bytes, size_t size)
{
    struct cfi_head head;
    if (size < sizeof(head))
        return false;
    memcpy(&head, bytes, sizeof(head));
    size_t initial_bytes = MIN(head.initial_bytes, size - sizeof(head));
    struct eh_function function = {
        .start = UNWIND_CHUNK_BYTES + 16,
        .limit = 2 * UNWIND_CHUNK_BYTES + 16,
        .code_alignment = head.code_alignment,
        .data_alignment = head.data_alignment,
        .return_register = head.return_register,
        .signal_frame = head.signal_frame & 1,
        .pointer_encoding = head.pointer_encoding,
        .initial_program = bytes + sizeof(head),
        .initial_bytes = initial_bytes,
        .program = bytes + sizeof(head) + initial_bytes,
        .program_bytes = size - sizeof(head) - initial_bytes,
    };
    struct unwind_rows rows;
    unwind_rows_init(&rows, UNWIND_CHUNK_BYTES, 2 * UNWIND_CHUNK_BYTES);
    cfi_set_rows(&function, &rows);
    fuzz_check_rows(&rows);
    bool found = rows.list.count > 1;
    unwind_rows_clear(&rows);
    return found;
}

struct cfi_seeds {
    seed_taker *take;
    size_t count;
};

static void take_program(void *context, const struct eh_function *function)
{
    struct cfi_seeds *seeds = context;
    uint8_t bytes[256];
    struct cfi_head head = {function->code_alignment, function->data_alignment,   function->return_register,
                            function->initial_bytes,  function->pointer_encoding, function->signal_frame};
    /* Few functions have expressions, so all of those are taken. */
    bool may_have_expression = function->program_bytes && function->program[0] == 0x0f;
    if (sizeof(head) + function->initial_bytes + function->program_bytes > sizeof(bytes) ||
        (seeds->count++ % 64 && !may_have_expression))
        return;
    uint8_t *end = mempcpy(mempcpy(bytes, &head, sizeof(head)), function->initial_program, function->initial_bytes);
    seeds->take(bytes, (uint8_t *)mempcpy(end, function->program, function->program_bytes) - bytes);
}

static void seed_cfi(seed_taker *take)
{
    for (const char *const *name = TEXTS("static", "bfd-pie"); *name; name++) {
        struct elf_file *file = open_elf(fixture(*name).text);
        struct eh_frame *frame = eh_frame_open(file);
        eh_frame_visit(frame, 0, UINT64_MAX, take_program, &(struct cfi_seeds){take, 0});
        eh_frame_free(frame);
        elf_file_release(file);
    }
}

FUZZ_TARGET(cfi, run_cfi, seed_cfi);

static bool infer(typeof(infer_rows) *infer_with, const struct elf_file *file, size_t size)
{
    struct unwind_rows rows;
    unwind_rows_init(&rows, MADE_ELF_FIRST_ADDRESS, MADE_ELF_FIRST_ADDRESS + size);
    infer_with(file, &rows);
    fuzz_check_rows(&rows);
    bool found = rows.list.count > 1 || rows.list.items[0].rule.kind != RULE_NONE;
    unwind_rows_clear(&rows);
    return found;
}

static void decode(const uint8_t *code, size_t size)
{
    struct x86_instruction instruction;
    for (size_t at = 0; at < size; at += branch_decode(code + at, size - at).length) {
        require(branch_decode(code + at, size - at).length && other_branch_decode(code + at, size - at).length);
        if (x86_decode(code + at, size - at, &instruction))
            require(instruction.length && instruction.length <= size - at);
    }
    uint64_t found[8], last = 0;
    require(data_references(code, size, MIB, found, ARRAY_LENGTH(found)) <= ARRAY_LENGTH(found));
    require(other_data_references(code, size, MIB, found, ARRAY_LENGTH(found)) <= ARRAY_LENGTH(found));
    struct frame_size frame;
    arch_frame_size(code, size, &frame);
    other_frame_size(code, size, &frame);
    memcpy(&last, code, MIN(size, sizeof(last)));
    arch_call_before(MIB, last);
    other_call_before(MIB, last);
}

struct generated_code {
    struct unwind_code code;
    const uint8_t *bytes;
    size_t size;
};

static bool find_generated(struct unwind_code *code, uint64_t address, struct code_mapping *mapping)
{
    *mapping = (struct code_mapping){.limit = ((struct generated_code *)code)->size};
    return address < mapping->limit;
}

static struct unwind_rule rule_elsewhere(struct unwind_code *code UNUSED, uint64_t address)
{
    return (struct unwind_rule){
        .kind = address % 2, .base_register = ARCH_STACK_REGISTER, .offset = 8, .flags = RULE_FRAME_SAVED};
}

static size_t read_generated(struct unwind_code *code, uint64_t address, void *bytes, size_t count)
{
    const struct generated_code *generated = (struct generated_code *)code;
    if (address >= generated->size)
        return 0;
    count = MIN(count, generated->size - address);
    memcpy(bytes, generated->bytes + address, count);
    return count;
}

static bool check_exit(void *context UNUSED, enum trace_exit exit UNUSED, const struct unwind_rule *rule)
{
    require((rule->kind == RULE_REGISTER || rule->kind == RULE_INDIRECT) && rule->base_register < ARCH_REGISTER_COUNT);
    return false;
}

static bool run_machine_code(const uint8_t *bytes, size_t size)
{
    if (!size)
        return false;
    struct blob image = made_elf(&(struct made_section){".text", MADE_ELF_FIRST_ADDRESS, bytes, size}, 1);
    struct elf_file *file = elf_file_from_memory(image.bytes, image.size, NULL);
    require(file);
    bool found = infer(infer_rows, file, size);
    found |= infer(other_infer_rows, file, size);
    decode(bytes, size);
    struct generated_code generated = {{find_generated, rule_elsewhere, read_generated, 0}, bytes, size};
    require(trace_exits(&generated.code, size / 2, check_exit, NULL) != TRACE_STOPPED);
    elf_file_release(file);
    free(image.bytes);
    return found;
}

static void seed_machine_code(seed_taker *take)
{
    for (const char *const *name = TEXTS("bfd-pie", "musl-static", "arm64.so", "arm64-protected.so"); *name; name++) {
        size_t size;
        uint8_t *bytes = has_fixture(*name) ? read_whole_file(fixture(*name).text, &size) : NULL;
        struct elf_file *file = bytes ? elf_file_open_data(fuzz_file(bytes, size), NULL) : NULL;
        struct elf_range text;
        if (file && elf_file_section(file, ".text", &text))
            take(bytes + text.offset, MIN(text.size, 2 * KIB));
        elf_file_release(file);
        free(bytes);
    }
}

FUZZ_TARGET(machine_code, run_machine_code, seed_machine_code);

/* The process's memory begins with this. */
struct step_input {
    struct unwind_cursor cursor;
    struct unwind_rule rules[4];
};

static bool run_step(const uint8_t *bytes, size_t size)
{
    struct step_input input;
    if (size < sizeof(input))
        return false;
    memcpy(&input, bytes, sizeof(input));
    fake_process_set(bytes, size);
    struct unwind_cursor *cursor = &input.cursor;
    cursor->interrupted &= 1;
    size_t depth = 0;
    for (; depth < UNWIND_MAX_FRAMES; depth++) {
        const struct unwind_rule *rule = &input.rules[depth % ARRAY_LENGTH(input.rules)];
        uint64_t sp = cursor->registers[ARCH_STACK_REGISTER];
        enum unwind_status status = unwind_host_step(cursor, rule, &fake_memory);
        require(status < UNWIND_STATUS_COUNT);
        if (status != UNWIND_CONTINUE)
            break;
        require(cursor->pc);
        if (rule->kind == RULE_REGISTER && rule->base_register == ARCH_STACK_REGISTER)
            require(cursor->registers[ARCH_STACK_REGISTER] >= sp);
    }
    return depth >= ARRAY_LENGTH(input.rules);
}

static void seed_step(seed_taker *take)
{
    struct fake_heap heap = {0};
    uint64_t head = fake_heap_reserve(&heap, sizeof(struct step_input)), stack = fake_heap_reserve(&heap, 640);
    for (uint64_t at = 0; at < 640; at += 8)
        fake_heap_set(&heap, stack + at, stack + 32);
    struct step_input input = {
        {.pc = 1, .registers[ARCH_STACK_REGISTER] = stack, .known = UNWIND_ALL_REGISTERS, .interrupted = true},
        {{.kind = RULE_REGISTER, .base_register = ARCH_STACK_REGISTER, .offset = 16, .flags = RULE_FRAME_SAVED},
         {.kind = RULE_FRAME_POINTER},
         {.kind = RULE_SIGNAL},
         {.kind = RULE_INDIRECT, .base_register = ARCH_STACK_REGISTER, .operand = 8}}};
    fake_heap_write(&heap, head, &input, sizeof(input));
    take(heap.bytes, heap.size);
}

FUZZ_TARGET(step, run_step, seed_step, .keeps_layout = true);
