/* The labels of one program in one process. Immutable once shared; its references are thread-safe. */
#pragma once

#include <stdatomic.h>
#include <stddef.h>
#include <stdint.h>

#include "model/placement.h"

#define TASK_NAME_BYTES 16

/* The first member of something that is freed with an identity. */
struct identity_part {
    void (*destroy)(struct identity_part *part);
};

struct process_identity {
    atomic_uint references;
    uint32_t pid; /* in Quartet's PID namespace */
    /* The role that a known server has put in its title; otherwise "". NULL until it is set, once. */
    _Atomic(char *) title;
    bool has_set_title; /* at some time, so any thread may be named after one; see process/title.h */
    bool is_named;      /* it was a target by its PID, or descends from one that was */
    bool is_own_parser; /* the child in which Quartet parses files, which is never a target */
    _Atomic(struct identity_part *) thread_names; /* NULL until it is set, once */
    struct identity_part *resource;               /* see process/resource.h; may be NULL */
    struct placement *placement;                  /* which has more labels; may be NULL */
    size_t label_count;
    struct label labels[]; /* comm and service_name */
};

/* Copies the labels, leaves out those without a value, and makes the rest valid text. */
struct process_identity *process_identity_new(uint32_t pid, const struct label *labels, size_t count);
struct process_identity *process_identity_hold(struct process_identity *identity);
void process_identity_release(struct process_identity *identity); /* accepts NULL */

/* Takes over the text, which is from malloc. */
void process_identity_set_title(struct process_identity *identity, char *title);

/* NULL if there is no such label. */
const char *process_identity_label(const struct process_identity *identity, const char *key);

/* How much is recorded of a process. */
enum process_detail {
    DETAIL_STACKS,
    DETAIL_TOTALS, /* its values, under one frame */
    DETAIL_NONE,   /* nothing, though its descendants are still followed */
};
