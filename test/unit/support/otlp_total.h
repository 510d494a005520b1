/* The values of all sample types added up, to compare OTLP requests with their batch. The sums wrap around. */
#pragma once

#include "model/batch.h"

/* Of an uncompressed request. */
uint64_t otlp_total_of_request(struct blob request);
uint64_t otlp_total_of_batch(const struct batch *batch);
