#include "deliver/secret_text.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "base/file.h"
#include "base/text.h"

#define MAX_FILE_BYTES (64 * KIB)
#define UTF8_MARK "\xef\xbb\xbf"
#define WHITE_SPACE " \t\r\n"

/* Windows PowerShell redirects to UTF-16. What is not ASCII becomes a control character, which is refused later. */
static size_t narrow_utf16(char *text, size_t size, bool big_endian)
{
    size_t length = 0;
    for (size_t at = 2; at + 1 < size; at += 2) {
        unsigned char low = (unsigned char)text[at + big_endian];
        text[length++] = (char)(text[at + !big_endian] || low > 0x7f ? 0x7f : low);
    }
    text[length] = '\0';
    return length;
}

char *secret_text_read(const char *path, struct error *error)
{
    size_t size;
    char *text = file_read_whole(AT_FDCWD, path, MAX_FILE_BYTES, &size);
    if (!text) {
        if (errno == ESPIPE)
            error_set(error, "it must be a regular file, because it is read again for each use");
        else
            error_set_errno(error, errno, "cannot read it");
        return NULL;
    }
    if (text_starts_with(text, "\xff\xfe") || text_starts_with(text, "\xfe\xff")) {
        size = narrow_utf16(text, size, text[0] == '\xfe');
    } else if (text_starts_with(text, UTF8_MARK)) {
        size -= strlen(UTF8_MARK);
        memmove(text, text + strlen(UTF8_MARK), size + 1);
    }
    if (strlen(text) == size)
        return text;
    free(text);
    error_set(error, "it is not text");
    return NULL;
}

char *secret_text_trim(char *text)
{
    text += strspn(text, WHITE_SPACE);
    size_t length = strlen(text);
    while (length && strchr(WHITE_SPACE, text[length - 1]))
        text[--length] = '\0';
    return text;
}

int secret_text_check(const char *text, struct error *error)
{
    if (!text[0])
        return error_set(error, "it is empty");
    if (strpbrk(text, "\r\n"))
        return error_set(error, "it has more than one line");
    if (!text_is_clean(text, strlen(text)))
        return error_set(error, "it contains a control character or invalid UTF-8");
    return 0;
}

const char *secret_text_header_value(const char *line, struct error *error)
{
    static const char *const reserved[] = {
        "Content-Type:", "Content-Length:", "Content-Encoding:", "Transfer-Encoding:"};
    size_t length = 0;
    while (text_is_letter_or_digit(line[length]) || (line[length] && strchr("!#$%&'*+-.^_`|~", line[length])))
        length++;
    if (!length || line[length] != ':') {
        error_set(error, "a header is written \"Name: value\"");
        return NULL;
    }
    for (size_t i = 0; i < ARRAY_LENGTH(reserved); i++) {
        if (strncasecmp(line, reserved[i], length + 1) == 0) {
            error_set(error, "Quartet sets %.*s itself", (int)length, reserved[i]);
            return NULL;
        }
    }
    const char *value = line + length + 1 + strspn(line + length + 1, " \t");
    if (secret_text_check(value, error) == 0)
        return value;
    error_prefix(error, "the header's value");
    return NULL;
}
