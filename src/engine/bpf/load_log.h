/* Keeps libbpf off standard error, and the verifier's reasons in the debug log. Thread-safe. */
#pragma once

#include <bpf/libbpf.h>

#include "base/log.h"

/* `load` opens an object with those options, and loads it. Both return 0 or an errno. */
int load_with_log(struct log *log, int (*load)(void *context, const struct bpf_object_open_opts *options),
                  void *context);
