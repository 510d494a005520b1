/* Returns freed memory to the system, without changing how the host's allocator is tuned. */
#pragma once

/* Covers the calling thread's arena in full, and what malloc_trim reaches of the others. Takes milliseconds. */
void memory_release_freed(void);
