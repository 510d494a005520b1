/* The rules that propose findings. findings.c ranks them. */
#pragma once

#include "report/analysis/inquiry.h"

void rules_for_waits(struct inquiry *inquiry, const struct program *program);
void rules_for_cpu_time(struct inquiry *inquiry, const struct program *program);
/* After those two, since it adds only the stalls that they do not explain. */
void rules_for_stalls(struct inquiry *inquiry);
void rules_for_deadlocks(struct inquiry *inquiry);
void rules_for_leaks(struct inquiry *inquiry);
