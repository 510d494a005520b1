#include "report/analysis/tally.h"

#include <stdlib.h>

void tally_add(struct tally *tally, uint64_t key, int64_t value)
{
    struct tally_row *row = hash_table_insert(&tally->rows, &key, NULL);
    if (row)
        row->value += value;
    else
        *tally->failed = true;
}

static int compare_rows(const void *first, const void *second)
{
    const struct tally_row *a = first, *b = second;
    if (llabs(a->value) != llabs(b->value))
        return llabs(a->value) > llabs(b->value) ? -1 : 1;
    return (a->key > b->key) - (a->key < b->key);
}

void tally_sort(struct tally *tally)
{
    if (tally->rows.count)
        qsort(tally->rows.entries, tally->rows.count, sizeof(struct tally_row), compare_rows);
}
