/* All programs are one object, since they share the state of each thread. */
#include "engine/bpf/programs/exits.h"
#include "engine/bpf/programs/moves.h"
#include "engine/bpf/programs/samples.h"
#include "engine/bpf/programs/selection.h"
#include "engine/bpf/programs/thread_lists.h"
#include "engine/bpf/programs/waits.h"

/* The kernel offers its tracing helpers only to programs whose licence is compatible with its own. */
char program_licence[] SEC("license") = "Dual MIT/GPL";
