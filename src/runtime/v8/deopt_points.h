/*
 * The places at which optimized code can go back to the interpreter
 *
 * The Maglev compiler of V8 13.6, which is Node 24's, writes no table of positions. But to deoptimize, V8 must know the
 * interpreter's frames at each call and each check, and those say what is inlined there:
 *
 *   a call    its return address is in the table of safepoints, with the index of its point
 *   a check   a conditional jump leads to its point's exit
 *   a point   has a translation: opcodes for the frames from the outermost, and between them for their values
 */
#pragma once

#include "base/array.h"
#include "runtime/v8/objects.h"

#define V8_MAX_POINT_FRAMES 32

struct v8_deopt_point {
    uint32_t offset;      /* just after the call or jump */
    uint32_t translation; /* where it begins */
};

struct v8_deopt_points {
    ARRAY_OF(struct v8_deopt_point) list; /* ascending */
    struct v8_bytes translations;
};

struct v8_point_frame {
    uint32_t literal; /* the index of its SharedFunctionInfo */
    int32_t bytecode; /* the offset, or -1 at the function's entry */
};

/* `data` is the code's DeoptimizationData. What cannot be read is left out. */
struct v8_deopt_points v8_deopt_points_read(struct v8_reader *reader, uint64_t data, uint64_t start, uint32_t size);
void v8_deopt_points_clear(struct v8_deopt_points *points);

/* From the outermost. Returns how many, or 0 for a translation that makes no sense. */
size_t v8_deopt_frames(struct v8_reader *reader, struct v8_bytes translations, uint32_t start,
                       struct v8_point_frame frames[V8_MAX_POINT_FRAMES]);
