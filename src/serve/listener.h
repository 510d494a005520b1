/* What --listen serves: metrics, health and profiles. The profiler's owner calls these, on its own thread. */
#pragma once

#include "profiler/profiler.h"

struct listener;

/* Before profiler_start. Takes the address, but answers nobody yet. */
struct listener *listener_new(const char *address, struct profiler *profiler, struct log *log, struct error *error);
int listener_start(struct listener *listener, struct error *error);
void listener_free(struct listener *listener); /* accepts NULL; ends the requests that are waiting */
