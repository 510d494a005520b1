/* Cuts a stream into lines that end in LF, CR or NUL, in bounded memory. All zeros is an empty reader. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <sys/types.h>

/* A command and the longest path. */
#define LINE_MAX_BYTES 4200

struct line_reader {
    char bytes[LINE_MAX_BYTES + 1];
    size_t count;
    bool is_skipping; /* the rest of a line that was too long */
};

enum line_result {
    LINE_NONE,
    LINE_TAKEN,
    LINE_TOO_LONG, /* once for each such line, as soon as that is clear */
};

/* One read(2), with its result. Due only after LINE_NONE, since there may be no room before. */
ssize_t line_reader_fill(struct line_reader *reader, int fd);

/* The next line that is not blank, without the spaces around it or a byte order mark. */
enum line_result line_reader_take(struct line_reader *reader, char line[LINE_MAX_BYTES + 1]);

/* After LINE_NONE: the line that has not been ended yet, trimmed in the same way. False if it is blank. */
bool line_reader_peek(const struct line_reader *reader, char line[LINE_MAX_BYTES + 1]);
/* After LINE_NONE: ends that line. */
void line_reader_end_line(struct line_reader *reader);
