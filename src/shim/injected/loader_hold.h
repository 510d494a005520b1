/* Keeps the loader's list of objects readable, for loaded_objects.h, without ever blocking. */
#pragma once

#include "model/injection.h"
#include "shim/shim.h"

/* False if the loader is at work, in this thread or another. */
bool loader_hold(const struct injection_request *request);
/* Extends the list to the objects that have come since. False, but still held, if one is on its way. */
bool loader_hold_catch_up(void);
void loader_release(void);
