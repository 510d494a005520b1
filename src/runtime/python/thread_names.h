/* The names of a program's threads, from the module `threading`. Thread-safe. */
#pragma once

#include "runtime/python/layout.h"
#include "runtime/thread_naming.h"

void python_name_threads(const struct python_settings *settings, struct thread_naming *naming);
