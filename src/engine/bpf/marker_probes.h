/* A probe on the marker of each copy of the allocation sampler that is in use. One thread at a time. */
#pragma once

#include "base/log.h"
#include "process/process_table.h"

struct marker_probes;

struct marker_probes *marker_probes_new(int program_fd, struct log *log);
void marker_probes_free(struct marker_probes *probes); /* accepts NULL */

/* The copy that launched commands preload, probed before any of them maps it and kept to the end. */
void marker_probes_add_own(struct marker_probes *probes, const char *path);
void marker_probes_add(struct marker_probes *probes, struct file_viewer viewer, const struct mapping_report *report);

/* Sets or lifts all of the probes. */
void marker_probes_enable(struct marker_probes *probes, bool enabled);

/* Whether the kernel refuses all probes. Any thread may ask. */
bool marker_probes_failed(const struct marker_probes *probes);

/* Brings the program's `sampler_is_unprobed` up to date. */
void marker_probes_review(const struct marker_probes *probes, struct program *program);

/* Reviews the programs, and sets probes that failed for want of descriptors or memory. Drops a few of those on files
 * that none of the programs maps, since a probe pins its file's mount. */
void marker_probes_sweep(struct marker_probes *probes, const program_list *programs);
