/* The symbols of the kernel's code: its image, modules and BPF programs. Thread-safe. */
#pragma once

#include "base/log.h"
#include "model/code_source.h"

/* A source with one reference, or NULL when out of memory. The path must outlive it. */
struct code_source *kernel_source_new(const char *kallsyms_path, size_t max_bytes, struct log *log);
