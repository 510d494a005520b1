/* The few instructions through which an interrupted thread maps the sampler, enters it, and goes back. They are the
 * same for every target and keep no state, so they stay in the padding after its code and serve any later injection. */
#pragma once

#include <stddef.h>
#include <stdint.h>
#include <sys/mman.h>

#define STUB_MAX_WORDS 64
/* The first word is a hash of the others. The code follows it. */
#define STUB_ENTRY_OFFSET 8
#define STUB_RED_ZONE_BYTES 128
#define STUB_ANONYMOUS (MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE)
#define STUB_FIXED (MAP_PRIVATE | MAP_FIXED)

struct stub {
    uint64_t words[STUB_MAX_WORDS];
    size_t count;
};

/* It is entered with the frame's address in rsp and rbx, and the request's in rbp. */
void stub_copy(struct stub *stub);
