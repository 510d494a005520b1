/* The transports of uvloop, which are compiled and so have no attributes to look up. */
#pragma once

#include "model/peer_address.h"
#include "runtime/python/asyncio_objects.h"
#include "runtime/task_reading.h"

/* Marks a read from an accepted connection as idle, and gives one from a TCP connection that the program opened its
 * peer, which borrows `peer`. Changes nothing where the object is not as expected. */
void uvloop_describe_transport(struct asyncio_reader *reader, uint64_t transport, struct suspended_task *wait,
                               char peer[PEER_TEXT_BYTES]);
