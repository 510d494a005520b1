#include "unwind/rows.h"

#include <string.h>

static bool same_rule(const struct unwind_rule *a, const struct unwind_rule *b)
{
    return memcmp(a, b, sizeof(*a)) == 0;
}

void unwind_rows_init(struct unwind_rows *rows, uint64_t start, uint64_t limit)
{
    *rows = (struct unwind_rows){.start = start, .limit = limit};
    unwind_rows_set(rows, start, (struct unwind_rule){.kind = RULE_NONE});
}

void unwind_rows_clear(struct unwind_rows *rows)
{
    array_clear(&rows->list);
}

void unwind_rows_set(struct unwind_rows *rows, uint64_t address, struct unwind_rule rule)
{
    if (address >= rows->limit)
        return;
    address = MAX(address, rows->start);
    while (rows->list.count && rows->list.items[rows->list.count - 1].address >= address)
        rows->list.count--;
    if (rows->list.count && same_rule(&rows->list.items[rows->list.count - 1].rule, &rule))
        return;
    if (!array_push(&rows->list, (struct unwind_row){address, rule}))
        rows->is_partial = true;
}

static size_t row_at(const struct unwind_rows *rows, uint64_t address)
{
    size_t low = 0;
    for (size_t high = rows->list.count; high - low > 1;) {
        size_t middle = (low + high) / 2;
        *(rows->list.items[middle].address <= address ? &low : &high) = middle;
    }
    return low;
}

uint64_t unwind_rows_pack(const struct unwind_rows *rows, uint64_t address, struct unwind_block *block)
{
    uint64_t chunk = address & ~(uint64_t)(UNWIND_CHUNK_BYTES - 1);
    memset(block, 0, sizeof(*block));
    memset(block->starts, 0xff, sizeof(block->starts));
    block->limit = UNWIND_CHUNK_BYTES;

    size_t rule_count = 0;
    for (size_t i = row_at(rows, address), used = 0; i < rows->list.count; i++, used++) {
        const struct unwind_row *row = &rows->list.items[i];
        uint64_t offset = MAX(row->address, address) - chunk;
        if (offset >= UNWIND_CHUNK_BYTES)
            break;
        size_t rule = 0;
        while (rule < rule_count && !same_rule(&block->rules[rule], &row->rule))
            rule++;
        if (used == UNWIND_BLOCK_ROWS || rule == UNWIND_BLOCK_RULES) {
            block->limit = (uint32_t)offset;
            break;
        }
        if (rule == rule_count)
            block->rules[rule_count++] = row->rule;
        block->starts[used] = (uint16_t)offset;
        block->rule_of[used] = (uint8_t)rule;
    }
    return chunk + block->limit;
}
