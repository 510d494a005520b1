/* A stored batch in today's form, for a backend that takes its files whole. */
#pragma once

#include "base/error.h"
#include "model/batch.h"

/* A new reference: to the same batch, unless its allocation profile counts page faults as allocations. */
struct batch *batch_upgrade(const struct batch *batch, struct error *error);
