/* The kernel's copy of programs' mappings. A program gets one when it is first sampled, so those that sleep cost
 * nothing. When the map is full the oldest copies go, and come back if needed. Thread-safe. */
#pragma once

#include "engine/bpf/object.h"
#include "process/program.h"

struct kernel_mappings;

struct kernel_mappings *kernel_mappings_new(const struct loaded_object *loaded);
void kernel_mappings_free(struct kernel_mappings *mappings); /* accepts NULL */

/* After a sample whose walk the kernel gave up. `key` is the sample's. */
void kernel_mappings_load(struct kernel_mappings *mappings, struct program *program, struct program_key key);
/* Renews the program's copy, if it has one. */
void kernel_mappings_update(struct kernel_mappings *mappings, struct program *program);
void kernel_mappings_forget(struct kernel_mappings *mappings, const struct program *program);
