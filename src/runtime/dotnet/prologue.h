/* Where a managed function's return address is, while its frame pointer is still its caller's. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#define DOTNET_HAS_FRAME UINT32_MAX
#define DOTNET_PROLOGUE_BYTES 64

/* In words from the stack pointer, or DOTNET_HAS_FRAME. `start` is the function's first bytes, `offset` how far into it
 * the thread is, and `around` the byte before that place and those from it on; zeros for a call. */
uint32_t dotnet_return_slot(const uint8_t start[static DOTNET_PROLOGUE_BYTES], uint64_t offset,
                            const uint8_t around[static 4]);
