/* The whole names of a JVM's threads, of which it tells the kernel 15 bytes. Thread-safe. */
#pragma once

#include "runtime/hotspot/heap_layout.h"
#include "runtime/thread_naming.h"

void hotspot_name_threads(const struct hotspot_heap_layout *layout, struct thread_naming *naming);
