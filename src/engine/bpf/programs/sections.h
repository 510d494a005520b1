/* Writes the sections of a scratch's sample; see struct record_section. During a walk, the last is an open one of
 * addresses. */
#pragma once

#include "engine/bpf/programs/common_maps.h"

enum {
    LOOP_ON,
    LOOP_DONE
};

static __always_inline uint64_t used_words(const struct sample_record *sample)
{
    uint64_t words = (uint64_t)sample->kernel_depth + sample->section_words;
    keep_check(words);
    return words;
}

static __always_inline void open_addresses(struct scratch *scratch)
{
    scratch->progress.address_section = used_words(&scratch->sample);
    scratch->sample.section_words++;
}

static __always_inline void close_addresses(struct scratch *scratch)
{
    struct sample_record *sample = &scratch->sample;
    uint64_t head = scratch->progress.address_section;
    keep_check(head);
    if (head < ARRAY_LENGTH(sample->words))
        *(struct record_section *)&sample->words[head] =
            (struct record_section){SECTION_ADDRESSES, false, used_words(sample) - head - 1};
}

/* Adds the frame that a step has just left with this enum unwind_status. Returns whether the walk goes on. */
static __always_inline bool add_frame(struct scratch *scratch, uint64_t address, uint32_t status)
{
    struct sample_record *sample = &scratch->sample;
    uint64_t index = used_words(sample);
    if (index >= ARRAY_LENGTH(sample->words))
        return false;
    sample->words[index] = address;
    sample->section_words++;
    bool is_full = ++scratch->progress.depth >= UNWIND_MAX_FRAMES;
    sample->status = is_full && status == UNWIND_CONTINUE ? UNWIND_TRUNCATED : status;
    return sample->status == UNWIND_CONTINUE;
}

static __always_inline uint32_t room_for_runtime(const struct scratch *scratch)
{
    return MIN(RECORD_RUNTIME_WORDS - scratch->progress.runtime_words, RUNTIME_MAX_WORDS);
}

/* With the words that the runtime has pushed. */
static __always_inline void add_runtime_section(struct scratch *scratch, uint32_t runtime_id)
{
    struct sample_record *sample = &scratch->sample;
    uint64_t head = used_words(sample);
    uint64_t count = MIN(scratch->runtime.word_count, room_for_runtime(scratch));
    keep_check(count);
    if (head >= ARRAY_LENGTH(sample->words) || count > RUNTIME_MAX_WORDS)
        return;
    close_addresses(scratch);
    *(struct record_section *)&sample->words[head] =
        (struct record_section){runtime_id, count < scratch->runtime.word_count, count};
    bpf_probe_read_kernel(&sample->words[head] + 1, count * sizeof(*sample->words), scratch->runtime.words);
    sample->section_words += 1 + count;
    scratch->progress.runtime_words += count;
    open_addresses(scratch);
}
