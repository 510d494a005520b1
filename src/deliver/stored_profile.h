/* One of a batch's pprof files, as any release wrote it. */
#pragma once

#include "base/error.h"
#include "model/batch.h"
#include "pprof/pprof.h"

/* Its sample types are those of `profile_formats`, though it may lack task_wait. `had_faults_as_allocations`, which may
 * be NULL, is set if page faults had to be moved, and otherwise left alone. */
struct pprof *stored_profile_decode(const struct batch *batch, enum profile_kind kind, bool *had_faults_as_allocations,
                                    struct error *error);
