/*
 * The part of a stack page that a walk depends on
 *
 * A burst of allocations comes from a few call sites, yet no two copies of its stack are equal: counters and the
 * blocks' addresses change. A walk reads neither. It follows return addresses, which point to code, and saved frame
 * and stack pointers, which point into the stack. So two pages that agree in all such words, and in their places, give
 * the same callers, and the host can use the one that it has.
 */
#pragma once

#include "engine/bpf/programs/sections.h"

#define VM_EXEC 0x4
#define KERNEL_ENOENT 2
#define USER_ADDRESS_BITS 48
#define LOWEST_CODE_ADDRESS (64 * KIB)

struct found_area {
    uint64_t start;
    uint64_t bytes;
    uint64_t is_code;
};

static long note_area(struct task_struct *task UNUSED, struct vm_area_struct *area, struct found_area *found)
{
    *found = (struct found_area){area->vm_start, area->vm_end - area->vm_start, area->vm_flags & VM_EXEC};
    return 0;
}

/* Also true if that cannot be told just now. */
__noinline int may_lead_walk(struct stack_copy *copy, uint64_t word)
{
    if (!copy || word < LOWEST_CODE_ADDRESS)
        return false;
    if (word - copy->start <= copy->top - copy->start)
        return true;
    /* On arm64 a return address may be signed in its high bits. */
    uint64_t address = word % (1ULL << USER_ADDRESS_BITS);
    if (address - copy->data_start < copy->data_bytes)
        return false;
    struct found_area found = {0};
    long status = bpf_find_vma(bpf_get_current_task_btf(), address, note_area, &found, 0);
    if (status != 0 || found.is_code)
        return status != -KERNEL_ENOENT;
    copy->data_start = found.start;
    copy->data_bytes = found.bytes;
    return false;
}

/* A callback of bpf_loop over the page's words. It clears those that cannot matter. */
static long clear_plain_word(uint32_t index, struct stack_copy **context)
{
    struct stack_copy *copy = *context;
    uint64_t *word = &copy->page.words[index % ARRAY_LENGTH(copy->page.words)];
    bool is_dead = copy->page.address + index * sizeof(*word) < copy->sp - ARCH_RED_ZONE_BYTES;
    if (is_dead || !may_lead_walk(copy, *word))
        *word = 0;
    return LOOP_ON;
}
