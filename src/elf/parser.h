/*
 * Asking for a target's file to be parsed
 *
 * Any container can craft a file, so files are parsed in one confined child (parser/child.h). A request is a row with
 * two functions: `serve` runs in the child and writes a reply, and `accept` runs in the caller, checks that reply as it
 * would any other hostile input, and copies it out. Where no child was started (the library, unit tests, the child
 * itself) both run on the calling thread.
 *
 *   the child crashes on it, overruns its deadline, or   the child is replaced, and those files are never sent on that
 *   gives a reply that `accept` refuses                  lane again
 *   the child ends for another reason, is stopped, or    the request is sent again, to a new child
 *   does not take the request
 *
 * Thread-safe. A lane's lock is the last that a thread takes: nothing that is called under it takes a caller's.
 */
#pragma once

#include <errno.h>

#include "base/array.h"
#include "elf/cursor.h"
#include "elf/elf_file.h"
#include "model/coverage.h"

#define PARSER_MAX_FILES 3
#define PARSER_MAX_INPUT_BYTES (16 * MIB)
/* For work that takes milliseconds, with room for a cold disk and a loaded machine. */
#define PARSER_USUAL_DEADLINE_NS (10 * NS_PER_S)
/* In errno: the parser has failed on these files, now or before. */
#define PARSER_GAVE_UP ENOTRECOVERABLE

/* Each is a thread of the child, and serves one request at a time. */
enum parser_lane {
    PARSER_LANE_HEADERS, /* a few reads, which the tracker waits for */
    PARSER_LANE_UNWIND,
    PARSER_LANE_RUNTIME, /* parts of runtimes' tables, which collectors wait for */
    PARSER_LANE_SEARCH,  /* through a whole table, once for a file */
    PARSER_LANE_SYMBOLS, /* may take seconds */
    PARSER_LANE_COUNT
};

struct parser_buffer {
    ARRAY_OF(uint8_t) bytes;
    bool failed; /* out of memory */
};

void parser_put(struct parser_buffer *buffer, const void *bytes, size_t count);
void parser_put_string(struct parser_buffer *buffer, const char *text); /* with its NUL; "" for NULL */
#define parser_put_value(buffer, type, value) parser_put(buffer, &(type){value}, sizeof(type))
/* Copies the next bytes out; zeros past the end. */
void parser_take(struct cursor *cursor, void *bytes, size_t count);
/* For a bool among such bytes, before it is used. */
#define parser_is_bool(pointer) (*(const uint8_t *)(pointer) <= 1)

/* An `accept` for a reply of one byte, into a bool. */
bool parser_accept_bool(struct cursor *reply, void *result);

/* What `serve` keeps between requests, such as an index. All zeros is empty. It can be gone at any request, so `serve`
 * builds it whenever it finds none. It is for one lane and one set of files, and its owner makes one call at a time. */
struct parser_state {
    void *kept;
    void (*release)(void *kept);
    /* The channel's own. */
    uint64_t id;
    enum parser_lane lane;
    bool gave_up;
};

/* Frees what was kept, wherever it is. Never waits for the child. The state can be used again. */
void parser_state_clear(struct parser_state *state);

struct parser_job {
    /* What is kept may hold these, but can read them only during a request. */
    struct elf_file *files[PARSER_MAX_FILES];
    struct cursor input;
    struct parser_state *state; /* never NULL; set `kept` and `release` */
    struct parser_buffer *reply;
};

struct parser_request {
    const char *name; /* for messages: "unwind rules" */
    enum parser_lane lane;
    uint64_t deadline_ns;
    uint64_t max_cpu_ns;    /* or 0. Where a long deadline allows for a slow disk, this ends an endless loop sooner. */
    size_t max_reply_bytes; /* a longer reply fails the call with E2BIG */
    /* 0, or an errno value that the call fails with. */
    int (*serve)(struct parser_job *job);
    /* False for nonsense; so is a reply that is read past its end, or not to it. The bytes last only for the call. */
    bool (*accept)(struct cursor *reply, void *result);
    bool precedes_headers; /* the files' headers are not loaded for it */
};

/* Defines a request. The linker gathers the rows into one table, which the child, being the same program, has too. */
#define PARSER_REQUEST(variable, ...)                                                                            \
    static const struct parser_request variable = {__VA_ARGS__};                                                 \
    static const struct parser_request *const variable##_row __attribute__((used, section("parser_requests"))) = \
        &variable

struct parser_call {
    const struct elf_file *files[PARSER_MAX_FILES]; /* each may be NULL */
    const void *input;
    size_t input_bytes;
    struct parser_state *state; /* or NULL */
    void *result;               /* for `accept`, which runs at most once */
};

/* 0, or -1 with errno: PARSER_GAVE_UP; ESTALE if a file was rewritten; EAGAIN if no child could serve it for now;
 * ENOMEM; E2BIG; or what `serve` gave. A read that failed in the child shows in elf_file_failed_reads. */
int parser_ask(const struct parser_request *request, const struct parser_call *call);

/* How many requests with this file, which may be NULL, have failed with EAGAIN. What was found out while this grew is
 * to be asked again. */
unsigned parser_unanswered(const struct elf_file *file);

/* For the code source of a file that the parser gave up on. */
extern const struct coverage_gap parser_gave_up_gap;
/* Has it stored in `place` whenever a request whose first file is this one fails that way. NULL ends that. */
void parser_note_gap_in(struct elf_file *file, _Atomic(const struct coverage_gap *) *place);

/* For fuzzing each `accept`: `intercept` may change what `serve` wrote, and returns what it is to have returned. */
void parser_intercept(int (*intercept)(const struct parser_request *request, int code, struct parser_buffer *reply));
