/* Loads a runtime's BPF object beside the hooks' one; programs/runtimes.h says how they meet. */
#pragma once

#include "engine/bpf/object.h"

bool runtime_object_exists(enum runtime_id id);

/* It stays until `loaded` is closed. Sets the kernel memory of its own maps. Returns 0 or an errno. */
int runtime_object_load(const struct loaded_object *loaded, enum runtime_id id, struct log *log, size_t *map_bytes);
