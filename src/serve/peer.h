/* Who sent a control command, so that a path in it leads only where they could write themselves. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

#include "base/array.h"
#include "base/error.h"
#include "model/batch.h"

struct peer {
    bool is_known;   /* not for a FIFO that others than its owner can write to */
    bool is_outside; /* of Quartet's PID namespace, so that its root and capabilities cannot be seen */
    pid_t pid;       /* 0 for a pipe, and if outside */
    uid_t uid;
    gid_t gid;
    bool has_own_groups; /* false where Quartet's apply */
    ARRAY_OF(gid_t) groups;
};

/* Each fails with -1 and errno. peer_clear is due after either. */
int peer_of_socket(struct peer *peer, int fd);
int peer_of_pipe(struct peer *peer, int fd);
void peer_clear(struct peer *peer);

/* Root, or the user that Quartet runs as. */
bool peer_is_allowed(const struct peer *peer);

/* Writes the batch's folder into `folder`, an absolute path, which is created if need be. It does so with no more
 * rights than the peer's, and below the peer's root. A NULL peer is Quartet itself. */
int peer_write_batch(const struct peer *peer, const char *folder, const struct batch *batch, char *name,
                     size_t name_bytes, struct error *error);
