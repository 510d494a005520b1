#include "unwind/host_step.h"

#include "unwind/step.h"

SHARED_INLINE bool unwind_read(struct unwind_memory *memory, uint64_t address, uint64_t *word)
{
    return memory->read(memory, address, word);
}

enum unwind_status unwind_host_step(struct unwind_cursor *cursor, const struct unwind_rule *rule,
                                    struct unwind_memory *memory)
{
    return unwind_step(cursor, rule, memory);
}
