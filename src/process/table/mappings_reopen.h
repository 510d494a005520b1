/* Opens files again through the programs that map them now: where the copy that a module holds was rewritten or its
 * user has gone, and where the first try met a passing fault. */
#pragma once

#include "process/table/state.h"

/* Due with each sweep. Looks at mappings only when a module needs it, and ever less often while that does not help. */
void mappings_reopen(struct process_table *table, uint64_t now_ns);
/* A round asks for the mappings of one program after another. This takes them, */
void mappings_reopen_through(struct process_table *table, struct program *program, const struct maps_snapshot *snapshot,
                             uint64_t now_ns);
/* and this asks for the next, or ends the round. */
void mappings_reopen_continue(struct process_table *table, uint64_t now_ns);
