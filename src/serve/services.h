/* Whatever the options ask to be served beside a profiler. The profiler's owner calls these, on its own thread. */
#pragma once

#include "profiler/profiler.h"

struct services;

/* Before profiler_start, so that a bad address is reported before anything has been done. Answers nobody yet. */
struct services *services_new(struct profiler *profiler, struct log *log, struct error *error);
/* After profiler_start. */
int services_start(struct services *services, struct error *error);
/* Before profiler_free. Accepts NULL. */
void services_free(struct services *services);
