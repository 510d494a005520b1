/* Perf maps, jitdumps, and the symbols in them. */
#include <unistd.h>

#include "base/file.h"
#include "fuzz.h"
#include "runtime/jit/map_file.h"

#define CODE_ADDRESS 0x1000
#define MAX_INDEX_BYTES (256 * KIB)

static bool read_symbol(struct map_file *file, uint64_t address)
{
    const struct jit_code *code = code_index_find(&file->index, address, 4 * NS_PER_S);
    char text[MAP_SYMBOL_MAX_BYTES + 1];
    struct code_line line;
    require(!code || address - code->start < code->size);
    struct jit_code function;
    if (code && file->by_runs)
        code = map_file_narrow(file, code, address, &function) ? &function : NULL;
    require(!code || address - code->start < code->size);
    if (!code || !map_file_symbol(file, code, text, &line))
        return false;
    require(line.function);
    fuzz_read_text(line.function);
    fuzz_read_text(line.file);
    return true;
}

/* In two parts, as from a program that is still writing. */
static bool read_map(const uint8_t *bytes, size_t size, struct map_file file)
{
    atomic_size_t index_bytes = 0;
    file.fd = fuzz_file(bytes, size / 2);
    code_index_init(&file.index, &index_bytes, MAX_INDEX_BYTES);
    map_file_read(&file, NS_PER_S);
    require(file_write_all(file.fd, bytes + size / 2, size - size / 2) == 0);
    map_file_read(&file, 2 * NS_PER_S);
    require(!file.gave_up && index_bytes <= 2 * MAX_INDEX_BYTES);
    bool found = read_symbol(&file, CODE_ADDRESS);
    read_symbol(&file, CODE_ADDRESS + 0x48);
    read_symbol(&file, UINT64_MAX);
    code_index_clear(&file.index);
    require(index_bytes == 0);
    close(file.fd);
    return found;
}

static bool run_perf_map(const uint8_t *bytes, size_t size)
{
    return read_map(bytes, size, (struct map_file){0});
}

FUZZ_TARGET(
    perf_map, run_perf_map,
    .texts = TEXTS("1000 40 JS:*parse /app/a.js:12:3\n1040 20 Builtin:Add\n",
                   "0x1000 0x40 py::f:/a.py\r\n1040 8 LazyCompile:~g file:///b.mjs:1\nffffffffffffff00 ff x\n"));

static bool run_erlang_map(const uint8_t *bytes, size_t size)
{
    return read_map(bytes, size, (struct map_file){.by_runs = true});
}

FUZZ_TARGET(erlang_map, run_erlang_map,
            .texts = TEXTS("0xff0 10 $a::codeHeader\n0x1000 40 $a:f/1\n0x1040 8 $b::codeHeader\n0x1048 8 $b:g/0\n"));

static bool run_jitdump(const uint8_t *bytes, size_t size)
{
    return read_map(bytes, size, (struct map_file){.is_jitdump = true});
}

static void seed_jitdump(seed_taker *take)
{
    struct {
        uint32_t header[10];
        struct {
            uint32_t kind, size;
            uint64_t time_ns, ids, address, code_address, code_size, serial;
            char name[24], code[8];
        } loads[2];
    } dump = {{0x4a695444, 1, sizeof(dump.header)},
              {{0, sizeof(*dump.loads), 5, 0, 0, CODE_ADDRESS, 8, 1, "JS:^run /a.js:1:2", ""},
               {0, sizeof(*dump.loads), 6, 0, 0, CODE_ADDRESS + 0x48, 8, 2, "RegExp:a+", ""}}};
    take(&dump, sizeof(dump));
}

FUZZ_TARGET(jitdump, run_jitdump, seed_jitdump);
