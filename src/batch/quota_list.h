/* The CPU quotas over a window's throttled processes. */
#pragma once

#include <jansson.h>

#include "batch/batch_settings.h"
#include "model/window.h"

/* Where the engine cannot tell throttling from other waits for a CPU, it also adds that to the window's coverage. */
json_t *quota_list_json(const struct closed_window *closed, const struct batch_settings *settings, bool *failed);
