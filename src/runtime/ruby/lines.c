#include "runtime/ruby/lines.h"

#define MAX_WORDS (32 * 1024)

/* The first words have their counts written out, seven bits each. */
#define DIRECT_WORDS 54
#define COUNTS_PER_WORD 9
#define BLOCK_WORDS 512

struct line_index {
    uint64_t counts[DIRECT_WORDS / COUNTS_PER_WORD];
    struct {
        uint64_t partial_counts[2];
        uint64_t bits[BLOCK_WORDS / 64];
    } blocks[MAX_WORDS / BLOCK_WORDS];
};

struct line_entry {
    int32_t line;
    uint32_t node;
    uint32_t events;
};

/* Ruby allocates no more of it than the code needs. */
static uint32_t index_bytes(uint32_t words)
{
    if (words <= DIRECT_WORDS)
        return (words + COUNTS_PER_WORD - 1) / COUNTS_PER_WORD * 8;
    return offsetof(struct line_index, blocks[(words - DIRECT_WORDS + BLOCK_WORDS - 1) / BLOCK_WORDS]);
}

/* How many stretches begin at or before the word, given that number for the word before. */
static size_t count_up_to(const struct line_index *index, uint32_t word, size_t before)
{
    if (word < DIRECT_WORDS)
        return index->counts[word / COUNTS_PER_WORD] >> (word % COUNTS_PER_WORD * 7) & 0x7f;
    word -= DIRECT_WORDS;
    return before + (index->blocks[word / BLOCK_WORDS].bits[word % BLOCK_WORDS / 64] >> word % 64 & 1);
}

static bool add_line(ruby_lines *lines, uint32_t word, int32_t line)
{
    struct ruby_line added = {word, (uint32_t)MAX(line, 0)};
    return (lines->count && lines->items[lines->count - 1].line == added.line) || array_push(lines, added);
}

bool ruby_lines_read(ruby_lines *lines, const struct runtime_walk *walk)
{
    uint64_t field = ruby_settings_of(walk)->layout.body_lines;
    uint32_t all_words = (uint32_t)ruby_field(walk, RUBY_BODY_SIZE), words = MIN(all_words, MAX_WORDS);
    uint32_t count = MIN((uint32_t)ruby_field(walk, field + 16), words);
    if (!count)
        return true;
    struct line_index index;
    struct line_entry *entries = malloc(count * sizeof(*entries));
    bool is_read = entries && runtime_read(walk, ruby_field(walk, field), entries, count * sizeof(*entries)) &&
                   (count == 1 || runtime_read(walk, ruby_field(walk, field + 24), &index, index_bytes(words)));
    size_t rank = 1;
    for (uint32_t word = 0; is_read && word < words; word++) {
        rank = count == 1 ? 1 : count_up_to(&index, word, rank);
        is_read = add_line(lines, word, rank - 1 < count ? entries[rank - 1].line : 0);
    }
    free(entries);
    return is_read && add_line(lines, words, 0);
}

uint32_t ruby_line_at(const struct ruby_line *lines, size_t count, uint32_t word)
{
    size_t low = 0;
    for (size_t high = count; low < high;) {
        size_t middle = (low + high) / 2;
        if (lines[middle].first_word <= word)
            low = middle + 1;
        else
            high = middle;
    }
    return low ? lines[low - 1].line : 0;
}
