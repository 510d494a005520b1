/* The symbols of the kernel's code: its image, modules and BPF programs. Thread-safe. */
#pragma once

#include "base/log.h"
#include "model/code_source.h"

/* A source with one reference, or NULL when out of memory. The path must outlive it. */
struct code_source *kernel_source_new(const char *kallsyms_path, size_t max_bytes, struct log *log);

/* From now on it asks this BPF program (kernel_lookup.h) and reads no table, unless the kernel hides its addresses from
 * this process. It keeps a descriptor of its own, since the last batch is named after its engine is gone. */
void kernel_source_use_program(struct code_source *source, int program_fd);
