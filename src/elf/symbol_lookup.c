/*
 * Asks the parser for a symbol by name
 *
 * Every new file is asked for the same few exports, one by one, and has next to none of them. So the names that have
 * been asked for are remembered, a question takes along all that are still open, and the file keeps a bit for each
 * that it lacks.
 */
#include "elf/file/state.h"
#include "elf/parser.h"
#include "elf/symbol_table.h"

#define MAX_USUAL_NAMES 64
#define USUAL_NAME_BYTES 64

/* Only ever added to. */
static char usual_names[MAX_USUAL_NAMES][USUAL_NAME_BYTES];
static atomic_size_t usual_count;
static atomic_flag is_adding = ATOMIC_FLAG_INIT;

struct answers {
    const struct elf_file *file;
    size_t count;
    bool found[MAX_USUAL_NAMES + 1];
    struct elf_range first;
};

static int serve_with(struct parser_job *job, symbol_finder *find)
{
    while (cursor_left(&job->input)) {
        struct elf_range symbol;
        bool found = find(job->files[0], cursor_string(&job->input), &symbol);
        parser_put_value(job->reply, uint8_t, found);
        parser_put(job->reply, &symbol, found ? sizeof(symbol) : 0);
    }
    return 0;
}

static int serve_exports(struct parser_job *job)
{
    return serve_with(job, symbol_table_search_exports);
}

static int serve_symbols(struct parser_job *job)
{
    return serve_with(job, symbol_table_search_full);
}

static bool accept_answers(struct cursor *reply, void *result)
{
    struct answers *answers = result;
    for (size_t i = 0; i < answers->count; i++) {
        uint8_t found = cursor_u8(reply);
        struct elf_range symbol = {0};
        parser_take(reply, &symbol, found ? sizeof(symbol) : 0);
        if (found > 1 || symbol.offset >= elf_file_size(answers->file))
            return false;
        answers->found[i] = found;
        if (!i)
            answers->first = symbol;
    }
    return true;
}

PARSER_REQUEST(exports_request, .name = "exports", .lane = PARSER_LANE_HEADERS, .deadline_ns = PARSER_USUAL_DEADLINE_NS,
               .max_reply_bytes = 4 * KIB, .serve = serve_exports, .accept = accept_answers);
/* A symbol table can have a gigabyte. */
PARSER_REQUEST(symbol_request, .name = "a symbol table", .lane = PARSER_LANE_SEARCH,
               .deadline_ns = 3 * PARSER_USUAL_DEADLINE_NS, .max_reply_bytes = KIB, .serve = serve_symbols,
               .accept = accept_answers);

/* Its bit, or 0. No lock, which a host's fork could leave held: a name that loses a race is added another time. */
static uint64_t remember(const char *name)
{
    for (size_t i = 0, count = usual_count; i < count; i++)
        if (strcmp(usual_names[i], name) == 0)
            return UINT64_C(1) << i;
    if (strlen(name) >= USUAL_NAME_BYTES || atomic_flag_test_and_set(&is_adding))
        return 0;
    size_t index = usual_count;
    if (index < MAX_USUAL_NAMES) {
        memcpy(usual_names[index], name, strlen(name) + 1);
        usual_count++;
    }
    atomic_flag_clear(&is_adding);
    return index < MAX_USUAL_NAMES ? UINT64_C(1) << index : 0;
}

bool elf_file_find_export(const struct elf_file *file, const char *name, struct elf_range *symbol)
{
    uint64_t own_bit = remember(name);
    if (file->lacked_exports & own_bit)
        return false;
    uint64_t bits[MAX_USUAL_NAMES + 1] = {own_bit};
    struct answers answers = {.file = file, .count = 1};
    struct parser_buffer names = {0};
    parser_put_string(&names, name);
    /* Inside the parser a question costs no round trip. */
    for (size_t i = 0, count = file->read_lent ? 0 : usual_count; i < count; i++) {
        if ((file->lacked_exports | own_bit) >> i & 1)
            continue;
        bits[answers.count++] = UINT64_C(1) << i;
        parser_put_string(&names, usual_names[i]);
    }
    unsigned failed_reads = file->failed_reads;
    struct parser_call call = {
        .files = {file}, .input = names.bytes.items, .input_bytes = names.bytes.count, .result = &answers};
    bool is_answered = !names.failed && parser_ask(&exports_request, &call) == 0;
    array_clear(&names.bytes);
    for (size_t i = 0; is_answered && file->failed_reads == failed_reads && i < answers.count; i++)
        ((struct elf_file *)file)->lacked_exports |= answers.found[i] ? 0 : bits[i];
    if (is_answered && answers.found[0])
        *symbol = answers.first;
    return is_answered && answers.found[0];
}

bool elf_file_find_symbol(const struct elf_file *file, const char *name, struct elf_range *symbol)
{
    if (elf_file_find_export(file, name, symbol))
        return true;
    struct answers answers = {.file = file, .count = 1};
    struct parser_call call = {.files = {file}, .input = name, .input_bytes = strlen(name) + 1, .result = &answers};
    if (!elf_file_section_named(file, ".symtab") || parser_ask(&symbol_request, &call) != 0 || !answers.found[0])
        return false;
    *symbol = answers.first;
    return true;
}

bool elf_file_defines_any(const struct elf_file *file, const char *const *names, size_t count)
{
    struct parser_buffer input = {0};
    bool found = false;
    for (size_t i = 0; !found && i < count; i++) {
        found = elf_file_find_export(file, names[i], &(struct elf_range){0});
        parser_put_string(&input, names[i]);
    }
    struct answers answers = {.file = file, .count = count};
    struct parser_call call = {
        .files = {file}, .input = input.bytes.items, .input_bytes = input.bytes.count, .result = &answers};
    if (!found && !input.failed && elf_file_section_named(file, ".symtab") && parser_ask(&symbol_request, &call) == 0)
        found = memchr(answers.found, true, count);
    array_clear(&input.bytes);
    return found;
}

static int serve_dynamic_name(struct parser_job *job)
{
    parser_put_value(job->reply, uint8_t, symbol_table_has_dynamic_name(job->files[0], cursor_string(&job->input)));
    return 0;
}

PARSER_REQUEST(dynamic_name_request, .name = "imports", .lane = PARSER_LANE_RUNTIME,
               .deadline_ns = PARSER_USUAL_DEADLINE_NS, .max_reply_bytes = 1, .serve = serve_dynamic_name,
               .accept = parser_accept_bool);

bool elf_file_names_dynamic_symbol(const struct elf_file *file, const char *name)
{
    bool found = false;
    struct parser_call call = {.files = {file}, .input = name, .input_bytes = strlen(name) + 1, .result = &found};
    return parser_ask(&dynamic_name_request, &call) == 0 && found;
}
