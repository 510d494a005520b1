/* What only a kernel's version can tell, since trying it would do the harm. */
#pragma once

#include <linux/version.h>
#include <stdbool.h>
#include <stdint.h>

/* As KERNEL_VERSION makes it, or 0. It is the upstream one, where Debian's and Ubuntu's uname says 6.1.0. */
uint32_t kernel_version(void);

/* Its check of copies from user memory takes the lock of vmalloc's areas. A sample that interrupts that lock's holder,
 * such as a thread's start, then stops the whole machine. Linux's commit d319f344561d mends it. */
bool kernel_can_hang_in_a_sample(uint32_t version);
