/* Tells whether a virtual thread reads from a connection that its process accepted, or else from whom. One thread at a
 * time. */
#pragma once

#include "model/peer_address.h"
#include "runtime/hotspot/heap.h"
#include "runtime/task_reading.h"

/* How many different partners each of the commonest ports has had. All zeros is empty. */
struct java_ports {
    struct port_count {
        uint16_t port;
        uint16_t partner; /* the last */
        uint16_t count;
    } local[64], remote[64];
};

/* `frames` are those of the read. Changes nothing of the task unless they have its socket. The task borrows `peer`. */
void java_describe_socket(struct java_heap *heap, struct java_ports *ports, uint64_t thread, struct memory_range frames,
                          struct suspended_task *task, char peer[PEER_TEXT_BYTES]);
