/* The injected form of the sampler, which Quartet carries in itself. */
#pragma once

#include <stddef.h>

#include "model/injection.h"

/* The name of its file in a target, after "/memfd:". */
#define IMAGE_NAME "libquartet_alloc.so"
/* So many bytes at its start hold its build id. */
#define IMAGE_IDENTITY_BYTES 1024

const void *image_bytes(void);
size_t image_size(void);

/* Fills in how the stub is to map it. */
void image_describe(struct injection_request *request);
