/* Has each mapped file shown to the runtimes and searched for an allocator once, on a worker. Only for whoever holds
 * the tracker's lock.
 *
 * The caller waits for the answer, so that an interpreter's first samples have its frames. But a file chooses how long
 * its tables take to search, so the wait is short, and a late answer is there for a later call. */
#pragma once

#include "runtime/runtime.h"

struct file_analysis;

/* The contexts, by enum runtime_id, outlive it. */
struct file_analysis *file_analysis_new(struct runtime_context *contexts);
/* Accepts NULL. Waits for the files that are under way. */
void file_analysis_free(struct file_analysis *analysis);

/* Returns whether module->runtime is settled. */
bool file_analysis_ask(struct file_analysis *analysis, struct module *module);
/* Takes in the late answers. */
void file_analysis_advance(struct file_analysis *analysis);
