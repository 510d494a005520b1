#include "deliver/payload.h"

#include <string.h>

void payload_clear(struct payload *payload)
{
    for (size_t i = 0; i < payload->pieces.count; i++)
        free(payload->pieces.items[i].profile.bytes);
    array_clear(&payload->pieces);
    free(payload->message.bytes);
    payload->message = (struct blob){0};
    payload->plain_bytes = 0;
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
