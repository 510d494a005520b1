/* Keeps full stacks only for the busiest processes, or for those of the busiest containers. */
#pragma once

#include "engine/config.h"

struct busiest;

/* 0 sets no limit. With both, a process has to be among the busiest in both. NULL when out of memory. */
struct busiest *busiest_new(size_t processes, size_t groups);
void busiest_free(struct busiest *busiest); /* accepts NULL */

struct process_policy busiest_policy(struct busiest *busiest);
