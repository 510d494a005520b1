#include "runtime/v8/waits.h"

#include <string.h>
#include <strings.h>

#include "model/wait_names.h"

/* A lock's own function is this near to the wait. */
#define WAIT_CALLERS 2

bool v8_is_atomics_wait(struct v8_reader *reader, const struct v8_frame *frame)
{
    char name[16];
    return !frame->cookie &&
           v8_read_string(reader, v8_field(reader, frame->address, reader->layout->shared_name), name, sizeof(name)) &&
           strcmp(name, "wait") == 0;
}

/* The word of a lock that is taken is 1, 2 with waiters, or -1 for a writer. So is a counter's for a while. */
struct v8_wait_guess v8_wait_guess_by_value(const struct v8_frame *frame)
{
    int16_t expected = (int16_t)(frame->detail ? frame->detail - 1 : 0);
    bool has_lock_value = expected == 1 || expected == 2 || expected == -1;
    return (struct v8_wait_guess){has_lock_value ? V8_WAIT_MAYBE_LOCK : V8_WAIT_PLAIN, has_lock_value, WAIT_CALLERS};
}

static bool is_lower(char character)
{
    return character >= 'a' && character <= 'z';
}

static bool is_upper(char character)
{
    return character >= 'A' && character <= 'Z';
}

/* As in lock, withLock and take_lock, but not in unlock, block or lockstep. */
static bool has_word(const char *name, const char *word)
{
    size_t length = strlen(word);
    for (const char *at = name; *at; at++) {
        bool begins = at == name || is_upper(*at) || !(is_lower(at[-1]) || is_upper(at[-1]));
        if (begins && strncasecmp(at, word, length) == 0 && !is_lower(at[length]))
            return true;
    }
    return false;
}

static enum v8_wait wait_by_name(const char *function)
{
    static const struct {
        const char *word;
        enum v8_wait wait;
    } words[] = {
        {"lock", V8_WAIT_LOCK},   {"mutex", V8_WAIT_LOCK},   {"acquire", V8_WAIT_LOCK}, {"rwlock", V8_WAIT_LOCK},
        {"sleep", V8_WAIT_SLEEP}, {"msleep", V8_WAIT_SLEEP}, {"delay", V8_WAIT_SLEEP},
    };
    if (strcmp(function, WAIT_LOOP_OF_JAVASCRIPT_POOLS) == 0)
        return V8_WAIT_FOR_WORK;
    /* The name of an anonymous function has its file's in it. */
    for (size_t i = 0; function[0] != '(' && i < ARRAY_LENGTH(words); i++) {
        if (has_word(function, words[i].word))
            return words[i].wait;
    }
    return V8_WAIT_PLAIN;
}

/* Whoever takes a lock swaps its word first, whatever the names are. A name that is not the nearest proves less: a
 * withLock also calls the code that holds the lock, and that may sleep. */
void v8_wait_guess_by_caller(struct v8_wait_guess *guess, const char *function, bool swaps)
{
    bool is_nearest = guess->callers_left-- == WAIT_CALLERS;
    enum v8_wait wait = wait_by_name(function);
    if (wait == V8_WAIT_PLAIN && swaps && guess->has_lock_value)
        wait = V8_WAIT_LOCK;
    if (wait == V8_WAIT_LOCK && !is_nearest && !guess->has_lock_value)
        wait = V8_WAIT_MAYBE_LOCK;
    if (wait != V8_WAIT_PLAIN)
        *guess = (struct v8_wait_guess){.wait = wait};
}

const char *v8_wait_name(enum v8_wait wait)
{
    static const char *const names[] = {
        [V8_WAIT_PLAIN] = WAIT_FRAME_JAVASCRIPT_WAIT,
        [V8_WAIT_FOR_WORK] = WAIT_FRAME_JAVASCRIPT_WAIT,
        [V8_WAIT_MAYBE_LOCK] = WAIT_FRAME_JAVASCRIPT_LOCK_OR_CONDITION,
        [V8_WAIT_SLEEP] = WAIT_FRAME_JAVASCRIPT_SLEEP,
        [V8_WAIT_LOCK] = WAIT_FRAME_JAVASCRIPT_LOCK,
    };
    return names[wait];
}
