/* Finds where one JVM keeps the frozen frames of a virtual thread, for frozen_step.h. */
#pragma once

#include "runtime/hotspot/heap_layout.h"
#include "runtime/hotspot/settings.h"

/* False if the JVM has not loaded those classes yet. With a heap that cannot be followed, `chunks` stays as it is. */
bool hotspot_chunk_layout_read(const struct hotspot_heap_layout *layout, struct process_access *access,
                               struct hotspot_chunk_layout *chunks);
