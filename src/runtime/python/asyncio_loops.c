#include "runtime/python/asyncio_loops.h"

#include "process/proc_files.h"

#define MAX_STEPS 8192
#define MAX_LOOPS 1024
/* From 3.14 a thread's state is followed by its running loop, its running task and the head of its tasks. */
#define MAX_WORDS_BEFORE_LIST 32

/* Patch releases move the head, and only the asyncio module says where to. But it is the first of its shape. */
static uint32_t find_list_offset(struct asyncio_reader *reader, uint64_t thread)
{
    for (uint32_t i = 0, offset = reader->settings->layout.thread_bytes; i < MAX_WORDS_BEFORE_LIST; i++, offset += 8) {
        uint64_t head = thread + offset, first = asyncio_word(reader, head), last = asyncio_word(reader, head + 8);
        if (first == head && last == head)
            return offset;
        /* What comes before it are counts, the bounds of the thread's stack, and objects. */
        if (first && last && asyncio_word(reader, first + 8) == head && asyncio_word(reader, last) == head)
            return offset;
    }
    return 0;
}

static uint64_t read_with_list(struct asyncio_loops *loops, struct asyncio_reader *reader, uint64_t thread)
{
    size_t swapped_count = reader->pages->swapped_count;
    uint32_t offset = loops->list_offset ?: find_list_offset(reader, thread);
    /* Where a wrong guess has led says nothing. */
    reader->pages->swapped_count = offset ? swapped_count : reader->pages->swapped_count;
    if (!offset)
        return 0;
    uint64_t head = thread + offset, last = asyncio_word(reader, head + 8);
    uint64_t loop = asyncio_word(reader, head - reader->layout->loop_before_list);
    if (last && last != head && !array_push(&loops->newest_tasks, last - reader->layout->task_node))
        return 0;
    /* If the list was changing, the search may have gone past it, to one that no loop precedes. */
    if (loop && last != head && asyncio_member(reader, last - reader->layout->task_node, ASYNCIO_FUTURE_LOOP) == loop)
        loops->list_offset = offset;
    return loop;
}

static uint64_t read_from_dict(struct asyncio_loops *loops, struct asyncio_reader *reader, uint64_t thread,
                               uint32_t pid)
{
    uint64_t dict = asyncio_word(reader, thread + reader->layout->thread_dict);
    uint64_t found = asyncio_dict_get(reader, dict, "__asyncio_running_event_loop__");
    if (!found || reader->settings->minor > 11)
        return found;
    /* Later versions forget the loop in a fork. This one keeps it beside the PID that it belongs to. */
    struct proc_status status;
    if (!loops->own_pid && proc_read_status(pid, &status))
        loops->own_pid = status.own_pid;
    bool is_own = (uint32_t)asyncio_member(reader, found, PYTHON_SECOND_MEMBER) == loops->own_pid;
    return is_own ? asyncio_member(reader, found, PYTHON_FIRST_MEMBER) : 0;
}

static uint64_t read_loop(struct asyncio_loops *loops, struct asyncio_reader *reader, uint64_t thread, uint32_t pid)
{
    const struct python_settings *settings = reader->settings;
    uint64_t loop = settings->minor >= ASYNCIO_LISTS_MINOR ? read_with_list(loops, reader, thread)
                    : settings->minor >= ASYNCIO_LOOP_IN_THREAD_MINOR
                        ? asyncio_word(reader, thread + settings->layout.thread_bytes)
                        : read_from_dict(loops, reader, thread, pid);
    return loop && asyncio_kind(reader, loop) != OBJECT_NONE ? loop : 0;
}

bool asyncio_loops_read(struct asyncio_loops *loops, struct asyncio_reader *reader, uint32_t pid)
{
    const struct python_settings *settings = reader->settings;
    const struct python_layout *layout = &settings->layout;
    loops->running.count = loops->newest_tasks.count = 0;
    uint64_t interpreter;
    if (!memory_cache_read(reader->pages, settings->runtime + layout->runtime_interpreters, &interpreter,
                           sizeof(interpreter)))
        return false;
    for (size_t steps = 0; interpreter && steps < MAX_STEPS; steps++) {
        uint64_t thread = asyncio_word(reader, interpreter + layout->interpreter_threads);
        for (; thread && steps < MAX_STEPS; steps++, thread = asyncio_word(reader, thread + layout->thread_next)) {
            uint64_t loop = read_loop(loops, reader, thread, pid);
            if (loop && (loops->running.count == MAX_LOOPS ||
                         !array_push(&loops->running, (struct asyncio_loop){loop, interpreter})))
                return false;
        }
        interpreter = asyncio_word(reader, interpreter + layout->interpreter_next);
    }
    return true;
}

const struct asyncio_loop *asyncio_loops_find(const struct asyncio_loops *loops, uint64_t address)
{
    for (size_t i = 0; i < loops->running.count; i++) {
        if (loops->running.items[i].address == address)
            return &loops->running.items[i];
    }
    return NULL;
}

void asyncio_loops_clear(struct asyncio_loops *loops)
{
    array_clear(&loops->running);
    array_clear(&loops->newest_tasks);
}
