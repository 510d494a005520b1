#include "runtime/ruby/waits.h"

#include <string.h>

#include "base/text.h"
#include "model/wait_names.h"
#include "runtime/ruby/frames.h"

/* Only as the innermost frame: further out, they hold the lock. */
static bool takes_mutex(const char *method)
{
    static const char *const methods[] = {"Thread::Mutex#lock", "Thread::Mutex#synchronize", "Monitor#enter",
                                          "Monitor#synchronize"};
    for (size_t i = 0; i < ARRAY_LENGTH(methods); i++) {
        if (strcmp(method, methods[i]) == 0)
            return true;
    }
    return false;
}

/* From 3.3 these sleep without a timeout just as a thread waits for the GVL, and whoever wakes them leaves no trace. */
static bool may_sleep(const char *method)
{
    enum wait_role role = wait_role_of(method, NULL, 0);
    return role == WAIT_ROLE_SLEEP || role == WAIT_ROLE_PARK || text_starts_with(method, "Ractor");
}

/* An extension's waits are its own, also where it makes them with Ruby's wrapper of the C library's function. */
static bool is_interpreters_wait(const struct runtime_sample *sample, const struct code_source *interpreter)
{
    size_t first = 0;
    while (first < sample->depth && sample->frames[first].source &&
           wait_is_c_library(sample->frames[first].source->path))
        first++;
    return first + 1 < sample->depth && sample->frames[first].source == interpreter &&
           sample->frames[first + 1].source == interpreter;
}

const char *ruby_wait_mark(const struct runtime_sample *sample, const struct code_source *interpreter,
                           const char *method)
{
    uint64_t thread = sample->walk->words[0];
    if (!sample->waiting || !is_interpreters_wait(sample, interpreter))
        return NULL;
    if (takes_mutex(method) || thread & RUBY_THREAD_LOCKING)
        return WAIT_FRAME_RUBY_MUTEX;
    if (!sample->futex || thread & RUBY_THREAD_ASLEEP)
        return NULL;
    return thread & RUBY_THREAD_WOKEN || !may_sleep(method) ? WAIT_FRAME_RUBY_GVL : NULL;
}
