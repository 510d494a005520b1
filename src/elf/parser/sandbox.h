/* What the parser gives up before it sees a file. None of it can be undone. */
#pragma once

#include <stddef.h>

#include "base/error.h"

/* A sanitizer reserves terabytes, which leaves no room for a limit. */
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
#define HAS_SHADOW_MEMORY 1
#elif defined(__has_feature)
#define HAS_SHADOW_MEMORY (__has_feature(address_sanitizer) || __has_feature(thread_sanitizer))
#else
#define HAS_SHADOW_MEMORY 0
#endif

/* Before there are threads: its user, its capabilities, memory beyond `max_bytes`, and outliving its parent. */
int sandbox_drop_privileges(size_t max_bytes, struct error *error);

/* Leaves the calling thread only the system calls that work on its memory and on the descriptors that it is sent. */
int sandbox_filter_calls(struct error *error);

/* In the parent, on the thread that starts the child. An exec leaves any user but root only its ambient capabilities.
 */
void sandbox_pass_on_capabilities(void);
