#include "net/base64.h"

#include <stdint.h>
#include <stdlib.h>
#include <string.h>

static const char alphabet[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";

char *base64_encode(const void *bytes, size_t size)
{
    const uint8_t *input = bytes;
    char *text = malloc((size + 2) / 3 * 4 + 1);
    if (!text)
        return NULL;
    char *output = text;
    for (size_t at = 0; at < size; at += 3) {
        uint32_t group = 0;
        for (size_t i = at; i < at + 3; i++)
            group = group << 8 | (i < size ? input[i] : 0);
        for (size_t i = 0; i < 4; i++)
            *output++ = at + i <= size ? alphabet[group >> (18 - 6 * i) & 63] : '=';
    }
    *output = '\0';
    return text;
}

size_t base64_decode(char *text)
{
    size_t size = 0;
    uint32_t group = 0;
    size_t length = strspn(text, alphabet);
    for (size_t at = 0; at < length; at++) {
        group = group << 6 | (uint32_t)(strchr(alphabet, text[at]) - alphabet);
        if (at % 4)
            text[size++] = (char)(group >> (6 - at % 4 * 2));
    }
    return size;
}
