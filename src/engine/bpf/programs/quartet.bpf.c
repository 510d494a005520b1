/* All hooks and iterators are one object, since they share the state of each thread. */
#include "engine/bpf/programs/exits.h"
#include "engine/bpf/programs/heaps.h"
#include "engine/bpf/programs/kernel_names.h"
#include "engine/bpf/programs/moves.h"
#include "engine/bpf/programs/samples.h"
#include "engine/bpf/programs/selection.h"
#include "engine/bpf/programs/thread_lists.h"
#include "engine/bpf/programs/waits.h"

char program_licence[] SEC("license") = PROGRAM_LICENCE;
