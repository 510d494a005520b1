/* What events that belong to threads cost the kernel. Each thread has each of them once for every CPU. */
#pragma once

#include "engine/config.h"
#include "engine/perf/access.h"

size_t event_budget_bytes(size_t events);
/* Fails, naming the --max-memory that would do, if that many events exceed the threads' share of it. */
int event_budget_check(const struct budget *budget, size_t threads, size_t events, struct error *error);

/* How many breakpoints all targets together may hold. */
size_t event_budget_breakpoints(const struct budget *budget, const struct perf_access *access);

/* 0 for a process that has ended. */
size_t event_budget_threads_of(uint32_t pid);
