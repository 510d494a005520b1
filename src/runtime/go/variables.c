#include "runtime/go/variables.h"

#include "base/arch/data_references.h"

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

static void note_start_line(void *has_start_line, size_t index UNUSED, const struct go_frame *frames, size_t count)
{
    *(bool *)has_start_line = count && frames[0].start_line;
}

struct go_variables go_variables_find(const struct elf_file *file, const struct go_table *table)
{
    struct go_variables variables = {0};
    struct references lists = references_of(file, table, "runtime.stkbucket");
    for (; variables.candidate_count < lists.count; variables.candidate_count++)
        variables.candidates[variables.candidate_count] = lists.addresses[variables.candidate_count];

    /* Go 1.20 brought both start lines and scaled mutex records. */
    bool scales_mutex_records = true;
    if (lists.function_start)
        go_table_describe(table, &lists.function_start, 1, note_start_line, &scales_mutex_records);
    if (!scales_mutex_records)
        variables.mutex_rate = references_of(file, table, "sync.event").addresses[0];
    variables.sampling_rate = find_sampling_rate(file, table, !scales_mutex_records);
    return variables;
}
