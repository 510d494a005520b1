#include "runtime/php/interpreter.h"

#include <string.h>

#include "elf/parser.h"
#include "unwind/cfi.h"

#define OBSTACLE(what, remedy)                                                              \
    {                                                                                       \
        PROFILES_ALL, COVERAGE_PARTIAL, "PHP's frames are not read: this PHP " what, remedy \
    }

static const struct coverage_gap unknown_version =
    OBSTACLE("is not a usual build of 8.1 to 8.5", "use one of those versions, and not a debug build");
static const struct coverage_gap thread_safe = OBSTACLE("is a thread-safe (ZTS) build", "use a build without ZTS");
static const struct coverage_gap unparsed = OBSTACLE("has a file that could not be parsed", NULL);

#define BUILD_ID_EXAMPLE "API20220829,NTS"

/* Every extension that is built in has the text that a loaded one must match. */
static uint64_t find_api(const struct elf_file *file)
{
    struct elf_range constants;
    char piece[32 * KIB];
    if (!elf_file_section(file, ".rodata", &constants))
        return 0;
    for (uint64_t at = 0; at < constants.size; at += sizeof(piece) - sizeof(BUILD_ID_EXAMPLE)) {
        size_t size = MIN(constants.size - at, sizeof(piece));
        if (elf_file_read(file, constants.offset + at, piece, size) < 0)
            return 0;
        for (const char *text = piece, *end = piece + size; (text = memmem(text, (size_t)(end - text), "API20", 5)) &&
                                                            (size_t)(end - text) >= sizeof(BUILD_ID_EXAMPLE);
             text++) {
            if (memcmp(text + strcspn(BUILD_ID_EXAMPLE, ","), ",NTS", sizeof(",NTS")) == 0)
                return strtoul(text + strlen("API"), NULL, 10);
        }
    }
    return 0;
}

/* The rule that holds for the longest stretch is that of the instructions' handlers. */
static void take_loop_rule(void *context, const struct eh_function *function)
{
    struct php_findings *findings = context;
    struct unwind_rows rows;
    unwind_rows_init(&rows, function->start, function->limit);
    cfi_set_rows(function, &rows);
    uint64_t longest = 0;
    for (size_t i = 0; i < rows.list.count; i++) {
        const struct unwind_row *row = &rows.list.items[i];
        uint64_t bytes = (i + 1 < rows.list.count ? row[1].address : rows.limit) - row->address;
        if (bytes <= longest)
            continue;
        longest = bytes;
        findings->loop_body = row->address + 1; /* within an instruction, so that no real frame has it */
        findings->loop_rule = row->rule;
    }
    unwind_rows_clear(&rows);
    if (findings->loop_rule.kind == RULE_FRAME_POINTER)
        findings->loop_rule = (struct unwind_rule){
            .kind = RULE_REGISTER, .base_register = ARCH_FRAME_REGISTER, .offset = 16, .return_slot = -1};
}

static int serve_findings(struct parser_job *job)
{
    static const char *const callers[] = {"zend_execute", "zend_call_function", "zend_generator_resume"};
    struct elf_file *file = job->files[0];
    struct php_findings findings = {0};
    struct elf_range loop, caller;
    if (elf_file_find_export(file, "executor_globals", &findings.globals) &&
        elf_file_find_export(file, "zend_empty_string", &findings.empty_string) &&
        elf_file_find_export(file, "sapi_module", &findings.server) &&
        elf_file_find_export(file, "execute_ex", &loop)) {
        findings.api = find_api(file);
        code_fragments_add_function(&findings.loop, file, loop);
        struct eh_frame *frame = eh_frame_open(file);
        if (frame)
            eh_frame_visit(frame, loop.address, loop.address + 1, take_loop_rule, &findings);
        eh_frame_free(frame);
    }
    for (size_t i = 0; i < ARRAY_LENGTH(callers); i++) {
        if (elf_file_find_export(file, callers[i], &caller))
            code_fragments_add(&findings.loop_callers, caller);
    }
    parser_put(job->reply, &findings, sizeof(findings));
    return 0;
}

static bool accept_findings(struct cursor *reply, void *result)
{
    struct php_findings *findings = result;
    parser_take(reply, findings, sizeof(*findings));
    return findings->loop.count <= ARRAY_LENGTH(findings->loop.ranges) &&
           findings->loop_callers.count <= PHP_MAX_LOOP_CALLERS && findings->api <= UINT32_MAX;
}

PARSER_REQUEST(findings_request, .name = "a PHP interpreter", .lane = PARSER_LANE_SEARCH,
               .deadline_ns = 3 * PARSER_USUAL_DEADLINE_NS, .max_reply_bytes = sizeof(struct php_findings),
               .serve = serve_findings, .accept = accept_findings);

static const struct coverage_gap *learn(struct php_findings *findings, struct elf_file *file)
{
    struct elf_range symbol;
    if (elf_file_find_export(file, "executor_globals_offset", &symbol))
        return &thread_safe;
    if (parser_ask(&findings_request, &(struct parser_call){{file}, .result = findings}) != 0)
        return &unparsed;
    return php_layout_of((uint32_t)findings->api) ? NULL : &unknown_version;
}

static void destroy(struct attachment *attachment)
{
    free(attachment);
}

struct runtime_module *php_interpreter_analyse(struct runtime_context *context UNUSED, struct module *module)
{
    struct elf_range symbol;
    struct php_interpreter *interpreter =
        elf_file_find_export(module->file, "zend_execute", &symbol) ? calloc(1, sizeof(*interpreter)) : NULL;
    if (!interpreter)
        return NULL;
    interpreter->module.attachment.destroy = destroy;
    interpreter->source = module->source;
    interpreter->module.unsupported = learn(&interpreter->findings, module->file);
    return &interpreter->module;
}

struct php_settings php_interpreter_settings(const struct php_interpreter *interpreter, uint64_t bias)
{
    const struct php_findings *findings = &interpreter->findings;
    struct php_settings settings = {.layout = *php_layout_of((uint32_t)findings->api),
                                    .empty_string = bias + findings->empty_string.address,
                                    .server_name = bias + findings->server.address,
                                    .loop = bias + findings->loop_body,
                                    .loop_rule = findings->loop_rule};
    settings.current_frame = bias + findings->globals.address + settings.layout.current_frame;
    for (size_t i = 0; findings->loop_rule.kind == RULE_REGISTER && i < findings->loop_callers.count; i++) {
        const struct elf_range *caller = &findings->loop_callers.ranges[i];
        settings.loop_callers[i] = (struct runtime_code){bias + caller->address, caller->size};
    }
    return settings;
}
