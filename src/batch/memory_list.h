/* batch.json's `memory`: what each process has, beside what the allocation profile knows of it. */
#pragma once

#include <jansson.h>

#include "model/window.h"

json_t *memory_list_json(const struct closed_window *closed, bool *failed);
