/* Writes a profile as protobuf. */
#pragma once

#include "base/error.h"
#include "model/batch.h"
#include "pprof/pprof.h"

/* The caller frees the blob's bytes. */
int pprof_encode(const struct pprof *profile, struct blob *gzipped, struct error *error);
