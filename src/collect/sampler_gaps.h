/* What the allocation sampler itself says that it lacks. */
#pragma once

#include "base/arch/arch.h"
#include "process/program.h"

#define INJECT_COMMAND "quartet record --inject " COVERAGE_PID_OPTION

/* For a program without it: a format for the option that names the process, and the library's path. */
#ifdef ARCH_X86_64
#define SAMPLER_REMEDY "Run quartet record --inject %s to load it now, or start it with LD_PRELOAD=%s"
#else
#define SAMPLER_REMEDY "%.0sStart it with LD_PRELOAD=%s"
#endif

/* Adds Python's heap to the program's measured ones, if its sampler sees that. */
void sampler_gaps_note_python(struct program *program);

/* For a program that has a sampler. */
void sampler_gaps_add(struct program *program, const struct process_identity *process, struct coverage *coverage);
