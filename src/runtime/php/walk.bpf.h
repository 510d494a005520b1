/* Reads the current thread's PHP frames in the kernel, while they are what the sample saw. */
#pragma once

#include "runtime/php/chain.h"
#include "runtime/php/jit_frame.h"

#define PHP_SEEN_SLOTS 8192
/* About 8 s. A note that was lost with its sample, or that the host has evicted, is then sent again. */
#define PHP_SEEN_EPOCH_SHIFT 33

/* The functions that the host has been sent lately: each slot has the last hash that fell in it. */
struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(max_entries, PHP_SEEN_SLOTS);
    __type(key, uint32_t);
    __type(value, uint64_t);
} php_seen SEC(".maps");

/* Appends the string, or "" for 0. */
__noinline int php_note_text(struct runtime_walk *walk, uint64_t string, int is_file)
{
    if (!walk)
        return false;
    uint64_t end = walk->word_count;
    __asm__ volatile("" : "+r"(end));
    if (end > RUNTIME_MAX_WORDS - PHP_FILE_BYTES / 8)
        return false;
    walk->words[end] = 0;
    long bytes = string ? bpf_probe_read_user_str(&walk->words[end], is_file ? PHP_FILE_BYTES : PHP_NAME_BYTES,
                                                  (void *)string + PHP_STRING_TEXT)
                        : 1;
    walk->word_count = end + (uint64_t)(bytes + 7) / 8;
    return bytes > 0;
}

__noinline int php_write_note(struct runtime_walk *walk, uint64_t address, uint64_t identity)
{
    if (!walk)
        return false;
    const struct php_function *function = &php_chain_of(walk)->function;
    return php_read_function(walk, address) && runtime_walk_push(walk, identity, function->first_line) &&
           php_note_text(walk, function->name, false) &&
           php_note_text(walk, php_class_name(walk, function->scope), false) &&
           php_note_text(walk, function->file, true);
}

/* Adds a note if the frame's function is new. */
__noinline int php_note_frame(struct runtime_walk *walk, uint64_t word)
{
    __asm__ volatile("" : "+r"(word));
    if (!walk || word > RUNTIME_MAX_WORDS - 2)
        return 0;
    const struct php_frame *frame = (const struct php_frame *)&walk->words[word];
    walk->urgent |= frame->first & PHP_FRAME_BY_ADDRESS;
    if (frame->first & (PHP_FRAME_BY_ADDRESS | PHP_FRAME_FIBER_ROOT))
        return 0;
    uint64_t identity = php_frame_identity(frame);
    uint64_t hash =
        php_mix(php_mix(php_head_of(walk)->realm << 2 | walk->profile, php_chain_of(walk)->epoch), identity);
    uint32_t slot = hash % PHP_SEEN_SLOTS, end = walk->word_count;
    uint64_t *seen = bpf_map_lookup_elem(&php_seen, &slot);
    if (!seen || *seen == hash)
        return 0;
    if (php_write_note(walk, frame->first & PHP_ADDRESS_MASK, identity)) {
        *seen = hash;
    } else {
        walk->word_count = end;
        walk->urgent = true;
    }
    return 0;
}

static long php_frame_loop(uint32_t index UNUSED, struct runtime_walk **walk)
{
    return php_frame_step(*walk) ? 0 : 1;
}

static long php_note_loop(uint32_t index, struct runtime_walk **walk)
{
    php_note_frame(*walk, 2 + 2 * (uint64_t)index);
    return 0;
}

__noinline int php_begin(struct runtime_walk *walk)
{
    if (!walk)
        return 0;
    struct runtime_walk *context = walk;
    struct pt_regs *saved = (struct pt_regs *)bpf_task_pt_regs(bpf_get_current_task_btf());
    ARCH_COPY_REGISTERS(walk->buffer, saved);
    if (!php_start_chain(walk, bpf_get_current_cgroup_id(), walk->buffer))
        return 0;
    bpf_loop(PHP_MAX_FRAMES, php_frame_loop, &context, 0);
    php_finish_chain(walk);
    php_chain_of(walk)->epoch = bpf_ktime_get_ns() >> PHP_SEEN_EPOCH_SHIFT;
    bpf_loop(php_head_of(walk)->frame_count, php_note_loop, &context, 0);
    return 0;
}

/* The host knows the rarer shapes, and compiled patterns. */
__noinline int php_step(struct runtime_walk *walk, struct unwind_cursor *cursor)
{
    if (!walk || !cursor)
        return RUNTIME_STEP_NATIVE;
    return php_step_into_loop(php_settings_of(walk), cursor, NULL, 0) ? UNWIND_CONTINUE : RUNTIME_STEP_ON_HOST;
}

#define RUNTIME_BEGIN php_begin
#define RUNTIME_STEP php_step
#define RUNTIME_STEPS_IN_GENERATED_CODE
