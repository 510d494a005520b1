/* Works out a program's labels. */
#pragma once

#include "process/program.h"

/* From what the tracker knows of it. NULL when out of memory. */
struct process_identity *identity_describe(const struct program *program);

/* Keeps no more of it than title.h allows. */
void identity_read_title(struct process_identity *identity, const struct program *program);
