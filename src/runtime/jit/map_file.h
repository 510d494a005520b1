/* Reads, a little more each time, the file in which a JIT compiler lists its code: a perf map or a jitdump. One
 * thread at a time. */
#pragma once

#include "model/code_source.h"
#include "runtime/jit/code_index.h"
#include "runtime/jit/map_table.h"
#include "runtime/jit/read_allowance.h"

struct map_file {
    int fd;
    bool may_stall;
    bool is_jitdump;
    bool by_runs; /* see map_table.h */
    uint64_t offset;
    uint64_t read_ns; /* all that was written before this has been read */
    uint64_t size;
    uint64_t paid_until_ns;           /* when the reading done so far would have ended at the steady rate */
    struct read_allowance *allowance; /* that it shares with other files, or NULL */
    uint64_t share_paid_until_ns;
    enum map_place place;     /* at `offset`, unless that is 0 */
    uint64_t unfinished_hash; /* of the last piece in which nothing was complete */
    bool gave_up;             /* the parser failed on it */
    bool overflowed;
    bool too_long; /* reading has had to wait */
    struct code_index index;
};

/* Reads on, a few megabytes at most. `now_ns` is on the scale of samples, and was taken before the call. */
void map_file_read(struct map_file *file, uint64_t now_ns);

/* Finds the function at an address of a run. False if there is none, or as below. */
bool map_file_narrow(struct map_file *file, const struct jit_code *run, uint64_t address, struct jit_code *function);

/* The line points into `text`, which is as the file has it. False if the code has no symbol, if that cannot be read, or
 * if the file was rewritten: that empties the index, `code` included. */
bool map_file_symbol(struct map_file *file, const struct jit_code *code, char text[MAP_SYMBOL_MAX_BYTES + 1],
                     struct code_line *line);
