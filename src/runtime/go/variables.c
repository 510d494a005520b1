#include "runtime/go/variables.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "base/arch/data_references.h"
#include "base/text.h"

#define MAX_FUNCTION_BYTES 4096
#define DEFAULT_SAMPLING_RATE (512 * KIB)

struct references {
    uint64_t function_start;
    uint64_t addresses[GO_MAX_CANDIDATES];
    size_t count;
};

static struct references references_of(const struct elf_file *file, const struct go_table *table, const char *name)
{
    struct references references = {0};
    struct go_function function;
    uint8_t code[MAX_FUNCTION_BYTES];
    uint64_t offset;
    if (!go_table_find_function(table, name, &function) || !elf_file_offset_of(file, function.start, &offset))
        return references;
    size_t size = MIN(function.limit - function.start, sizeof(code));
    references.function_start = function.start;
    if (elf_file_read(file, offset, code, size) == 0)
        references.count = data_references(code, size, function.start, references.addresses, GO_MAX_CANDIDATES);
    return references;
}

static uint64_t find_sampling_rate(const struct elf_file *file, const struct go_table *table, bool is_before_1_20)
{
    /* Without inlining it is in the second. */
    static const char *const users[] = {"runtime.profilealloc", "runtime.nextSample"};
    for (size_t user = 0; user < ARRAY_LENGTH(users); user++) {
        struct references references = references_of(file, table, users[user]);
        for (size_t i = 0; i < references.count; i++) {
            uint64_t offset, initial;
            if (elf_file_offset_of(file, references.addresses[i], &offset) &&
                elf_file_read(file, offset, &initial, sizeof(initial)) == 0 && initial == DEFAULT_SAMPLING_RATE)
                return references.addresses[i];
        }
    }
    /* Before Go 1.20 it gets its value as the program starts. It is the second variable there, after mcache0. */
    return is_before_1_20 ? references_of(file, table, users[0]).addresses[1] : 0;
}

/* forEachG takes a lock, and then loads the slice's pointer and length. */
static uint64_t find_goroutines(const struct elf_file *file, const struct go_table *table)
{
    struct references references = references_of(file, table, "runtime.forEachG");
    const uint64_t *loads = references.addresses + 1;
    return loads[1] + sizeof(uint64_t) == loads[0] ? loads[1] : loads[0];
}

static uint64_t find_wait_reasons(const struct elf_file *file, const struct go_table *table)
{
    /* Without inlining it is in the second. */
    static const char *const users[] = {"runtime.goroutineheader", "runtime.waitReason.String"};
    for (size_t user = 0; user < ARRAY_LENGTH(users); user++) {
        struct references references = references_of(file, table, users[user]);
        for (size_t i = 0; i < references.count; i++) {
            /* The pointers may be left to relocations, so the lengths must tell. */
            uint64_t strings[3][2];
            if (elf_file_read_address(file, references.addresses[i], strings, sizeof(strings)) == 0 && !strings[0][1] &&
                strings[1][1] == strlen("GC assist marking") && strings[2][1] == strlen("IO wait"))
                return references.addresses[i];
        }
    }
    return 0;
}

static void find_scheduler(const struct elf_file *file, const struct go_table *table, struct go_variables *variables)
{
    static const char *const growers[] = {"runtime.morestack", "runtime.morestack_noctxt"};
    struct go_function function;
    for (size_t i = 0; i < ARRAY_LENGTH(growers); i++)
        variables->stack_growers[i] = go_table_find_function(table, growers[i], &function) ? function.start : 0;
    variables->wait_reasons = find_wait_reasons(file, table);
    variables->goroutines = variables->wait_reasons ? find_goroutines(file, table) : 0;
    variables->code = go_table_code(table);
}

/* It begins by loading g. As the program was linked, the offset is in that instruction, or in a `mov` to rcx before it,
 * as a constant or from a slot. */
static struct tls_place find_g(const struct elf_file *file, const struct go_table *table)
{
    static const uint8_t direct[] = {0x64, 0x48, 0x8b, 0x04, 0x25}, constant[] = {0x48, 0xc7, 0xc1},
                         from_slot[] = {0x48, 0x8b, 0x0d};
    struct go_function function;
    uint8_t code[sizeof(direct) + sizeof(int32_t)];
    if (!go_table_find_function(table, "runtime.stackcheck", &function) ||
        elf_file_read_address(file, function.start, code, sizeof(code)) != 0)
        return (struct tls_place){0};
    bool is_direct = memcmp(code, direct, sizeof(direct)) == 0;
    int32_t operand;
    memcpy(&operand, code + (is_direct ? sizeof(direct) : sizeof(constant)), sizeof(operand));
    uint64_t offset = (uint64_t)(int64_t)operand;
    if (is_direct || memcmp(code, constant, sizeof(constant)) == 0)
        return (struct tls_place){TLS_FIXED, .offset = offset};
    if (memcmp(code, from_slot, sizeof(from_slot)) == 0)
        return (struct tls_place){TLS_OFFSET, .slot = function.start + sizeof(from_slot) + sizeof(operand) + offset};
    return (struct tls_place){0};
}

unsigned go_release_of(const char *version)
{
    /* A build from between two releases may have the records of either. */
    if (!text_starts_with(version, "go1.") || !isdigit((unsigned char)version[4]) || strstr(version, "devel"))
        return 0;
    unsigned long release = strtoul(version + 4, NULL, 10);
    return release >= GO_OLDEST_RELEASE && release <= GO_NEWEST_RELEASE ? (unsigned)release : 0;
}

static unsigned find_release(const struct elf_file *file)
{
    enum {
        HAS_INLINE_VERSION = 2
    };
    struct {
        char magic[14];
        uint8_t pointer_bytes;
        uint8_t flags;
        uint8_t unused[16];
        uint8_t version_bytes; /* the first byte of a varint */
        char version[32];
    } info = {0};
    struct elf_range section;
    if (!elf_file_section(file, ".go.buildinfo", &section) ||
        elf_file_read(file, section.offset, &info, MIN(section.size, sizeof(info))) != 0 ||
        memcmp(info.magic, "\xff Go buildinf:", sizeof(info.magic)) != 0 || !(info.flags & HAS_INLINE_VERSION))
        return 0;
    info.version[MIN(info.version_bytes, sizeof(info.version) - 1)] = '\0';
    return go_release_of(info.version);
}

/* cgo makes a function for each one that Go calls in C, and for each that C calls in Go. */
static bool is_own_bridge_to_c(const char *name)
{
    static const char *const standard[] = {"net.", "os/user.", "plugin.", "runtime.", "runtime/"};
    if (!strstr(name, "._Cfunc_") && !strstr(name, "._C2func_"))
        return text_starts_with(name, "_cgoexp_");
    for (size_t i = 0; i < ARRAY_LENGTH(standard); i++)
        if (text_starts_with(name, standard[i]))
            return false;
    return true;
}

struct go_variables go_variables_find(const struct elf_file *file, const struct go_table *table)
{
    struct go_variables variables = {.release = find_release(file)};
    if (!variables.release)
        return variables;
    struct references lists = references_of(file, table, "runtime.stkbucket");
    if (!lists.count || elf_file_read_address(file, lists.function_start, variables.witness_bytes,
                                              sizeof(variables.witness_bytes)) != 0)
        return (struct go_variables){0};
    variables.witness = lists.function_start;
    for (; variables.candidate_count < lists.count; variables.candidate_count++)
        variables.candidates[variables.candidate_count] = lists.addresses[variables.candidate_count];

    variables.sampling_rate = find_sampling_rate(file, table, variables.release < 20);
    variables.block_rate = references_of(file, table, "runtime.blockevent").addresses[0];
    variables.mutex_rate =
        references_of(file, table, variables.release < 27 ? "sync.event" : "runtime.mutexevent").addresses[0];
    find_scheduler(file, table, &variables);
    variables.gc_times = go_gc_times_find(file, table);
    variables.sets_labels =
        go_table_find_function(table, "runtime/pprof.runtime_setProfLabel", &(struct go_function){0});
    if (variables.sets_labels)
        variables.g = find_g(file, table);
    variables.has_own_c = go_table_has_name(table, is_own_bridge_to_c);
    return variables;
}
