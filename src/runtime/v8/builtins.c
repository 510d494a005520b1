#include "runtime/v8/builtins.h"

#include "process/program.h"
#include "runtime/v8/code.h"

/* The builtins take 1.4 to 2.2 MiB. A page of generated code has 256 KiB, and all of them together 128 MiB or more. */
#define LEAST_COPY_BYTES MIB
#define MOST_COPY_BYTES (8 * MIB)
#define COMPARED_BYTES 256

uint64_t v8_builtins_find(const struct elf_file *file)
{
    struct elf_range symbol;
    return elf_file_find_symbol(file, "v8_Default_embedded_blob_code_", &symbol) ? symbol.address : 0;
}

static const struct v8_copy *find_copy(const struct v8_builtins *builtins, uint64_t address)
{
    for (size_t i = 0; i < ARRAY_LENGTH(builtins->copies); i++) {
        if (address - builtins->copies[i].range.start < builtins->copies[i].range.bytes)
            return &builtins->copies[i];
    }
    return NULL;
}

static bool add_copy(struct v8_builtins *builtins, struct v8_reader *reader, const struct mapping *mapping)
{
    struct runtime_code range = {mapping->start, mapping->limit - mapping->start};
    if (range.bytes < LEAST_COPY_BYTES || range.bytes > MOST_COPY_BYTES || v8_code_begins_near(reader, range.start))
        return false;
    uint8_t copy[COMPARED_BYTES], original[COMPARED_BYTES];
    bool is_in_file =
        builtins->linked_address && v8_read(reader, range.start, copy, sizeof(copy)) &&
        elf_file_read_address(builtins->module->file, builtins->linked_address, original, sizeof(original)) == 0 &&
        memcmp(copy, original, sizeof(copy)) == 0;
    builtins->copies[builtins->copy_count++ % ARRAY_LENGTH(builtins->copies)] = (struct v8_copy){range, is_in_file};
    return true;
}

enum v8_place v8_builtins_place(struct v8_builtins *builtins, struct v8_reader *reader,
                                const struct runtime_sample *sample, uint64_t address)
{
    if (find_copy(builtins, address))
        return V8_PLACE_COPY;
    struct mapping mapping;
    if (!program_find_code(sample->program, address, sample->time_ns, &mapping))
        return V8_PLACE_NONE;
    enum v8_place place = mapping.file.inode || mapping.module->file ? V8_PLACE_FILE
                          : add_copy(builtins, reader, &mapping)     ? V8_PLACE_COPY
                                                                     : V8_PLACE_GENERATED;
    module_release(mapping.module);
    return place;
}

struct frame v8_builtins_original(const struct v8_builtins *builtins, uint64_t address)
{
    const struct v8_copy *copy = find_copy(builtins, address);
    return copy && copy->is_in_file
               ? (struct frame){builtins->module->source, builtins->linked_address + (address - copy->range.start)}
               : (struct frame){0};
}
