/* This node's pods, listed and then watched at the API server on a thread of its own. While the server cannot be
 * reached, what was known stays, but soon stops being current. Thread-safe. */
#pragma once

#include "base/clock.h"
#include "base/error.h"
#include "base/log.h"
#include "process/kube/pod.h"

/* What the pointers lead to outlives the watch. */
struct pod_watch_config {
    struct log *log;
    struct clock *clock;
    const char *server; /* a URL, or NULL for the cluster's own from the environment */
    const char *node;
    const char *token_file; /* read again for each request; absent means no token */
    const char *ca_file;    /* absent means the system's authorities */
    uint64_t timeout_ns;    /* how long the pods count as current after the server's last word */
};

struct pod_watch;

/* Waits a moment for the first list, since no pod is recorded before that. */
struct pod_watch *pod_watch_new(const struct pod_watch_config *config, struct error *error);
void pod_watch_free(struct pod_watch *watch); /* accepts NULL */

/* Whether a change to a pod would have been heard of. */
bool pod_watch_is_current(struct pod_watch *watch);

/* Grows with each change. */
uint64_t pod_watch_generation(struct pod_watch *watch);

struct pod_clues {
    const char *container_id;
    const char *uid;            /* or "" */
    const char *kube_namespace; /* or NULL, like the name */
    const char *name;
};

/* Calls `use` with the pod that has this container or, if none says so yet, this uid or else this name. */
void pod_watch_find(struct pod_watch *watch, const struct pod_clues *clues,
                    void (*use)(void *context, const struct pod *pod), void *context);
