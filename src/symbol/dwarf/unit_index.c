#include "symbol/dwarf/unit_index.h"

#include "symbol/dwarf/unit.h"

/* Joining ranges across padding makes one of a unit's many functions. */
#define MAX_PADDING_BYTES 15
/* Ranges overlap where units share a folded function. */
#define MAX_OVERLAPS 8

struct unit_range {
    uint64_t start;
    uint32_t size;
    uint32_t unit;
};

struct adder {
    struct unit_index *index;
    uint32_t unit;
};

void unit_index_clear(struct unit_index *index)
{
    array_clear(&index->ranges);
    array_clear(&index->limits);
}

size_t unit_index_bytes(const struct unit_index *index)
{
    return index->ranges.capacity * sizeof(struct unit_range) + array_bytes(&index->limits);
}

static bool has_room(const struct unit_index *index)
{
    return allowance_fits(index->sections->allowance, unit_index_bytes(index), 4);
}

static bool extend(struct unit_range *last, struct unit_range next)
{
    uint64_t size = next.start + next.size - last->start;
    if (last->unit != next.unit || next.start - (last->start + last->size) > MAX_PADDING_BYTES || size > INT32_MAX)
        return false;
    last->size = (uint32_t)size;
    return true;
}

static void add_range(void *context, uint64_t start, uint64_t limit)
{
    const struct adder *adder = context;
    struct unit_index *index = adder->index;
    if (start < index->code_start || start >= limit || limit - start > INT32_MAX)
        return;
    struct unit_range range = {start, (uint32_t)(limit - start), adder->unit};
    if (index->ranges.count && extend(&index->ranges.items[index->ranges.count - 1], range))
        return;
    if (has_room(index) && !array_push(&index->ranges, range))
        index->sections->allowance->shed = true;
}

static void read_aranges(struct unit_index *index)
{
    struct section_walk walk = section_walk_over(index->sections, SECTION_ARANGES, 0, UINT64_MAX);
    for (uint64_t offset = 0, limit; section_walk_seek(&walk, offset); offset = limit) {
        uint8_t offset_bytes;
        uint64_t length = section_read_length(&walk.cursor, &offset_bytes);
        limit = section_walk_offset(&walk) + length;
        uint16_t version = cursor_u16(&walk.cursor);
        struct adder adder = {index, (uint32_t)cursor_unsigned(&walk.cursor, offset_bytes)};
        uint8_t address_bytes = cursor_u8(&walk.cursor);
        uint8_t segment_bytes = cursor_u8(&walk.cursor);
        if (version != 2 || address_bytes != sizeof(uint64_t) || segment_bytes)
            return;
        cursor_skip(&walk.cursor, (offset - section_walk_offset(&walk)) & 15);
        while (section_walk_offset(&walk) < limit && section_walk_next(&walk)) {
            uint64_t start = cursor_u64(&walk.cursor);
            add_range(&adder, start, start + cursor_u64(&walk.cursor));
        }
    }
}

/* Where unit `number` ends, or 0 if there is none. Asked in order. */
static uint64_t find_limit(struct unit_index *index, size_t number)
{
    if (number < index->limits.count)
        return index->limits.items[number];
    uint64_t limit = unit_find_limit(index->sections, number ? index->limits.items[number - 1] : 0);
    bool valid = limit && limit <= sections_size(index->sections, SECTION_INFO);
    return valid && has_room(index) && array_push(&index->limits, (uint32_t)limit) ? limit : 0;
}

static int compare_units(const void *left, const void *right)
{
    const struct unit_range *a = left;
    const struct unit_range *b = right;
    return (a->unit > b->unit) - (a->unit < b->unit);
}

static int compare_starts(const void *left, const void *right)
{
    const struct unit_range *a = left;
    const struct unit_range *b = right;
    return a->start != b->start ? (a->start > b->start) - (a->start < b->start) : compare_units(right, left);
}

static void sort_ranges(struct unit_index *index, int (*compare)(const void *, const void *))
{
    if (index->ranges.count)
        qsort(index->ranges.items, index->ranges.count, sizeof(*index->ranges.items), compare);
}

/* clang writes no .debug_aranges, so in a program of mixed origin they cover some units or none. */
static void scan_other_units(struct unit_index *index)
{
    sort_ranges(index, compare_units);
    size_t known_count = index->ranges.count;
    size_t known = 0;
    struct unit unit = {0};
    uint64_t offset = 0;
    for (uint64_t number = 0, limit; (limit = find_limit(index, number)); number++, offset = limit) {
        while (known < known_count && index->ranges.items[known].unit < offset)
            known++;
        struct entry root;
        if ((known == known_count || index->ranges.items[known].unit != offset) &&
            unit_load(&unit, index->sections, offset, &root))
            unit_visit_ranges(&unit, &root, add_range, &(struct adder){index, (uint32_t)offset});
    }
    unit_clear(&unit);
}

static bool search(const struct unit_index *index, uint64_t address, uint64_t *unit_offset)
{
    size_t low = 0;
    for (size_t high = index->ranges.count; low < high;) {
        size_t middle = low + (high - low) / 2;
        if (index->ranges.items[middle].start <= address)
            low = middle + 1;
        else
            high = middle;
    }
    for (size_t back = 1; back <= MIN(low, MAX_OVERLAPS); back++) {
        const struct unit_range *range = &index->ranges.items[low - back];
        if (address - range->start < range->size) {
            *unit_offset = range->unit;
            return true;
        }
    }
    return false;
}

bool unit_index_find_address(struct unit_index *index, uint64_t address, uint64_t *unit_offset)
{
    if (!index->aranges_read) {
        index->aranges_read = true;
        read_aranges(index);
        sort_ranges(index, compare_starts);
    }
    if (search(index, address, unit_offset))
        return true;
    if (index->units_scanned)
        return false;
    index->units_scanned = true;
    scan_other_units(index);
    sort_ranges(index, compare_starts);
    return search(index, address, unit_offset);
}

bool unit_index_find_offset(struct unit_index *index, uint64_t offset, uint64_t *unit_offset)
{
    while (!index->limits.count || index->limits.items[index->limits.count - 1] <= offset)
        if (!find_limit(index, index->limits.count))
            return false;
    size_t low = 0;
    for (size_t high = index->limits.count; low < high;) {
        size_t middle = low + (high - low) / 2;
        if (index->limits.items[middle] <= offset)
            low = middle + 1;
        else
            high = middle;
    }
    *unit_offset = low ? index->limits.items[low - 1] : 0;
    return true;
}
