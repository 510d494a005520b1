/* Symbols for native and kernel code, within one memory budget. It finds and opens files, has the parser read them
 * (elf/parser.h), and caches the answers. Thread-safe. Its sources visit addresses in no particular order, and a
 * visitor must not call back into any of them. */
#pragma once

#include "base/error.h"
#include "base/log.h"
#include "elf/elf_file.h"
#include "model/code_source.h"
#include "model/counters.h"
#include "symbol/debug_files.h"

struct symbolizer_config {
    struct log *log;
    struct profiler_counters *counters;
    size_t max_bytes;
    const char *debuginfod_urls; /* separated by spaces; NULL asks no server, whatever the environment says */
};

struct symbolizer;

struct symbolizer *symbolizer_new(const struct symbolizer_config *config, struct error *error);
/* Accepts NULL. Every source that it made must have been released. */
void symbolizer_free(struct symbolizer *symbolizer);

/* A source for the file, with one reference; addresses are as linked. `path` is the one that the target sees below
 * `root_fd`, which is used during this call only and may be -1. Cheap, and never waits for a lookup: symbols are read
 * when first asked for. NULL when out of memory. */
struct code_source *symbolizer_native_source(struct symbolizer *symbolizer, struct elf_file *file, const char *path,
                                             int root_fd);

/* The memory that a native source and its files hold. Only before the source is shared with another thread. */
size_t symbolizer_source_bytes(struct code_source *source);
/* New references to the debug files that it found below `root_fd`. The same holds. */
struct debug_files symbolizer_source_debug_files(struct code_source *source);

/* The kernel with its modules and BPF programs. The symbolizer keeps the reference. */
struct code_source *symbolizer_kernel_source(struct symbolizer *symbolizer);
