#include "engine/perf/sample_record.h"

#include "base/arch/perf_registers.h"

struct perf_event_attr perf_sample_attributes(uint32_t stack_bytes, bool with_period, bool with_kernel)
{
    return (struct perf_event_attr){
        .sample_type = PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_ADDR | PERF_SAMPLE_ID |
                       (with_period ? PERF_SAMPLE_PERIOD : 0) | PERF_SAMPLE_CALLCHAIN | PERF_SAMPLE_REGS_USER |
                       PERF_SAMPLE_STACK_USER,
        .sample_id_all = 1,
        .sample_regs_user = ARCH_PERF_REGISTER_MASK,
        .sample_stack_user = stack_bytes,
        .exclude_kernel = !with_kernel,
        .exclude_callchain_kernel = !with_kernel || !with_period,
        .exclude_callchain_user = 1,
    };
}

struct words {
    const uint64_t *next;
    size_t left;
};

/* NULL if there are not that many. */
static const uint64_t *take(struct words *words, uint64_t count)
{
    if (count > words->left)
        return NULL;
    words->left -= count;
    words->next += count;
    return words->next - count;
}

static bool parse_kernel_frames(struct words *words, struct perf_sample *sample)
{
    const uint64_t *depth = take(words, 1);
    const uint64_t *frames = depth ? take(words, *depth) : NULL;
    if (frames && *depth && frames[0] == (uint64_t)PERF_CONTEXT_KERNEL) {
        sample->kernel_frames = frames + 1;
        sample->kernel_depth = *depth - 1;
    }
    return frames;
}

static bool parse_user_part(struct words *words, struct perf_sample *sample)
{
    const uint64_t *abi = take(words, 1);
    if (!abi || *abi == PERF_SAMPLE_REGS_ABI_NONE)
        return abi;
    const uint64_t *registers = take(words, ARCH_PERF_REGISTER_COUNT);
    const uint64_t *room = registers ? take(words, 1) : NULL;
    const uint64_t *stack = room ? take(words, *room / sizeof(uint64_t)) : NULL;
    const uint64_t *copied = stack && *room ? take(words, 1) : room;
    if (!stack || !copied || *copied > *room)
        return false;
    sample->has_user_part = true;
    sample->is_native = *abi == PERF_SAMPLE_REGS_ABI_64;
    sample->cursor =
        (struct unwind_cursor){.pc = registers[ARCH_PERF_PC], .known = UNWIND_ALL_REGISTERS, .interrupted = true};
    for (unsigned number = 0; number < ARCH_REGISTER_COUNT; number++)
        sample->cursor.registers[number] = registers[arch_perf_register(number)];
    sample->first_argument = registers[ARCH_PERF_FIRST_ARGUMENT];
    sample->stack = stack_copy_of(sample->cursor.registers[ARCH_STACK_REGISTER], stack, *copied);
    sample->stack_is_cut = *copied == *room;
    return true;
}

bool perf_sample_parse(const struct perf_event_header *record, bool with_period, struct perf_sample *sample)
{
    enum {
        IDS,
        TIME,
        ADDRESS,
        EVENT_ID,
        PERIOD
    };
    struct words words = {(const uint64_t *)(record + 1), (record->size - sizeof(*record)) / sizeof(uint64_t)};
    const uint64_t *head = take(&words, PERIOD + with_period);
    if (!head)
        return false;
    *sample = (struct perf_sample){.pid = (uint32_t)head[IDS],
                                   .tid = (uint32_t)(head[IDS] >> 32),
                                   .address = head[ADDRESS],
                                   .event_id = head[EVENT_ID],
                                   .period = with_period ? head[PERIOD] : 0};
    return parse_kernel_frames(&words, sample) && parse_user_part(&words, sample);
}
