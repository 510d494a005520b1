/* Makes a sample's stack: ties addresses to their files, and walks what the kernel did not. One thread at a time. */
#pragma once

#include "engine/sampler.h"
#include "unwind/host_step.h"

#define MAX_KERNEL_FRAMES 64

struct walk_observer {
    /* Told of each address that the host has to find a rule for, before it looks. */
    void (*walked)(struct walk_observer *observer, const struct mapping *mapping, uint64_t address);
    /* And of the rule that it worked out where that one would not do. `code` is the aligned word at the address. */
    void (*learned)(struct walk_observer *observer, uint32_t pid, uint64_t address, uint64_t code,
                    const struct unwind_rule *rule);
};

struct stack_builder;

/* The observer may be NULL. */
struct stack_builder *stack_builder_new(const struct sampler_context *context, struct walk_observer *observer);
void stack_builder_free(struct stack_builder *builder); /* accepts NULL */

/* Begins a sample. False if its process is not to be recorded. What the builder gives out holds until the next
 * stack_builder_begin or stack_builder_rest. */
bool stack_builder_begin(struct stack_builder *builder, uint32_t pid, uint32_t tid, const char name[TASK_NAME_BYTES],
                         uint64_t time_ns, struct sample_origin *origin);

/* In this order, from the leaf. User addresses are as unwind_cursor_address gives them. */
void stack_builder_add_kernel(struct stack_builder *builder, const uint64_t *addresses, size_t count);
void stack_builder_add_user(struct stack_builder *builder, const uint64_t *addresses, size_t count);
/* What the kernel found out for the program's runtimes, if anything. `is_cut` says that it left some words out. */
void stack_builder_set_thread_pointer(struct stack_builder *builder, uint64_t thread_pointer);
void stack_builder_add_words(struct stack_builder *builder, uint32_t runtime_id, const uint64_t *words, size_t count,
                             bool is_cut);
/* `ids` has a bit for each runtime whose `begin` the kernel could not call. Returns whether the stack lacks frames. */
bool stack_builder_note_unloaded(struct stack_builder *builder, unsigned ids);
enum unwind_status stack_builder_walk(struct stack_builder *builder, struct unwind_cursor cursor,
                                      struct unwind_memory *memory);

/* Sets the sample's stack, rooted in a marker unless its status is UNWIND_COMPLETE, its context, and a wait's lock. */
void stack_builder_finish(struct stack_builder *builder, struct sample *sample);

/* Lets go of the processes and files that it holds. */
void stack_builder_rest(struct stack_builder *builder);

/* For the stack of a wait. `kernel_words` are as in struct pause_query. */
struct gc_pause stack_builder_find_pause(const struct stack_builder *builder, const struct wait *wait,
                                         const uint64_t *kernel_words);
