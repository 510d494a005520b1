#include "runtime/v8/deopt_points.h"

#include "elf/cursor.h"

#define MAX_POINTS 8192
#define MAX_OPERANDS 6

/* Indexes into DeoptimizationData, whose points have three elements each. */
enum {
    DATA_TRANSLATIONS = 0,
    DATA_FIRST_POINT = 12,
    POINT_ELEMENTS = 3,
    POINT_TRANSLATION = 1,
    POINT_EXIT = 2,
};

enum {
    LAST_INTERPRETED_FRAME = 1,
    LAST_SCRIPT_FRAME = 3, /* after those two come the continuations of builtins */
    FIRST_BEGIN = 14,
    LAST_BEGIN = 15,
    /* As many opcodes as its operand says are those of an earlier translation. A higher byte has the count in it. */
    MATCH_PREVIOUS = 44,
};

static const uint8_t operand_counts[MATCH_PREVIOUS] = {6, 4, 3, 3, 2, 1, 3, 4, 3, 3, 3, 1, 0, 0, 3,
                                                       3, 1, 1, 1, 0, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1,
                                                       1, 1, 1, 1, 1, 1, 1, 0, 1, 1, 1, 1, 1, 2};

struct operation {
    uint8_t opcode;
    uint32_t operands[MAX_OPERANDS]; /* a signed one has its sign in the lowest bit */
};

static struct operation take_operation(struct cursor *cursor)
{
    struct operation operation = {.opcode = cursor_u8(cursor)};
    if (operation.opcode > MATCH_PREVIOUS)
        return (struct operation){MATCH_PREVIOUS, {operation.opcode - MATCH_PREVIOUS - 1U}};
    size_t count = operation.opcode == MATCH_PREVIOUS ? 1 : operand_counts[operation.opcode];
    for (size_t i = 0; i < count; i++)
        operation.operands[i] = (uint32_t)cursor_uleb(cursor);
    return operation;
}

size_t v8_deopt_frames(struct v8_reader *reader, struct v8_bytes translations, uint32_t start,
                       struct v8_point_frame frames[V8_MAX_POINT_FRAMES])
{
    struct cursor own = cursor_over(translations.bytes, translations.count), earlier = own;
    cursor_skip(&own, start);
    struct operation begin = take_operation(&own);
    if (begin.opcode < FIRST_BEGIN || begin.opcode > LAST_BEGIN)
        return 0;
    cursor_skip(&earlier, start - begin.operands[0]);
    take_operation(&earlier);

    size_t count = 0;
    for (uint32_t frames_left = begin.operands[2] / 2, matches_left = 0; frames_left;) {
        struct operation matched = take_operation(&earlier), operation = matched;
        if (!matches_left)
            operation = take_operation(&own);
        if (!matches_left && operation.opcode == MATCH_PREVIOUS) {
            matches_left = operation.operands[0];
            operation = matched;
        }
        if (own.failed || (matches_left && earlier.failed) || count == V8_MAX_POINT_FRAMES ||
            !v8_reader_spend(reader, 2))
            return 0;
        matches_left -= matches_left > 0;
        frames_left -= operation.opcode <= LAST_SCRIPT_FRAME;
        if (operation.opcode <= LAST_INTERPRETED_FRAME)
            frames[count++] = (struct v8_point_frame){
                operation.operands[1] / 2, operation.operands[0] % 2 ? -1 : (int32_t)(operation.operands[0] / 2)};
    }
    return count;
}

struct reading {
    struct v8_deopt_points points;
    ARRAY_OF(struct v8_deopt_point) exits; /* by index, and so ascending */
};

static int compare_points(const void *left, const void *right)
{
    const struct v8_deopt_point *a = left, *b = right;
    return (a->offset > b->offset) - (a->offset < b->offset);
}

static void add_point(struct reading *reading, uint32_t offset, uint32_t exit_offset)
{
    const struct v8_deopt_point *exit = bsearch(&(struct v8_deopt_point){exit_offset, 0}, reading->exits.items,
                                                reading->exits.count, sizeof(*exit), compare_points);
    if (exit && reading->points.list.count < MAX_POINTS)
        (void)array_push(&reading->points.list, (struct v8_deopt_point){offset, exit->translation});
}

static void add_calls(struct reading *reading, struct v8_reader *reader, uint64_t table)
{
    struct {
        uint32_t stack_slots;
        uint32_t count;
        uint32_t sizes; /* a bit for having points at all; then three bits for the bytes of each kind of field */
        uint32_t tagged_slots;
    } head;
    if (!v8_read(reader, table, &head, sizeof(head)) || !(head.sizes & 1) || head.count > MAX_POINTS)
        return;
    size_t register_bytes = head.sizes >> 1 & 7, pc_bytes = head.sizes >> 4 & 7, index_bytes = head.sizes >> 7 & 7;
    size_t entry_bytes = 2 * pc_bytes + index_bytes + 1 + register_bytes;
    uint8_t bytes[32];
    for (size_t i = 0; i < head.count && v8_read(reader, table + sizeof(head) + i * entry_bytes, bytes, entry_bytes);
         i++) {
        struct cursor entry = cursor_over(bytes, entry_bytes);
        uint32_t pc = (uint32_t)cursor_unsigned(&entry, pc_bytes);
        cursor_skip(&entry, index_bytes);
        add_point(reading, pc, (uint32_t)cursor_unsigned(&entry, pc_bytes) - 1);
    }
}

/* x86-64's long conditional jumps. Other bytes would hardly give the very distance to an exit. */
static void add_checks(struct reading *reading, struct v8_reader *reader, uint64_t start, uint32_t size)
{
    enum {
        JUMP_BYTES = 6
    };
    uint8_t *code = size ? malloc(size) : NULL;
    bool is_read = code && v8_read(reader, start, code, size);
    for (uint32_t at = 0; is_read && at + JUMP_BYTES <= size; at++) {
        uint32_t distance;
        memcpy(&distance, code + at + 2, sizeof(distance));
        if (code[at] == 0x0f && code[at + 1] >> 4 == 8)
            add_point(reading, at + JUMP_BYTES, at + JUMP_BYTES + distance);
    }
    free(code);
}

struct v8_deopt_points v8_deopt_points_read(struct v8_reader *reader, uint64_t data, uint64_t start, uint32_t size)
{
    struct reading reading = {0};
    for (uint64_t at = DATA_FIRST_POINT; reading.exits.count < MAX_POINTS; at += POINT_ELEMENTS) {
        struct v8_deopt_point exit = {v8_element(reader, data, at + POINT_EXIT) >> 32,
                                      v8_element(reader, data, at + POINT_TRANSLATION) >> 32};
        if (!exit.offset || !array_push(&reading.exits, exit))
            break;
    }
    if (reading.exits.count) {
        reading.points.translations = v8_read_array(reader, v8_element(reader, data, DATA_TRANSLATIONS), V8_ELEMENTS);
        add_calls(&reading, reader, start + size);
        add_checks(&reading, reader, start, size);
    }
    if (reading.points.list.count)
        qsort(reading.points.list.items, reading.points.list.count, sizeof(struct v8_deopt_point), compare_points);
    array_clear(&reading.exits);
    return reading.points;
}

void v8_deopt_points_clear(struct v8_deopt_points *points)
{
    array_clear(&points->list);
    free(points->translations.bytes);
    points->translations = (struct v8_bytes){0};
}
