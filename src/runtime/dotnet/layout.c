#include "runtime/dotnet/layout.h"

#include <stdio.h>
#include <string.h>

#include "base/arch/x86_instruction.h"
#include "elf/eh_frame.h"
#include "elf/parser.h"

#define MAX_SECTION_BYTES (4 * MIB)
#define FIRST_DESCRIBED_MAJOR 10

/* The descriptor is written without spaces, and its types do not nest. */
static bool find_offset(const char *descriptor, const char *type, const char *member, uint16_t *offset)
{
    char key[64];
    snprintf(key, sizeof(key), "\"%s\":{", type);
    const char *members = strstr(descriptor, key);
    int length = snprintf(key, sizeof(key), "\"%s\":", member);
    const char *found = members ? memmem(members, strcspn(members, "}"), key, (size_t)length) : NULL;
    char *end;
    unsigned long value = found ? strtoul(found + length, &end, 10) : 0;
    *offset = (uint16_t)value;
    return found && end > found + length && value <= UINT16_MAX;
}

bool dotnet_layout_make(struct dotnet_layout *layout, uint64_t major, const char *descriptor)
{
    static const struct {
        size_t field;
        const char *type, *member;
        uint16_t in_8_and_9[2];
    } offsets[] = {
#define ROW(field, type, member, ...) {offsetof(struct dotnet_layout, field), type, member, {__VA_ARGS__}},
        DOTNET_OFFSETS(ROW)};
    bool is_known = major >= 8 && major <= FIRST_DESCRIBED_MAJOR;
    for (size_t i = 0; is_known && i < ARRAY_LENGTH(offsets); i++) {
        uint16_t *offset = (uint16_t *)((char *)layout + offsets[i].field);
        if (major < FIRST_DESCRIBED_MAJOR)
            *offset = offsets[i].in_8_and_9[major - 8];
        else
            is_known = find_offset(descriptor, offsets[i].type, offsets[i].member, offset);
    }
    return is_known;
}

struct section {
    struct elf_range range;
    char *bytes; /* followed by a NUL; NULL if it could not be read */
};

static struct section read_section(const struct elf_file *file, const char *name)
{
    struct section section = {0};
    if (elf_file_section(file, name, &section.range) && section.range.size <= MAX_SECTION_BYTES)
        section.bytes = calloc(1, section.range.size + 1);
    if (section.bytes && elf_file_read(file, section.range.offset, section.bytes, section.range.size) < 0)
        memset(section.bytes, 0, section.range.size);
    return section;
}

/* "" if there is none. */
static const char *find_text(const struct section *section, const char *start)
{
    return (section->bytes ? memmem(section->bytes, section->range.size, start, strlen(start)) : NULL) ?: "";
}

static void take_function(void *context, const struct eh_function *function)
{
    *(struct elf_range *)context =
        (struct elf_range){.address = function->start, .size = function->limit - function->start};
}

static struct elf_range add_function(struct code_fragments *functions, struct eh_frame *frame, uint64_t address)
{
    struct elf_range function = {0};
    eh_frame_visit(frame, address, address + 1, take_function, &function);
    if (function.size && !code_fragments_hold(functions, address))
        code_fragments_add(functions, function);
    return function;
}

/* Such an entry spins for a moment, and then jumps to a function that waits. */
static void add_monitor_entry(struct code_fragments *functions, struct elf_file *file, struct eh_frame *frame,
                              uint64_t address)
{
    enum {
        JUMP = 0xe9
    };
    uint8_t code[2 * KIB];
    struct elf_range entry = add_function(functions, frame, address);
    size_t size = MIN(entry.size, sizeof(code));
    struct x86_instruction instruction;
    if (elf_file_read_address(file, entry.address, code, size) < 0)
        return;
    for (size_t at = 0; x86_decode(code + at, size - at, &instruction);) {
        at += instruction.length;
        if (instruction.opcode == JUMP)
            add_function(functions, frame, entry.address + at + (uint64_t)(int64_t)instruction.immediate);
    }
}

/* The file is stripped. But it has a table of the methods that it implements, each after the address of its code. */
static void find_monitor_entries(struct code_fragments *functions, struct elf_file *file, const struct section *texts)
{
    static const char *const methods[] = {"ReliableEnter", "ReliableEnterTimeout", "Enter"};
    struct section section = read_section(file, ".rela.dyn");
    struct eh_frame *frame = section.bytes && texts->bytes ? eh_frame_open(file) : NULL;
    const Elf64_Rela *words = (const Elf64_Rela *)section.bytes;
    for (size_t i = 1; frame && i < section.range.size / sizeof(*words); i++) {
        uint64_t text = (uint64_t)words[i].r_addend - texts->range.address;
        if (text >= texts->range.size || words[i - 1].r_offset + sizeof(uint64_t) != words[i].r_offset)
            continue;
        for (size_t method = 0; method < ARRAY_LENGTH(methods); method++) {
            if (strcmp(texts->bytes + text, methods[method]) == 0)
                add_monitor_entry(functions, file, frame, (uint64_t)words[i - 1].r_addend);
        }
    }
    eh_frame_free(frame);
    free(section.bytes);
}

static int serve_findings(struct parser_job *job)
{
    static const char version_start[] = "@(#)Version ";
    struct elf_file *file = job->files[0];
    struct section texts = read_section(file, ".rodata"), data = read_section(file, ".data");
    const char *version = find_text(&data, version_start);
    version = *version ? version : find_text(&texts, version_start);
    struct dotnet_findings findings = {.major = *version ? strtoul(version + strlen(version_start), NULL, 10) : 0};
    struct elf_range table;
    if (elf_file_machine(file) == EM_X86_64 && elf_file_find_export(file, "g_dacTable", &table) &&
        dotnet_layout_make(&findings.layout, findings.major, find_text(&texts, "{\"version\":0,\"baseline\":")))
        findings.debugger_table = table.address;
    else
        findings.major = 0;
    if (findings.major && findings.major < FIRST_DESCRIBED_MAJOR)
        find_monitor_entries(&findings.monitor_entries, file, &texts);
    free(texts.bytes);
    free(data.bytes);
    parser_put(job->reply, &findings, sizeof(findings));
    return 0;
}

static bool accept_findings(struct cursor *reply, void *result)
{
    struct dotnet_findings *findings = result;
    parser_take(reply, findings, sizeof(*findings));
    return findings->monitor_entries.count <= ARRAY_LENGTH(findings->monitor_entries.ranges);
}

PARSER_REQUEST(findings_request, .name = "a .NET runtime", .lane = PARSER_LANE_SEARCH,
               .deadline_ns = PARSER_USUAL_DEADLINE_NS, .max_reply_bytes = sizeof(struct dotnet_findings),
               .serve = serve_findings, .accept = accept_findings);

static void destroy(struct attachment *attachment)
{
    free(attachment);
}

struct runtime_module *dotnet_analyse(struct runtime_context *context UNUSED, struct module *module)
{
    struct elf_range symbol;
    struct dotnet_findings findings;
    if (!elf_file_find_export(module->file, "coreclr_initialize", &symbol) ||
        parser_ask(&findings_request, &(struct parser_call){{module->file}, .result = &findings}) != 0 ||
        !findings.major)
        return NULL;
    struct dotnet_module *dotnet = malloc(sizeof(*dotnet));
    if (!dotnet)
        return NULL;
    *dotnet = (struct dotnet_module){{.attachment.destroy = destroy}, module->source, findings};
    return &dotnet->module;
}
