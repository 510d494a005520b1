/* The labels that differ between the samples of one process. No label of the user's may take one of these keys. */
#pragma once

/* Each list has one row, X(key, argument), for each label. */
/* clang-format off */

/* These have few values, so a backend may keep a series for each. */
#define COARSE_SAMPLE_LABELS(X, argument) X("source", argument) X("wait", argument) X("lock", argument)

/* These would multiply its series. */
#define FINE_SAMPLE_LABELS(X, argument) \
    X("pid", argument) X("tid", argument) X("thread_name", argument) \
    X("holder", argument) X("holder_state", argument) X("holder_stack", argument)

/* clang-format on */
