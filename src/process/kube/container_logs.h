/* The names of containers, from the links that a kubelet keeps to their logs: POD_NAMESPACE_CONTAINER-ID.log. That
 * needs no token and no socket. One thread at a time. */
#pragma once

#include <time.h>

#include "base/hash_table.h"
#include "process/cgroup_text.h"

struct container_names {
    char id[CONTAINER_ID_LENGTH];
    char *pod; /* owns the other two as well */
    const char *kube_namespace;
    const char *container;
    char pod_uid[POD_UID_LENGTH + 1]; /* from where the link leads, or "" */
};

struct container_logs {
    const char *folder;
    struct timespec read_at; /* the folder's own time, or zero while it may still change unseen */
    struct hash_table names;
};

/* The folder's name outlives the logs, and may be NULL. */
void container_logs_init(struct container_logs *logs, const char *folder);
void container_logs_clear(struct container_logs *logs);

/* Reads the folder again if it has changed, and returns whether it did. */
bool container_logs_refresh(struct container_logs *logs);
/* Holds until the next refresh. */
const struct container_names *container_logs_find(const struct container_logs *logs, const char *id);
/* Any container of that pod. A sandbox has no log of its own. */
const struct container_names *container_logs_find_pod(const struct container_logs *logs, const char *pod_uid);
