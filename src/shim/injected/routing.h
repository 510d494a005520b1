/* Leads a running program's calls of its allocator to the sampler. */
#pragma once

#include "model/injection.h"

/* Goes on where the last call stopped, and starts the sampler once all are routed. Under loader_hold. */
enum injection_outcome routing_advance(const struct injection_request *request);
