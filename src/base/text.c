#include "base/text.h"

#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const char replacement[] = "\xef\xbf\xbd";

/* Characters that show nothing but reorder, break or disguise the text around them: Unicode's categories Cf, Zl and Zp,
 * and its blank fillers. Variation selectors stay, since emoji need them. */
static bool is_invisible(uint32_t point)
{
    static const uint32_t ranges[][2] = {
        {0xad, 0xad},       {0x34f, 0x34f},     {0x600, 0x605},     {0x61c, 0x61c},     {0x6dd, 0x6dd},
        {0x70f, 0x70f},     {0x890, 0x891},     {0x8e2, 0x8e2},     {0x115f, 0x1160},   {0x17b4, 0x17b5},
        {0x180e, 0x180e},   {0x200b, 0x200f},   {0x2028, 0x202e},   {0x2060, 0x206f},   {0x3164, 0x3164},
        {0xfeff, 0xfeff},   {0xffa0, 0xffa0},   {0xfff0, 0xfffb},   {0x110bd, 0x110bd}, {0x110cd, 0x110cd},
        {0x13430, 0x1343f}, {0x1bca0, 0x1bca3}, {0x1d173, 0x1d17a}, {0xe0000, 0xe00ff},
    };
    for (size_t i = 0; i < ARRAY_LENGTH(ranges) && point >= ranges[i][0]; i++)
        if (point <= ranges[i][1])
            return true;
    return false;
}

/* The length of the printable character at `bytes`, or 0 if there is none. */
static size_t printable_length(const unsigned char *bytes, size_t available)
{
    if (bytes[0] < 0x80)
        return bytes[0] >= 0x20 && bytes[0] != 0x7f;
    if (bytes[0] < 0xc2 || bytes[0] > 0xf4)
        return 0;
    size_t length = bytes[0] >= 0xf0 ? 4 : bytes[0] >= 0xe0 ? 3 : 2;
    if (length > available)
        return 0;
    uint32_t point = bytes[0] & (0x7fU >> length);
    for (size_t i = 1; i < length; i++) {
        if ((bytes[i] & 0xc0) != 0x80)
            return 0;
        point = point << 6 | (bytes[i] & 0x3fU);
    }
    /* Two-byte characters start after the C1 controls, which terminals obey too. */
    static const uint32_t lowest[] = {[2] = 0xa0, [3] = 0x800, [4] = 0x10000};
    bool surrogate = point >= 0xd800 && point <= 0xdfff;
    return point >= lowest[length] && point <= 0x10ffff && !surrogate && !is_invisible(point) ? length : 0;
}

size_t text_clean(char *output, size_t output_bytes, const char *input, size_t input_bytes)
{
    const char *end = input + strnlen(input, input_bytes);
    size_t written = 0;
    while (input < end) {
        size_t length = printable_length((const unsigned char *)input, (size_t)(end - input));
        size_t copied = length ? length : sizeof(replacement) - 1;
        if (written + copied >= output_bytes)
            break;
        memcpy(output + written, length ? input : replacement, copied);
        written += copied;
        input += length ? length : 1;
    }
    output[written] = '\0';
    return written;
}

size_t text_put_character(uint32_t character, char *text, size_t room)
{
    static const uint8_t leads[] = {0, 0, 0xc0, 0xe0, 0xf0};
    if (!character || character > 0x10ffff || (character >= 0xd800 && character <= 0xdfff))
        character = 0xfffd;
    size_t length = character < 0x80 ? 1 : character < 0x800 ? 2 : character < 0x10000 ? 3 : 4;
    if (length > room)
        return 0;
    for (size_t i = length - 1; i; i--, character >>= 6)
        text[i] = (char)(0x80 | (character & 0x3f));
    text[0] = (char)(leads[length] | character);
    return length;
}

char *text_clean_copy(const char *input, size_t input_bytes)
{
    size_t length = strnlen(input, input_bytes);
    size_t room = (text_is_clean(input, length) ? length : 3 * length) + 1;
    char *copy = malloc(room);
    if (copy)
        text_clean(copy, room, input, length);
    return copy;
}

bool text_is_clean(const char *input, size_t input_bytes)
{
    for (size_t at = 0, length; at < input_bytes; at += length) {
        length = printable_length((const unsigned char *)input + at, input_bytes - at);
        if (!length)
            return false;
    }
    return true;
}

char *text_format(const char *format, ...)
{
    char *text;
    va_list arguments;
    va_start(arguments, format);
    int length = vasprintf(&text, format, arguments);
    va_end(arguments);
    return length < 0 ? NULL : text;
}

bool text_is_letter_or_digit(char character)
{
    char lower = (char)(character | 0x20);
    return (lower >= 'a' && lower <= 'z') || (character >= '0' && character <= '9');
}

bool text_starts_with(const char *text, const char *prefix)
{
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

bool text_ends_with(const char *text, const char *suffix)
{
    size_t length = strlen(text);
    size_t suffix_length = strlen(suffix);
    return length >= suffix_length && strcmp(text + length - suffix_length, suffix) == 0;
}

const char *text_base_name(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}
