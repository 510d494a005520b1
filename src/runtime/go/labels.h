/* A goroutine's pprof labels, on the host. label_copy.h says where they are. */
#pragma once

#include "model/context_reading.h"
#include "runtime/go/variables.h"
#include "runtime/walk.h"

/* For a program whose file is mapped with this bias. */
struct runtime_settings go_labels_settings(const struct go_variables *variables, uint64_t bias);

/* As runtime_ops.begin. */
void go_labels_begin(struct runtime_walk *walk, const struct unwind_cursor *cursor);
/* Replaces the words of a walk, which needs only its settings and access, with the set that a g.labels points to. */
void go_labels_copy(struct runtime_walk *walk, uint64_t labels);

void go_labels_read(const uint64_t *words, size_t word_count, struct context_reading *reading);
