/* Works out a program's labels. */
#pragma once

#include "model/process_identity.h"

/* `executable_path` may be NULL. NULL when out of memory. */
struct process_identity *identity_describe(uint32_t pid, const char *comm, const char *executable_path);
