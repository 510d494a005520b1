/* What a goroutine waits on, if that is a socket. */
#pragma once

#include <string.h>

#include "model/peer_address.h"
#include "runtime/go/goroutine.h"

struct goroutine_socket {
    enum {
        GO_SOCKET_UNKNOWN,
        GO_SOCKET_NONE,   /* a pipe or a terminal */
        GO_SOCKET_SERVED, /* it listens, or was accepted */
        GO_SOCKET_DIALLED,
    } kind;
    uint32_t word;              /* the index in the stack of the pointer to it, which is tried first the next time */
    char peer[PEER_TEXT_BYTES]; /* of a dialled one */
};

/* For a stack that has just been read, of one in "IO wait". */
struct goroutine_socket goroutine_find_socket(const struct goroutine_target *target, uint64_t address,
                                              const struct goroutine_stack *stack, uint32_t likely_word);
/* The same for one in a select. Any other method of a struct that begins like net/http's connections has one too. */
struct goroutine_socket goroutine_find_http_socket(const struct goroutine_target *target, uint64_t address,
                                                   const struct goroutine_stack *stack);

static inline bool goroutine_sockets_are_alike(const struct goroutine_socket *a, const struct goroutine_socket *b)
{
    return a->kind == b->kind && strcmp(a->peer, b->peer) == 0;
}
