/* Where a control channel is: "unix:PATH", "fifo:CTL[,ACK]" or "fd:N[,M]". */
#pragma once

#include <limits.h>
#include <stddef.h>

#include "base/error.h"

enum control_transport {
    CONTROL_SOCKET,
    CONTROL_FIFO,
    CONTROL_DESCRIPTOR,
};

struct control_spec {
    enum control_transport transport;
    char path[PATH_MAX];     /* of the socket, or the FIFO for commands */
    char ack_path[PATH_MAX]; /* empty for none */
    int fd;
    int ack_fd; /* -1 for none */
};

int control_spec_parse(const char *text, struct control_spec *spec, struct error *error);
/* The same, for the option table. */
int control_spec_check(const char *text, struct error *error);

/* The agent's runtime folder, which need not exist. */
void control_spec_default_folder(char *folder, size_t folder_bytes);
/* The socket in it of a user's first agent (1), second agent (2), and so on. */
void control_spec_default(struct control_spec *spec, unsigned number);
