/* The plan of an OTLP upload. An item is an observation, and a series is a resource. */
#pragma once

#include "deliver/request_plan.h"

/* The batch must outlive the plan. */
struct request_plan *otlp_plan_new(const struct batch *batch, struct error *error);
