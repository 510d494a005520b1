/* What a stack says about whether its wait is for work. A batch goes by this, and so does a report on input that has no
 * `idle` labels. */
#pragma once

#include <stdint.h>

#include "model/frame_traits.h"

/* Starts as zeros, and takes a stack's frames from the leaf. */
struct work_clues {
    enum work_clue named;   /* the surest, up to the first function of the user's own */
    unsigned own_functions; /* as far as they were needed */
    bool is_interpreted;
    bool has_interpreter; /* without its program's frames, it stands for the user's code */
    bool runs_job;
    bool is_in_job; /* and the job is the user's, not the runtime's own */
    bool is_cut;
    bool ends_in_user_code;
};

/* False once no further frame can change the answers. */
bool work_clues_add(struct work_clues *clues, const struct frame_traits *traits);

/* Never WORK_CLUE_JOB. A whole stack with none of the user's code is WORK_CLUE_LOOP. */
enum work_clue work_clues_result(const struct work_clues *clues);

#define WORK_CLUES_MOST_DEPTH 4

/* How many of the user's functions lie between the thread's start and its wait. More than the most, if that is not
 * known or a pool has called them. */
unsigned work_clues_depth(const struct work_clues *clues);

/* Whether so many of the user's functions lead to the wait that it is likelier a handler's than a loop's. */
bool work_clues_is_deep(const struct work_clues *clues);

/* Whether the thread is one of Quartet's, also inside a program that has the library. */
bool work_is_profilers(const char *thread_name);

struct thread_time_ns {
    double running;
    double runnable;
    double blocked;
    double parked; /* the part of `blocked` that was for work, and not for a descriptor */
};

/* Whether a thread only woke to look for work. Its moments in the run queue then delayed nobody. */
bool work_thread_rests(struct thread_time_ns time);
