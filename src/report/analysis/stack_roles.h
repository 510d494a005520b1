/* What the functions on a stack say about its time, beyond its labels. Running out of memory marks the catalog. */
#pragma once

#include "report/recording/catalog.h"

enum stack_role {
    ROLE_REQUEST = 1 << 0, /* a server has called the user's code */
    ROLE_PERIODIC = 1 << 1,
    ROLE_MEMORY = 1 << 2, /* an allocator, a collector, or the kernel's handing out of pages */
    ROLE_INTERPRETER_LOCK = 1 << 3,
    ROLE_TAKES_FROM_QUEUE = 1 << 4,
    ROLE_EVENT_LOOP = 1 << 5,
    ROLE_GOROUTINE = 1 << 6,
    ROLE_RESERVED_HEAP = 1 << 7, /* its runtime takes a heap ahead, and touches it page by page */
};

/* Remembers each frame's roles. */
struct stack_roles {
    struct catalog *catalog;
    ARRAY_OF(uint16_t) by_frame;
};

unsigned stack_roles_of(struct stack_roles *roles, uint32_t stack);
void stack_roles_clear(struct stack_roles *roles);
