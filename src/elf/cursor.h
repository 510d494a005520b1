/* Reads little-endian values from untrusted bytes. Past the end, a read gives 0 and sets `failed`, so a parser checks
 * once after a run of reads. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

struct cursor {
    const uint8_t *at;
    const uint8_t *end;
    bool failed;
};

/* NULL bytes give a cursor that has failed. */
static inline struct cursor cursor_over(const void *bytes, size_t count)
{
    const uint8_t *start = bytes;
    return start ? (struct cursor){start, start + count, false} : (struct cursor){.failed = true};
}

static inline size_t cursor_left(const struct cursor *cursor)
{
    return (size_t)(cursor->end - cursor->at);
}

static inline void cursor_fail(struct cursor *cursor)
{
    cursor->at = cursor->end;
    cursor->failed = true;
}

static inline void cursor_skip(struct cursor *cursor, uint64_t count)
{
    if (count > cursor_left(cursor))
        cursor_fail(cursor);
    else if (count)
        cursor->at += count;
}

/* An unsigned value of `count` bytes, at most 8. */
static inline uint64_t cursor_unsigned(struct cursor *cursor, size_t count)
{
    uint64_t value = 0;
    if (!cursor->at || count > sizeof(value) || count > cursor_left(cursor)) {
        cursor_fail(cursor);
        return 0;
    }
    memcpy(&value, cursor->at, count);
    cursor->at += count;
    return value;
}

static inline uint8_t cursor_u8(struct cursor *cursor)
{
    return (uint8_t)cursor_unsigned(cursor, 1);
}

static inline uint16_t cursor_u16(struct cursor *cursor)
{
    return (uint16_t)cursor_unsigned(cursor, 2);
}

static inline uint32_t cursor_u32(struct cursor *cursor)
{
    return (uint32_t)cursor_unsigned(cursor, 4);
}

static inline uint64_t cursor_u64(struct cursor *cursor)
{
    return cursor_unsigned(cursor, 8);
}

static inline uint64_t cursor_leb(struct cursor *cursor, bool is_signed)
{
    uint64_t value = 0;
    for (unsigned shift = 0; shift < 64 && cursor->at < cursor->end;) {
        uint8_t byte = *cursor->at++;
        value |= (uint64_t)(byte & 0x7f) << shift;
        shift += 7;
        if (!(byte & 0x80))
            return is_signed && (byte & 0x40) && shift < 64 ? value | UINT64_MAX << shift : value;
    }
    cursor_fail(cursor);
    return 0;
}

static inline uint64_t cursor_uleb(struct cursor *cursor)
{
    return cursor_leb(cursor, false);
}

static inline int64_t cursor_sleb(struct cursor *cursor)
{
    return (int64_t)cursor_leb(cursor, true);
}

/* A string that ends within the bytes, or "". */
static inline const char *cursor_string(struct cursor *cursor)
{
    const uint8_t *start = cursor->at;
    const uint8_t *terminator = start ? memchr(start, 0, cursor_left(cursor)) : NULL;
    if (!terminator) {
        cursor_fail(cursor);
        return "";
    }
    cursor->at = terminator + 1;
    return (const char *)start;
}

/* Splits the next `count` bytes off as a cursor of their own. */
static inline struct cursor cursor_take(struct cursor *cursor, uint64_t count)
{
    const uint8_t *start = cursor->at;
    cursor_skip(cursor, count);
    return cursor_over(cursor->failed ? NULL : start, count);
}
