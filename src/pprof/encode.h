/* Writes a profile as gzipped protobuf. */
#pragma once

#include "base/error.h"
#include "model/batch.h"
#include "pprof/pprof.h"

/* The caller frees `gzipped->bytes`. */
int pprof_encode(const struct pprof *profile, struct blob *gzipped, struct error *error);
