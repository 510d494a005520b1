/* What an injection must know of a program. Finding it out stops nothing and writes nothing. */
#pragma once

#include "inject/refusal.h"
#include "inject/x86_64/stub.h"
#include "model/injection.h"
#include "process/program.h"

#define TARGET_RANDOM_BYTES 16

struct target {
    struct program *program;
    /* The kernel draws these anew at each exec. They were read first, so while they stay, all below is true. */
    uint64_t random_address;
    uint8_t random[TARGET_RANDOM_BYTES];
    struct injection_request request;
    struct injection_range libc_code;
    struct injection_range main_stack;
    ARRAY_OF(struct injection_range) writable; /* the private mappings, in order */
    struct stub stub;
    uint64_t stub_address;
    bool has_stub;
    bool has_python;
};

/* target_clear is due whatever the result. */
enum refusal target_inspect(struct target *target, struct program *program);
void target_clear(struct target *target);

/* Where a thread's stack ends, if `stack_pointer` is on the one that the C library or the kernel gave it, and not on a
 * coroutine's or an alternate one. `spare_bytes` from there on are to be unused. Otherwise 0. */
uint64_t target_stack_floor(const struct target *target, uint64_t stack_pointer, uint64_t thread_pointer,
                            size_t spare_bytes);
