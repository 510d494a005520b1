/* Finds built-in methods that wait on a lock for something other than the lock, where their module is linked into the
 * interpreter. A stripped file has no symbols for them, but its method tables have their documentation beside them. */
#pragma once

#include "runtime/code_fragments.h"

void python_find_queue_get(struct code_fragments *fragments, struct elf_file *file);
/* multiprocessing's, whose locks are semaphores too. */
void python_find_semaphore_acquire(struct code_fragments *fragments, struct elf_file *file);
