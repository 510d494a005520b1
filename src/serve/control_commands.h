/* The commands of the control channel, whatever carries them. A new one is a function and a row. */
#pragma once

#include <jansson.h>

#include "profiler/profiler.h"
#include "serve/peer.h"

struct control_call {
    struct profiler *profiler;
    const struct peer *peer;
    json_t *reply;     /* an object, to which the command adds what it has to say */
    char summary[512]; /* the gist of that, for a channel that carries no reply; may stay empty */
    struct error error;
};

/* Returns once the command has taken effect. `line` has no spaces around it. */
int control_execute(struct control_call *call, const char *line);

/* Whether the text is the name of a command that needs no argument. */
bool control_is_whole_command(const char *line);
