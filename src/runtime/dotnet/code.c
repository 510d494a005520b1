/*
 * From an address to a method
 *
 *   range map       five levels of 256 pointers, by the address's bits 56 to 17, to a list of fragments -> a section
 *   JIT code        the section's heap has a nibble for each 32 bytes, which says where in them a function starts. The
 *                   word before that start points to a header with the MethodDesc, or is a stub's small number
 *   precompiled     the section's module has a sorted table of functions, and a hash map from the entry of each
 *   (ReadyToRun)    method that has run to its MethodDesc. A method's handlers are functions that follow it
 */
#include "runtime/dotnet/code.h"

#define MAX_FRAGMENTS 64
#define MAX_METHOD_BYTES MIB
#define MAX_HANDLERS 64
#define MAX_PROBES 64

enum {
    SECTION_COLLECTIBLE = 1,
    SECTION_HEAP = 2,
    SECTION_STUBS = 4,
    LAST_STUB_KIND = 0xf,
};

static uint64_t find_section(struct dotnet_reader *reader, uint64_t range_map, uint64_t address)
{
    const struct dotnet_layout *layout = reader->layout;
    const uint64_t collectible_bit = 1;
    uint64_t at = range_map;
    for (int shift = 49; at && shift >= 17; shift -= 8)
        at = dotnet_read_pointer(reader, at + 8 * (address >> shift & 0xff)) & ~collectible_bit;
    for (int i = 0; at && i < MAX_FRAGMENTS; i++, at = dotnet_read_pointer(reader, at) & ~collectible_bit) {
        if (address >= dotnet_read_pointer(reader, at + layout->fragment_begin) &&
            address < dotnet_read_pointer(reader, at + layout->fragment_end))
            return dotnet_read_pointer(reader, at + layout->fragment_section);
    }
    return 0;
}

/* Both are offsets in the heap; UINT64_MAX if there is none. A word has eight nibbles, the first in its highest bits,
 * and each is 0 or 1 + the start's offset / 4. From .NET 10 a word that lies wholly inside a function holds that
 * function's start instead, and has 9 or more as its last nibble. */
static uint64_t find_start(struct dotnet_reader *reader, uint64_t map, uint64_t offset)
{
    for (uint64_t index = offset / 256 + 1; index-- && offset - index * 256 < MAX_METHOD_BYTES && !reader->failed;) {
        uint64_t word = dotnet_read(reader, map + 4 * index, 4);
        if (word % 16 > 8)
            return word - word % 16 + 4 * (word % 16 - 9);
        for (uint64_t nibble = 8; nibble--; word /= 16) {
            uint64_t start = index * 256 + nibble * 32 + 4 * (word % 16 - 1);
            if (word % 16 && start <= offset)
                return start;
        }
    }
    return UINT64_MAX;
}

static void find_in_heap(struct dotnet_reader *reader, uint64_t heap, uint64_t address, struct dotnet_code *code)
{
    const struct dotnet_layout *layout = reader->layout;
    uint64_t base = dotnet_read_pointer(reader, heap + layout->heap_base);
    uint64_t start = find_start(reader, dotnet_read_pointer(reader, heap + layout->heap_map), address - base);
    uint64_t header = start == UINT64_MAX ? 0 : dotnet_read_pointer(reader, base + start - 8);
    if (header <= LAST_STUB_KIND)
        return;
    code->start = base + start;
    code->method = dotnet_read_pointer(reader, header + layout->header_method);
}

/* Double hashing, in buckets of four keys and four values. The first bucket holds only their number. */
static uint64_t look_up_entry(struct dotnet_reader *reader, uint64_t buckets, uint64_t entry)
{
    uint64_t bucket[8];
    uint32_t count = (uint32_t)dotnet_read_pointer(reader, buckets), seed = (uint32_t)(entry >> 2);
    for (int probe = 0; count > 1 && probe < MAX_PROBES; probe++, reader->reads++) {
        if (!process_access_read(reader->access, buckets + (1 + (uint64_t)(seed % count)) * sizeof(bucket), bucket,
                                 sizeof(bucket)))
            break;
        for (size_t i = 0; i < 4; i++) {
            if (bucket[i] == entry)
                return bucket[4 + i] << 1;
        }
        bool has_collided = bucket[4] >> 63;
        if (!has_collided)
            return 0;
        seed += (uint32_t)(1 + ((entry >> 5) + 1) % (count - 1));
    }
    reader->failed = true;
    return 0;
}

static void find_in_image(struct dotnet_reader *reader, uint64_t section, uint64_t address, struct dotnet_code *code)
{
    const uint64_t function_bytes = 12; /* its start, its end and its unwind data */
    const struct dotnet_layout *layout = reader->layout;
    uint64_t base = dotnet_read_pointer(reader, section);
    uint64_t module = dotnet_read_pointer(reader, section + layout->section_module);
    uint64_t info = dotnet_read_pointer(reader, module + layout->module_compiled);
    uint64_t functions = dotnet_read_pointer(reader, info + layout->compiled_functions);
    uint64_t low = 0, high = dotnet_read(reader, info + layout->compiled_count, 4);
    while (low < high) {
        uint64_t middle = (low + high) / 2;
        if (base + dotnet_read(reader, functions + middle * function_bytes, 4) <= address)
            low = middle + 1;
        else
            high = middle;
    }
    if (!low || base + dotnet_read(reader, functions + (low - 1) * function_bytes + 4, 4) <= address)
        return;
    uint64_t composite = dotnet_read_pointer(reader, info + layout->compiled_composite);
    uint64_t buckets = dotnet_read_pointer(reader, composite + layout->compiled_methods + layout->map_buckets);
    for (int i = 0; low-- && !code->method && i < MAX_HANDLERS && !reader->failed; i++) {
        code->start = base + dotnet_read(reader, functions + low * function_bytes, 4);
        code->method = look_up_entry(reader, buckets, code->start);
    }
    /* A map that has grown meanwhile is freed, and a miss in it proves nothing. */
    reader->failed |= !code->method || dotnet_read_pointer(reader, composite + layout->compiled_methods +
                                                                       layout->map_buckets) != buckets;
}

bool dotnet_find_code(struct dotnet_reader *reader, uint64_t range_map, uint64_t address, struct dotnet_code *code)
{
    uint64_t section = find_section(reader, range_map, address);
    uint64_t flags = section ? dotnet_read(reader, section + reader->layout->section_flags, 4) : SECTION_STUBS;
    *code = (struct dotnet_code){.is_collectible = !section || flags & SECTION_COLLECTIBLE};
    /* Some stubs have no section. Nor has the code of an unloaded assembly, but that cannot be read. */
    if (!section)
        dotnet_read(reader, address, 1);
    else if (flags & SECTION_HEAP)
        find_in_heap(reader, dotnet_read_pointer(reader, section + reader->layout->section_heap), address, code);
    else if (!(flags & SECTION_STUBS))
        find_in_image(reader, section, address, code);
    return !reader->failed;
}

/* MethodDescs lie in chunks, which hold what they have in common. */
struct dotnet_method dotnet_read_method(struct dotnet_reader *reader, uint64_t method)
{
    enum {
        KIND_MASK = 7,
        KIND_DYNAMIC = 7,
        TOKEN_BITS = 12,
        TOKEN_MASK = (1 << TOKEN_BITS) - 1
    };
    const struct dotnet_layout *layout = reader->layout;
    if ((dotnet_read(reader, method + layout->method_flags, 2) & KIND_MASK) == KIND_DYNAMIC)
        return (struct dotnet_method){0};
    uint64_t chunk = method - 8 * dotnet_read(reader, method + layout->method_index, 1) - layout->chunk_bytes;
    uint64_t low = dotnet_read(reader, method + layout->method_token, 2) & TOKEN_MASK;
    uint64_t high = dotnet_read(reader, chunk + layout->chunk_token, 2) & TOKEN_MASK;
    uint64_t module = dotnet_read_pointer(reader, dotnet_read_pointer(reader, chunk) + layout->table_module);
    return (struct dotnet_method){module, (uint32_t)(high << TOKEN_BITS | low)};
}
