/* Downloads debug files from debuginfod servers, on a thread of its own, into temporary files that have no name.
 * libdebuginfod is not used: it takes its servers from the environment alone, which a library must not change.
 * Thread-safe. */
#pragma once

#include "base/log.h"
#include "elf/elf_file.h"

struct debuginfod;

/* `urls` are separated by spaces. Callers of debuginfod_find wait for `patience_ns` at most, all together, in any
 * period of five times that. */
struct debuginfod *debuginfod_new(const char *urls, uint64_t patience_ns, struct log *log, struct error *error);
void debuginfod_free(struct debuginfod *client); /* accepts NULL; abandons a download */

/* The file with this build id, with a reference for the caller, or NULL. Only the call that starts a download waits for
 * it. Sets `pending` if it is worth asking again later. */
struct elf_file *debuginfod_find(struct debuginfod *client, const char *build_id, bool *pending);
