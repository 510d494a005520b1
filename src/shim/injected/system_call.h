/* System calls without the C library, so errno stays as it was. inject/x86_64/seccomp_check.c lists each that is made.
 */
#pragma once

#include <sys/syscall.h>

#include "shim/shim.h"

/* A failure is the negated error code. */
INLINE int64_t system_call_with(uint64_t number, const uint64_t arguments[6])
{
    register uint64_t fourth __asm__("r10") = arguments[3];
    register uint64_t fifth __asm__("r8") = arguments[4];
    register uint64_t sixth __asm__("r9") = arguments[5];
    int64_t result;
    __asm__ volatile("syscall"
                     : "=a"(result)
                     : "a"(number), "D"(arguments[0]), "S"(arguments[1]), "d"(arguments[2]), "r"(fourth), "r"(fifth),
                       "r"(sixth)
                     : "rcx", "r11", "memory");
    return result;
}

#define system_call(number, ...) system_call_with(number, (const uint64_t[6]){__VA_ARGS__})
