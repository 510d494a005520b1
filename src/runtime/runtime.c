#include "runtime/runtime.h"

#define DECLARE_OPS(name) extern const struct runtime_ops name##_runtime;
RUNTIMES(DECLARE_OPS)

#define LIST_OPS(name) &name##_runtime,
const struct runtime_ops *const runtime_table[RUNTIME_ID_COUNT] = {NULL, RUNTIMES(LIST_OPS)};

static struct runtime_list *list_of(struct program *program)
{
    return program ? (struct runtime_list *)atomic_load(&program->runtimes) : NULL;
}

struct runtime *runtime_find(struct program *program, enum runtime_id id)
{
    struct runtime_list *list = list_of(program);
    return list && id < RUNTIME_ID_COUNT ? atomic_load(&list->by_id[id]) : NULL;
}

size_t runtimes_of(struct program *program, struct runtime *runtimes[RUNTIME_ID_COUNT])
{
    struct runtime_list *list = list_of(program);
    size_t count = 0;
    for (uint32_t id = 1; list && id < RUNTIME_ID_COUNT; id++) {
        runtimes[count] = atomic_load(&list->by_id[id]);
        count += runtimes[count] != NULL;
    }
    return count;
}

bool runtimes_any(struct program *program)
{
    struct runtime *runtimes[RUNTIME_ID_COUNT];
    return runtimes_of(program, runtimes) > 0;
}

enum alloc_source runtimes_alloc_source(struct program *program)
{
    struct runtime *runtimes[RUNTIME_ID_COUNT];
    enum alloc_source source = ALLOC_SOURCE_MALLOC;
    for (size_t i = 0, count = runtimes_of(program, runtimes); i < count && source == ALLOC_SOURCE_MALLOC; i++)
        source = runtimes[i]->alloc_source;
    return source;
}

void runtimes_read_heap(struct program *program, struct collected_heap *heap)
{
    struct runtime *runtimes[RUNTIME_ID_COUNT];
    for (size_t i = 0, count = runtimes_of(program, runtimes); i < count; i++) {
        if (!runtimes[i]->context->ops->read_heap)
            continue;
        pthread_mutex_lock(&runtimes[i]->mutex);
        runtimes[i]->context->ops->read_heap(runtimes[i], program, heap);
        pthread_mutex_unlock(&runtimes[i]->mutex);
    }
}

static void destroy_list(struct attachment *attachment)
{
    struct runtime_list *list = (struct runtime_list *)attachment;
    for (uint32_t id = 1; id < RUNTIME_ID_COUNT; id++)
        attachment_free((struct attachment *)atomic_load(&list->by_id[id]));
    free(list);
}

struct runtime_list *runtime_list_make(struct program *program)
{
    struct runtime_list *list = list_of(program);
    if (!list && (list = calloc(1, sizeof(*list)))) {
        list->attachment.destroy = destroy_list;
        atomic_store(&program->runtimes, &list->attachment);
    }
    return list;
}
