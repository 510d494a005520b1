/*
 * A thread that leaves its carrier has its frames copied to a StackChunk, an object that ends with a piece of stack.
 * Older frames may be in that chunk's parents. The frames are as they were on the stack, except that an interpreted one
 * keeps its pointers into the stack as distances in words, since the chunk moves:
 *
 *   sp - 2   to its fp, from there          fp - 1   to its caller's own sp, from fp
 *   sp - 1   its return address             fp - 7   to its first local, from fp; on arm64, fp - 8
 *
 * A compiled frame ends its stated size above its own sp, which is above `sp` where an interpreted callee has made
 * room for locals.
 */
#include "runtime/hotspot/chunks.h"

#include "runtime/hotspot/step.h"

#define WORD 8
#define LINK_BYTES (2 * WORD)
#define MAX_STEPS (2 * TASK_STACK_MAX_FRAMES)

/* A compiled place's facts. An interpreted one has only its method's fingerprint. */
enum {
    FACT_BLOB,
    FACT_COMPILE_ID, /* 0 for a stub */
    FACT_SHAPE,      /* the frame's bytes; above them, 1 + where it keeps its pc if the VM has redirected that */
};

static uint64_t word_at(struct chunk_walker *walker, uint64_t address)
{
    return memory_cache_number(walker->heap->memory, address, WORD);
}

static uint64_t field_at(struct chunk_walker *walker, uint64_t base, struct hotspot_field field)
{
    return memory_cache_number(walker->heap->memory, base + field.offset, field.bytes);
}

/* `words` are as a walk of the stack leaves them. */
static struct task_place *add_place(struct chunk_walker *walker, struct task_place_key key, const uint64_t words[2])
{
    pthread_mutex_lock(&walker->runtime->mutex);
    bool is_named = hotspot_frames_add(walker->frames, walker->walk, words, UINT64_MAX,
                                       walker->runtime->context->symbols, walker->named);
    pthread_mutex_unlock(&walker->runtime->mutex);
    struct stack frames = {walker->named->frames, walker->named->depth};
    struct task_place *place = is_named ? task_places_add(walker->places, key, frames) : NULL;
    runtime_stack_clear(walker->named);
    return place;
}

static const struct task_place *find_interpreted(struct chunk_walker *walker, uint64_t fp)
{
    struct task_place_key key = {word_at(walker, fp - HOTSPOT_METHOD_SLOT),
                                 word_at(walker, fp - HOTSPOT_BYTECODE_SLOT)};
    struct task_place *place = task_places_find(walker->places, key);
    if (place && (walker->sees_unloading || place->checked_in == walker->places->reading))
        return place;
    uint64_t fingerprint = hotspot_fingerprint(walker->walk, key.address);
    if (!place || place->facts[0] != fingerprint) {
        uint64_t words[] = {key.address & HOTSPOT_ADDRESS_MASK, fingerprint << 32 | (uint32_t)key.detail};
        place = add_place(walker, key, words);
    }
    if (place) {
        place->facts[0] = fingerprint;
        place->checked_in = walker->places->reading;
    }
    return place;
}

static const struct task_place *learn_compiled(struct chunk_walker *walker, struct task_place_key key)
{
    struct runtime_walk *walk = walker->walk;
    const struct hotspot_settings *settings = hotspot_settings_of(walk);
    uint64_t pc = key.address;
    if (!hotspot_is_code(walk, pc) || hotspot_enter_blob(walk, pc - 1) != HOTSPOT_FOUND)
        return NULL;
    uint64_t blob = hotspot_step_of(walk)->blob, shape = hotspot_step_of(walk)->frame_bytes;
    uint64_t compile_id = hotspot_is_nmethod(walk, blob) ? hotspot_read_field(walk, blob, settings->compile_id) : 0;
    bool is_redirected = compile_id && (pc == hotspot_read_place(walk, blob, settings->deopt_handler, blob) ||
                                        pc == hotspot_read_place(walk, blob, settings->deopt_handle_handler, blob));
    if (is_redirected)
        shape |= (hotspot_read_field(walk, blob, settings->original_pc) + 1) << 32;
    uint64_t words[] = {(uint64_t)HOTSPOT_COMPILED << HOTSPOT_KIND_SHIFT | (blob & HOTSPOT_ADDRESS_MASK),
                        compile_id << 32 | (uint32_t)(pc - hotspot_read_place(walk, blob, settings->code_begin, blob))};
    /* The stub through which a thread left for a monitor is no frame of the program's. */
    struct task_place *place = compile_id && !is_redirected ? add_place(walker, key, words)
                                                            : task_places_add(walker->places, key, (struct stack){0});
    if (place) {
        place->facts[FACT_BLOB] = blob;
        place->facts[FACT_COMPILE_ID] = compile_id;
        place->facts[FACT_SHAPE] = shape;
    }
    return place;
}

static const struct task_place *find_compiled(struct chunk_walker *walker, uint64_t pc)
{
    const struct hotspot_settings *settings = hotspot_settings_of(walker->walk);
    struct task_place_key key = {pc, 0};
    struct task_place *place = task_places_find(walker->places, key);
    if (!place)
        return learn_compiled(walker, key);
    uint64_t blob = place->facts[FACT_BLOB], compile_id = place->facts[FACT_COMPILE_ID];
    if (place->checked_in != walker->places->reading && compile_id &&
        (!field_at(walker, blob - settings->block_header_bytes, walker->frames->methods.layout.block_used) ||
         field_at(walker, blob, settings->compile_id) != compile_id))
        return learn_compiled(walker, key);
    place->checked_in = walker->places->reading;
    return place;
}

struct chunk_cursor {
    uint64_t sp;
    uint64_t own_sp;
    uint64_t end;
};

static const struct task_place *step_interpreted(struct chunk_walker *walker, struct chunk_cursor *cursor)
{
    uint64_t link = cursor->sp - LINK_BYTES, fp = link + word_at(walker, link) * WORD;
    if (fp <= cursor->sp || fp >= cursor->end + HOTSPOT_MAX_ARGUMENT_BYTES)
        return NULL;
    bool is_last = fp + (word_at(walker, fp - HOTSPOT_LOCALS_SLOT) + 1) * WORD >= cursor->end;
    cursor->own_sp = fp + word_at(walker, fp - HOTSPOT_SENDER_SP_SLOT) * WORD;
    cursor->sp = is_last ? cursor->end : fp + LINK_BYTES;
    return find_interpreted(walker, fp);
}

static const struct task_place *step_compiled(struct chunk_walker *walker, struct chunk_cursor *cursor, uint64_t pc)
{
    const struct task_place *place = find_compiled(walker, pc);
    if (place && place->facts[FACT_SHAPE] >> 32)
        place = find_compiled(walker, word_at(walker, cursor->own_sp + (place->facts[FACT_SHAPE] >> 32) - 1));
    if (!place || cursor->own_sp - cursor->sp > HOTSPOT_MAX_FRAME_BYTES)
        return NULL;
    uint64_t top = cursor->own_sp + (uint32_t)place->facts[FACT_SHAPE];
    cursor->sp = cursor->own_sp = top >= cursor->end - LINK_BYTES ? cursor->end : top;
    return place;
}

static struct chunk_cursor open_chunk(struct java_heap *heap, uint64_t chunk)
{
    const struct java_class *class = java_heap_class(heap, chunk);
    uint64_t start = chunk + ((uint32_t) class->shape & ~7U);
    /* The first releases of 21 say instead how much of the end is the last frame's arguments. */
    uint64_t bottom = class->offsets[FIELD_bottom] ? java_heap_number(heap, chunk, FIELD_bottom, 4)
                                                   : java_heap_number(heap, chunk, FIELD_size, 4) -
                                                         java_heap_number(heap, chunk, FIELD_argsize, 4);
    uint64_t sp = start + java_heap_number(heap, chunk, FIELD_sp, 4) * WORD;
    return (struct chunk_cursor){sp, sp, start + bottom * WORD};
}

static bool has_trait(const struct task_stack *stack, size_t index, uint8_t trait)
{
    return stack->rules[index] && stack->rules[index]->trait == trait;
}

bool chunk_walker_read(struct chunk_walker *walker, uint64_t thread)
{
    struct java_heap *heap = walker->heap;
    struct task_stack *stack = walker->stack;
    stack->depth = 0;
    walker->socket_frames = (struct memory_range){0};
    uint64_t chunk = java_heap_field(heap, java_heap_field(heap, thread, FIELD_cont), FIELD_tail);
    for (size_t steps = 0; chunk && steps < MAX_STEPS; steps++, chunk = java_heap_field(heap, chunk, FIELD_parent)) {
        for (struct chunk_cursor cursor = open_chunk(heap, chunk); cursor.sp < cursor.end; steps++) {
            uint64_t link = cursor.sp - LINK_BYTES, pc = word_at(walker, cursor.sp - WORD) & ARCH_CODE_ADDRESS_MASK;
            const struct task_place *place = hotspot_is_interpreter(walker->walk, pc)
                                                 ? step_interpreted(walker, &cursor)
                                                 : step_compiled(walker, &cursor, pc);
            if (!place || steps >= MAX_STEPS)
                return false;
            size_t index = stack->depth;
            if (!task_stack_push(stack, walker->places, place))
                return true;
            for (; index < stack->depth && !walker->socket_frames.bytes; index++) {
                if (has_trait(stack, index, JAVA_READS_SOCKET))
                    walker->socket_frames = (struct memory_range){link, cursor.end - link};
            }
        }
    }
    return stack->depth && has_trait(stack, stack->depth - 1, JAVA_BEGINS);
}
