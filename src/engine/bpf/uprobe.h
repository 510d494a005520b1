/* Probes on instructions in targets' files. Setting one takes the kernel milliseconds, and lifting it tens. */
#pragma once

#include <stdint.h>
#include <sys/types.h>

#define UPROBE_EVERY_PROCESS (-1)

/* Runs the BPF program, with that cookie, until the descriptor is closed; so also until Quartet ends, however it does.
 * Gives -1 and sets errno on failure: to ENOSYS if the kernel has no uprobes. */
int uprobe_set(int file_fd, uint64_t offset, pid_t pid, int program_fd, uint64_t cookie);

/* NULL if there is nothing against a probe in this file. */
const char *uprobe_objection(int file_fd);
