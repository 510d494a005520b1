/* Tells the profilers of one PID namespace what the others hold. Thread-safe.
 *
 * A claim is a lock on one byte of the namespace's own inode, at an offset that spells out what is held and by whom.
 * It needs no folder, socket or privilege, is seen across mount and network namespaces, and ends with its holder. */
#pragma once

#include "engine/config.h"

struct claims;

/* An exclusive profiler skips what any other holds. The rest only announce what they record. */
struct claims *claims_new(bool is_exclusive, struct log *log, struct error *error);
void claims_free(struct claims *claims); /* accepts NULL */

/* Becomes the namespace's one whole-node agent, or fails with the PID of the one that is. */
int claims_take_node(struct claims *claims, struct error *error);
/* Announces every process at once, which costs less than one by one. */
void claims_hold_everything(struct claims *claims);

struct process_policy claims_policy(struct claims *claims);

/* While frozen, a process that the engine forgets stays claimed, so that a restart loses none to a rival. Thawing
 * releases those that have ended. */
void claims_freeze(struct claims *claims, bool is_frozen);

size_t claims_skipped_count(struct claims *claims);

/* Gives the open window a gap for each process that is skipped now. */
void claims_repeat_gaps(struct claims *claims, struct standing_gaps *gaps);
/* Moves out the gaps of those that were first skipped since the last call. */
void claims_take_gaps(struct claims *claims, struct coverage *coverage);
