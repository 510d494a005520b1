/* The two ends of a control channel of FIFOs or inherited descriptors. */
#pragma once

#include "options/control_spec.h"

/* Gives descriptors of the caller's own; `ack_fd` is -1 if the spec has none. Creates a FIFO that is missing. */
int control_pipes_open(const struct control_spec *spec, int *fd, int *ack_fd, struct error *error);
