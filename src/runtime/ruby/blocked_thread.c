#include "runtime/ruby/blocked_thread.h"

#define PAGE_WORDS 512

/* Most of these pointers are to something else, which is not worth bringing back from swap. */
static bool try_context(struct runtime_walk *walk, uint64_t context)
{
    return ruby_is_pointer(context) &&
           process_access_read_if_resident(walk->access, &(struct memory_range){context, RUBY_CONTEXT_BYTES}, 1,
                                           walk->buffer) &&
           ruby_take_context(walk);
}

static void find_context(struct runtime_walk *walk)
{
    uint64_t first = walk->stack_pointer / 8;
    for (size_t done = 0, count; done < RUBY_SEARCH_WORDS; done += count) {
        uint64_t words[PAGE_WORDS];
        count = PAGE_WORDS - (first + done) % PAGE_WORDS;
        if (!runtime_read(walk, 8 * (first + done), words, (uint32_t)(8 * count)))
            return;
        for (size_t i = 0; i < count; i++) {
            if (try_context(walk, words[i]))
                return;
        }
    }
}

void ruby_read_blocked_thread(struct runtime_walk *walk)
{
    find_context(walk);
    ruby_start_words(walk);
    for (size_t i = 0; i < RUBY_MAX_FRAMES && ruby_frame_step(walk);)
        i++;
    ruby_finish_words(walk);
}
