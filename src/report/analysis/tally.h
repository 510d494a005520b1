/* Sums values by key, then ranks them. Running out of memory sets a flag that its owner checks once, at the end. */
#pragma once

#include "base/hash_table.h"

struct tally_row {
    uint64_t key;
    int64_t value;
};

struct tally {
    struct hash_table rows;
    bool *failed;
};

#define TALLY(failed_flag) ((struct tally){HASH_TABLE_OF(struct tally_row, key), (failed_flag)})
#define TALLY_KEY(high, low) ((uint64_t)(high) << 32 | (uint32_t)(low))

void tally_add(struct tally *tally, uint64_t key, int64_t value);

/* The largest magnitude first. After this, only tally_at and tally_clear work. */
void tally_sort(struct tally *tally);

static inline const struct tally_row *tally_at(const struct tally *tally, size_t index)
{
    return hash_table_at(&tally->rows, index);
}

static inline void tally_clear(struct tally *tally)
{
    hash_table_clear(&tally->rows);
}
