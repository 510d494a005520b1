/*
 * What passes between Quartet and its parser
 *
 * Each lane is a stream socket. The child greets once, on the first; after that the parent speaks first:
 *
 *   parent   wire_request, with descriptors; the ids of states to free; the input
 *   child    any number of WIRE_READ, each answered by an errno value and, if that is 0, the bytes
 *   child    WIRE_DONE and the reply, or WIRE_CRASHED
 *
 * Descriptors come with every request and are closed before its reply, so the child pins no container's mount. It gets
 * none of a file whose server could stall it beyond the reach of SIGKILL: the parent reads those for it.
 */
#pragma once

#include "elf/parser.h"

#define WIRE_FIRST_LANE_FD 3
#define WIRE_MAX_READ_BYTES (256 * KIB)

enum wire_file_kind {
    WIRE_NO_FILE,
    WIRE_DESCRIPTOR,
    WIRE_READ_BY_PARENT
};

struct wire_request {
    uint32_t number;
    uint32_t file_kinds[PARSER_MAX_FILES];
    uint64_t file_sizes[PARSER_MAX_FILES];
    uint64_t state_id; /* or 0 */
    uint64_t freed_count;
    uint64_t input_bytes;
};

enum wire_reply_kind {
    WIRE_READY = 1, /* followed by wire_greeting; or, with a code, by the reason why not */
    WIRE_READ,
    WIRE_DONE,
    WIRE_CRASHED
};

struct wire_greeting {
    int32_t lane_tids[PARSER_LANE_COUNT];
};

struct wire_reply {
    uint32_t kind;
    int32_t code;
    uint64_t files; /* WIRE_READ: the index of one. WIRE_DONE: a bit for each of which a read failed */
    uint64_t offset;
    uint64_t bytes;
};
