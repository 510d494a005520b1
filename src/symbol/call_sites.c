#include "symbol/call_sites.h"

#include <stdlib.h>

#include "base/arch/branch.h"
#include "elf/eh_frame.h"

#define MAX_FUNCTION_BYTES (256 * KIB)

static void note_function(void *context, const struct eh_function *function)
{
    *(struct elf_range *)context =
        (struct elf_range){.address = function->start, .size = function->limit - function->start};
}

size_t call_sites_list(struct elf_file *file, uint64_t address, struct call_site *calls, size_t capacity)
{
    struct elf_range function = {0};
    struct eh_frame *frames = eh_frame_open(file);
    if (frames)
        eh_frame_visit(frames, address, address + 1, note_function, &function);
    eh_frame_free(frames);

    uint8_t *code = function.size && function.size <= MAX_FUNCTION_BYTES ? malloc(function.size) : NULL;
    bool read = code && elf_file_offset_of(file, function.address, &function.offset) &&
                elf_file_read(file, function.offset, code, function.size) == 0;
    size_t count = 0;
    for (size_t offset = 0; read && offset < function.size && count < capacity;) {
        struct branch branch = branch_decode(code + offset, function.size - offset);
        uint64_t target = function.address + offset + (uint64_t)branch.distance;
        offset += branch.length;
        if (branch.kind == BRANCH_CALL || (branch.kind == BRANCH_JUMP && target - function.address >= function.size))
            calls[count++] = (struct call_site){function.address + offset - 1, target, branch.kind == BRANCH_JUMP};
    }
    free(code);
    return count;
}
