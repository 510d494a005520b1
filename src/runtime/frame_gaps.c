#include "runtime/frame_gaps.h"

#include "runtime/sandboxes.h"
#include "runtime/table.h"
#include "runtime/unread_runtimes.h"

#define FOUR_GIB (UINT64_C(1) << 32)

static const struct coverage_gap narrow_program = {
    PROFILES_ALL, COVERAGE_PARTIAL, "it is a 32-bit program, whose stacks Quartet cannot unwind or name", NULL};
static const struct coverage_gap unlisted_code = {
    PROFILES_ALL, COVERAGE_PARTIAL, "code that it generated while running has no symbols",
    "if its JIT compiler can write /tmp/perf-PID.map or a jitdump, turn that on"};

struct unread_module {
    struct runtime_module module; /* without a context */
    const struct unread_runtime *runtime;
};

static void destroy(struct attachment *attachment)
{
    free(attachment);
}

struct runtime_module *frame_gaps_analyse(struct module *module)
{
    const struct unread_runtime *runtime = unread_runtime_find(module);
    struct unread_module *unread = runtime ? malloc(sizeof(*unread)) : NULL;
    if (!unread)
        return NULL;
    *unread = (struct unread_module){.module.attachment.destroy = destroy, .runtime = runtime};
    if (!runtime->has_perf_map)
        module->source->frames_gap = &runtime->gap;
    return &unread->module;
}

/* No file of one can be opened, and even its vDSO lies low. */
static bool is_32_bit(const struct program *program)
{
    const struct address_space *space = &program->space;
    return space->current.count > 1 && program->executable && !program->executable->file &&
           space->current.items[space->current.count - 1].limit <= FOUR_GIB;
}

static void set_gap(struct program *program, const struct coverage_gap *gap, bool holds)
{
    (holds ? program_add_gap : program_remove_gap)(program, gap);
}

/* Returns whether a gap of this file accounts for the program's generated code too. */
static bool review_module(struct program *program, const struct module *module, bool has_map,
                          const struct coverage_gap **code_gap)
{
    const struct runtime_module *analysis = (const struct runtime_module *)module->runtime;
    if (!analysis)
        return false;
    if (analysis->context) {
        if (analysis->unsupported)
            program_add_gap(program, analysis->unsupported);
        return analysis->context->ops->names_generated_code || analysis->context->ops->explains_generated_code;
    }
    const struct unread_runtime *unread = ((const struct unread_module *)analysis)->runtime;
    /* A fork has no map of its own, but most only start another program. */
    if (program->forked && unread->has_perf_map) {
        *code_gap = &unread->gap;
        return false;
    }
    if (unread->has_jit || module == program->executable)
        set_gap(program, &unread->gap, !(unread->has_perf_map && has_map));
    return unread->has_jit;
}

void frame_gaps_review(struct program *program)
{
    bool has_map = runtime_find(program, RUNTIME_ID_jit);
    program->is_32_bit = is_32_bit(program);
    const struct coverage_gap *sandbox = program->executable_path ? sandbox_gap(program->executable_path) : NULL;
    if (sandbox)
        program_add_gap(program, sandbox);
    bool is_explained = has_map || program->is_32_bit || sandbox;
    const struct coverage_gap *code_gap = &unlisted_code;
    for (size_t i = 0; i < program->space.current.count; i++)
        is_explained |= review_module(program, program->space.current.items[i].module, has_map, &code_gap);
    set_gap(program, &narrow_program, program->is_32_bit);
    program_set_generated_code_gap(program, is_explained ? NULL : code_gap);
}
