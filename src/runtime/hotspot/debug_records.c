#include "runtime/hotspot/debug_records.h"

#include <string.h>

#include "base/arch/arm64_instruction.h"
#include "base/arch/x86_instruction.h"
#include "runtime/hotspot/encodings.h"

#define MAX_RECORDS (1U << 20)
#define MAX_JUMPS 4
#define MAX_LOOKAHEAD_BYTES 512

static uint64_t read_base(struct runtime_walk *walk, uint64_t nmethod, struct hotspot_field base)
{
    return base.bytes ? hotspot_read_field(walk, nmethod, base) : nmethod;
}

void hotspot_records_init(struct hotspot_records *records, const struct hotspot_layout *layout,
                          struct runtime_walk *walk, uint64_t nmethod)
{
    uint64_t base = read_base(walk, nmethod, layout->debug_base);
    uint64_t first = hotspot_read_place(walk, nmethod, layout->records, base);
    uint64_t count = (hotspot_read_place(walk, nmethod, layout->records_end, base) - first) / layout->record_bytes;
    *records = (struct hotspot_records){
        .layout = layout,
        .walk = walk,
        .code = hotspot_read_place(walk, nmethod, hotspot_settings_of(walk)->code_begin, nmethod),
        .first = first,
        .count = count <= MAX_RECORDS ? count : 0,
        .scopes = hotspot_read_place(walk, nmethod, layout->scopes, base),
        .methods = hotspot_read_place(walk, nmethod, layout->metadata, read_base(walk, nmethod, layout->metadata_base)),
    };
}

bool hotspot_records_scope(const struct hotspot_records *records, uint32_t offset, struct hotspot_scope *scope)
{
    uint8_t bytes[30];
    if (!runtime_read(records->walk, records->scopes + offset, bytes, sizeof(bytes)))
        return false;
    struct hotspot_stream stream = {bytes, sizeof(bytes), records->layout->version, false};
    scope->caller = hotspot_stream_number(&stream);
    uint64_t method_number = hotspot_stream_number(&stream);
    /* 0 is the method's entry, where a synchronized one takes its lock. */
    uint32_t bytecode_number = hotspot_stream_number(&stream);
    scope->bytecode_index = bytecode_number ? bytecode_number - 1 : 0;
    uint32_t locals = hotspot_stream_number(&stream);
    scope->has_values = hotspot_stream_number(&stream) || locals;
    scope->method = method_number ? hotspot_read_word(records->walk, records->methods + (method_number - 1) * 8) : 0;
    return scope->method;
}

static int32_t read_record(const struct hotspot_records *records, uint64_t index, struct hotspot_field field)
{
    return (int32_t)hotspot_read_field(records->walk, records->first + index * records->layout->record_bytes, field);
}

static uint64_t first_at_or_after(const struct hotspot_records *records, int64_t code_offset)
{
    uint64_t low = 0, high = records->count;
    while (low < high) {
        uint64_t middle = (low + high) / 2;
        if (read_record(records, middle, records->layout->record_pc) < code_offset)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

/* Between two records, which are at `before` and `after`. */
enum course {
    COURSE_STRAIGHT,
    COURSE_LOOP, /* back over the one before */
    COURSE_JUMP, /* back to the new *offset */
};

struct flow {
    size_t length; /* of the instruction; 0 where the code cannot be followed further */
    bool is_branch, is_jump;
    int64_t distance; /* from its start */
};

static struct flow decode_flow(const uint8_t *code, size_t count)
{
#ifdef ARCH_X86_64
    struct x86_instruction instruction;
    if (!x86_decode(code, count, &instruction) || instruction.opcode == 0xc3)
        return (struct flow){0};
    return (struct flow){
        instruction.length, (instruction.opcode & ~0xf) == 0x70 || (instruction.opcode & ~0xf) == (X86_TWO_BYTE | 0x80),
        instruction.opcode == 0xeb || instruction.opcode == 0xe9, (int64_t)instruction.length + instruction.immediate};
#else
    uint32_t word;
    if (count < sizeof(word))
        return (struct flow){0};
    memcpy(&word, code, sizeof(word));
    struct arm64_instruction instruction = arm64_decode(word);
    return (struct flow){instruction.effect == ARM64_LEAVE ? 0 : sizeof(word), instruction.effect == ARM64_BRANCH,
                         instruction.effect == ARM64_JUMP, instruction.offset};
#endif
}

static enum course follow_code(const struct hotspot_records *records, int64_t before, int64_t after, int64_t *offset)
{
    uint8_t code[MAX_LOOKAHEAD_BYTES];
    size_t bytes = MIN((size_t)(after - *offset), sizeof(code));
    if (!runtime_read(records->walk, records->code + (uint64_t)*offset, code, (uint32_t)bytes))
        return COURSE_STRAIGHT;
    struct flow flow;
    for (size_t at = 0; at < bytes && (flow = decode_flow(code + at, bytes - at)).length; at += flow.length) {
        int64_t target = *offset + (int64_t)at + flow.distance;
        if (flow.is_branch && target >= 0 && target <= before)
            return COURSE_LOOP;
        if (!flow.is_jump)
            continue;
        /* A jump forward may pass many inlined methods, so the record in between is the nearer one. */
        if (target < 0 || target > before)
            break;
        *offset = target;
        return COURSE_JUMP;
    }
    return COURSE_STRAIGHT;
}

/* Unless a flag asks for more, only calls and safepoints have records. The next one stands for the code before it,
 * except where that code goes back: after the safepoint of an inlined loop, the next record is its caller's. */
uint32_t hotspot_records_find(const struct hotspot_records *records, uint32_t code_offset)
{
    const struct hotspot_layout *layout = records->layout;
    int64_t offset = code_offset;
    for (int jumps = 0;; jumps++) {
        /* The first and the last are only bounds. */
        uint64_t index = first_at_or_after(records, offset);
        if (!index || index == records->count)
            return 0;
        uint32_t found = (uint32_t)read_record(records, index, layout->record_scope);
        int64_t after = read_record(records, index, layout->record_pc);
        struct hotspot_scope scope;
        if (after <= offset || jumps == MAX_JUMPS ||
            (found && hotspot_records_scope(records, found, &scope) && !scope.has_values))
            return found;
        enum course course = follow_code(records, read_record(records, index - 1, layout->record_pc), after, &offset);
        if (course != COURSE_JUMP)
            return course == COURSE_LOOP ? (uint32_t)read_record(records, index - 1, layout->record_scope) : found;
    }
}
