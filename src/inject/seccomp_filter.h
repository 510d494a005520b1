/* Works out what a seccomp filter would do to a system call, without making it. */
#pragma once

#include <linux/filter.h>
#include <stddef.h>
#include <stdint.h>

#define ARGUMENT_UNKNOWN UINT64_MAX

struct filtered_call {
    uint32_t number;
    uint64_t arguments[6];
};

/* From best to worst. */
enum filter_verdict {
    FILTER_ALLOWS,
    FILTER_FAILS, /* with an error code */
    FILTER_HARMS, /* kills, raises a signal, asks another process, feigns success, or cannot be understood */
};

/* The worst for any value of the unknown arguments and of the instruction pointer. `architecture` is an AUDIT_ARCH_. */
enum filter_verdict seccomp_filter_judge(const struct sock_filter *code, size_t length, uint32_t architecture,
                                         const struct filtered_call *call);
