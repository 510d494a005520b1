#include "runtime/python/waits.h"

#include <string.h>

#include "base/text.h"
#include "elf/parser.h"
#include "model/wait_names.h"

static bool file_starts_with(const struct code_source *source, const char *prefix)
{
    return source && text_starts_with(text_base_name(source->path), prefix);
}

/* The index of the first frame beyond the C library, or the depth. */
static size_t skip_c_library(const struct runtime_sample *sample)
{
    size_t index = 0;
    while (index < sample->depth && sample->frames[index].source &&
           wait_is_c_library(sample->frames[index].source->path))
        index++;
    return index;
}

enum waiter {
    WAITER_OTHER, /* an extension's waits are its own, and are sorted like any native code's */
    WAITER_INTERPRETER,
    WAITER_QUEUE,
    WAITER_MULTIPROCESSING
};

static enum waiter find_waiter(const struct python_interpreter *interpreter, const struct runtime_sample *sample)
{
    size_t index = skip_c_library(sample);
    if (index < sample->depth && file_starts_with(sample->frames[index].source, "_multiprocessing."))
        return WAITER_MULTIPROCESSING;
    for (; index < sample->depth && sample->frames[index].source == interpreter->source; index++) {
        uint64_t address = sample->frames[index].address;
        if (code_fragments_hold(&interpreter->idle_waits, address))
            return WAITER_QUEUE;
        if (code_fragments_hold(&interpreter->semaphore_waits, address))
            return WAITER_MULTIPROCESSING;
        if (code_fragments_hold(&interpreter->loop, address))
            return WAITER_INTERPRETER;
    }
    return WAITER_OTHER;
}

/* Attaching may also wait for an object's lock, and a thread that wakes from any wait attaches: so only the innermost
 * parking's own caller tells. */
static bool is_stopped_with_world(const struct python_interpreter *interpreter, const struct runtime_sample *sample)
{
    const struct frame *frames = sample->frames;
    for (size_t i = skip_c_library(sample); i + 1 < sample->depth && frames[i + 1].source == interpreter->source; i++) {
        if (frames[i].source == interpreter->source &&
            code_fragments_hold(&interpreter->parking.park, frames[i].address))
            return code_fragments_hold(&interpreter->parking.attach, frames[i + 1].address);
    }
    return false;
}

static bool is_musl(const struct code_source *source)
{
    return file_starts_with(source, "ld-musl") || strcmp(text_base_name(source->path), "libc.so") == 0;
}

static void find_timed_wait(struct python_waits *waits, const struct runtime_sample *sample, size_t index)
{
    struct mapping mapping;
    if (!program_find_code(sample->program, sample->addresses[index], sample->time_ns, &mapping))
        return;
    const struct elf_file *file = mapping.module->file;
    unsigned unanswered = parser_unanswered(file);
    struct elf_range range = waits->interpreter->timed_wait;
    if (mapping.module->source == waits->interpreter->source ||
        (file && elf_file_find_export(file, PYTHON_TIMED_WAIT, &range)))
        waits->timed_wait = (struct elf_range){.address = range.address + mapping.bias, .size = range.size};
    waits->knows_timed_wait = parser_unanswered(file) == unanswered;
    module_release(mapping.module);
}

/* musl's conditions sleep on the waiter's own stack, so the address tells nothing. But the interpreter's other waits
 * are on semaphores. */
static bool is_in_musl_condition(struct python_waits *waits, const struct runtime_sample *sample, enum waiter waiter)
{
    const struct code_source *interpreter = waits->interpreter->source;
    size_t first = skip_c_library(sample);
    if (first == sample->depth || sample->frames[first].source != interpreter ||
        (first && !is_musl(sample->frames[first - 1].source)))
        return false;
    /* A program that has the interpreter linked in may have conditions of its own. */
    if (waiter == WAITER_OTHER && !file_starts_with(interpreter, "python") &&
        !file_starts_with(interpreter, "libpython"))
        return false;
    /* In a static program, the leaf itself is in the interpreter's file. */
    if (!waits->knows_timed_wait)
        find_timed_wait(waits, sample, first ? first - 1 : 0);
    for (size_t i = 0; i < (first ? first : sample->depth); i++) {
        if (sample->addresses[i] - waits->timed_wait.address < waits->timed_wait.size)
            return true;
    }
    return false;
}

/* By the file's name alone, which the forks of multiprocessing keep. */
static bool is_method(const struct cached_name *place, const char *module, const char *method)
{
    const char *dot = place ? strrchr(place->function, '.') : NULL;
    return place && strcmp(text_base_name(place->file), module) == 0 &&
           strcmp(dot ? dot + 1 : place->function, method) == 0;
}

/* Events, conditions, queues, semaphores, barriers and joins all end in one of these, which sleep on a lock. */
static bool is_idle_in_threading(const struct cached_name *caller)
{
    static const char *const methods[] = {"wait", "join", "_wait_for_tstate_lock", "_shutdown"};
    for (size_t i = 0; i < ARRAY_LENGTH(methods); i++) {
        if (is_method(caller, "threading.py", methods[i]) || is_method(caller, "<frozen threading>", methods[i]))
            return true;
    }
    return false;
}

/* One reader of a queue waits for work with its lock held, and the others queue for their turn to do so. */
static bool is_idle_in_multiprocessing(const struct cached_name *caller)
{
    return is_method(caller, "queues.py", "get") || is_method(caller, "synchronize.py", "wait");
}

/* Where CPUs are short each yield takes a time slice, and the waiter may never get to park. */
static bool yields_for_lock(const struct python_interpreter *interpreter, const struct runtime_sample *sample,
                            python_caller_finder *find_caller, void *context)
{
    size_t first = sample->waiting && interpreter->parking.lock.count ? skip_c_library(sample) : sample->depth;
    if (first == sample->depth || sample->frames[first].source != interpreter->source ||
        !code_fragments_hold(&interpreter->parking.lock, sample->frames[first].address) ||
        find_waiter(interpreter, sample) != WAITER_INTERPRETER)
        return false;
    const struct cached_name *caller = find_caller(context, 0);
    return caller && !is_idle_in_threading(caller);
}

static struct python_wait_mark mark_if(bool condition, const char *name)
{
    return (struct python_wait_mark){.name = condition ? name : NULL};
}

struct python_wait_mark python_wait_mark(struct python_waits *waits, const struct runtime_sample *sample,
                                         python_caller_finder *find_caller, void *context)
{
    const struct python_interpreter *interpreter = waits->interpreter;
    if (!sample->futex)
        return mark_if(yields_for_lock(interpreter, sample, find_caller, context), WAIT_FRAME_PYTHON_LOCK);
    if (interpreter->parking.park.count && is_stopped_with_world(interpreter, sample))
        return (struct python_wait_mark){.name = WAIT_FRAME_PYTHON_STOP};
    enum waiter waiter = find_waiter(interpreter, sample);
    /* The GIL's mutex and conditions are the only ones in _PyRuntime. */
    bool is_gil = sample->futex - waits->bias - interpreter->runtime.address < interpreter->runtime.size ||
                  is_in_musl_condition(waits, sample, waiter);
    if (is_gil || waiter == WAITER_OTHER || waiter == WAITER_QUEUE)
        return mark_if(is_gil, WAIT_FRAME_PYTHON_GIL);
    const struct cached_name *caller = find_caller(context, 0);
    /* What a thread takes in a with statement, it gives back itself: a semaphore is then a lock with several places. */
    if (is_method(caller, "synchronize.py", "__enter__"))
        return mark_if(!is_idle_in_multiprocessing(find_caller(context, 1)), WAIT_FRAME_PYTHON_LOCK);
    if (waiter == WAITER_INTERPRETER)
        return mark_if(caller && !is_idle_in_threading(caller), WAIT_FRAME_PYTHON_LOCK);
    /* The semaphore of a queue with one place would pass for a lock. */
    if (is_idle_in_multiprocessing(caller) || is_method(caller, "queues.py", "put") ||
        is_method(caller, "synchronize.py", "notify"))
        return (struct python_wait_mark){0};
    if (!waits->semaphores)
        waits->semaphores = python_semaphores_new();
    if (!caller || !waits->semaphores)
        return (struct python_wait_mark){.name = WAIT_FRAME_PYTHON_LOCK_OR_SEMAPHORE};
    return (struct python_wait_mark){
        .frame = python_semaphores_frame(waits->semaphores, sample->walk, sample->futex, sample->time_ns)};
}

void python_waits_clear(struct python_waits *waits)
{
    python_semaphores_release(waits->semaphores);
}
