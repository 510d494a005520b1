#include "deliver/parcel.h"

#include <string.h>

void parcel_clear(struct parcel *parcel)
{
    for (size_t i = 0; i < parcel->pieces.count; i++)
        free(parcel->pieces.items[i].profile.bytes);
    array_clear(&parcel->pieces);
    parcel->plain_bytes = 0;
}

size_t piece_labels(const struct piece *piece, struct label labels[SERIES_MAX_LABELS])
{
    size_t count = 0;
    for (const char *key = piece->labels; *key && count < SERIES_MAX_LABELS; count++) {
        const char *value = key + strlen(key) + 1;
        labels[count] = (struct label){key, value};
        key = value + strlen(value) + 1;
    }
    return count;
}
