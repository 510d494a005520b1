/* Works out a program's labels. */
#pragma once

#include "model/process_identity.h"

/* Reads the first word of its command line, which servers rewrite into a title. The rest may hold secrets. */
void identity_read_title(struct process_identity *identity);

/* `executable_path` may be NULL. NULL when out of memory. */
struct process_identity *identity_describe(uint32_t pid, const char *comm, const char *executable_path);
