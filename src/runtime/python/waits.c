#include "runtime/python/waits.h"

#include <string.h>

#include "base/text.h"
#include "model/wait_names.h"

static bool is_c_library(const struct code_source *source)
{
    static const char *const prefixes[] = {"libc.", "libc-", "libpthread", "ld-musl"};
    for (size_t i = 0; source && i < ARRAY_LENGTH(prefixes); i++) {
        if (text_starts_with(text_base_name(source->path), prefixes[i]))
            return true;
    }
    return false;
}

/* An extension's waits are its own, and are sorted like any native code's. */
static bool interpreter_waits(const struct python_interpreter *interpreter, const struct runtime_sample *sample)
{
    size_t index = 0;
    while (index < sample->depth && is_c_library(sample->frames[index].source))
        index++;
    for (; index < sample->depth && sample->frames[index].source == interpreter->source; index++) {
        if (code_fragments_hold(&interpreter->idle_waits, sample->frames[index].address))
            return false;
        if (code_fragments_hold(&interpreter->loop, sample->frames[index].address))
            return true;
    }
    return false;
}

/* Events, conditions, queues, semaphores, barriers and joins all end in one of these, which sleep on a lock. */
static bool is_idle(const struct python_place *caller)
{
    static const char *const methods[] = {"wait", "join", "_wait_for_tstate_lock", "_shutdown"};
    const char *module = text_base_name(caller->file);
    const char *dot = strrchr(caller->function, '.');
    if (strcmp(module, "threading.py") != 0 && strcmp(module, "<frozen threading>") != 0)
        return false;
    for (size_t i = 0; i < ARRAY_LENGTH(methods); i++) {
        if (strcmp(dot ? dot + 1 : caller->function, methods[i]) == 0)
            return true;
    }
    return false;
}

const char *python_wait_frame(const struct python_interpreter *interpreter, uint64_t bias,
                              const struct runtime_sample *sample, const struct python_place *caller)
{
    if (!sample->futex)
        return NULL;
    /* The GIL's mutex and conditions are the only ones in _PyRuntime. */
    if (sample->futex - bias - interpreter->runtime.address < interpreter->runtime.size)
        return WAIT_FRAME_PYTHON_GIL;
    return caller && !is_idle(caller) && interpreter_waits(interpreter, sample) ? WAIT_FRAME_PYTHON_LOCK : NULL;
}
