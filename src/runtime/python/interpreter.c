#include "runtime/python/interpreter.h"

#include "base/text.h"
#include "runtime/python/methods.h"

struct finder {
    struct elf_file *file;
    bool (*find)(const struct elf_file *file, const char *name, struct elf_range *symbol);
};

static bool has(const struct finder *finder, const char *name)
{
    struct elf_range symbol;
    return finder->find(finder->file, name, &symbol);
}

/* A statically linked program exports nothing. Reading all symbols is slow, so only a likely one is asked. */
static bool choose_finder(struct finder *finder, const struct module *module)
{
    *finder = (struct finder){module->file, elf_file_find_export};
    if (has(finder, "PyEval_EvalCode"))
        return true;
    finder->find = elf_file_find_symbol;
    return (elf_file_section_named(module->file, ".PyRuntime") ||
            text_starts_with(text_base_name(module->source->path), "python")) &&
           has(finder, "PyEval_EvalCode");
}

/* As in sys.hexversion; 0 for one before 3.8. */
static uint64_t read_version(const struct finder *finder)
{
    /* Before 3.11 no variable has it, but each release added to the API. */
    static const struct {
        const char *newcomer;
        uint64_t version;
    } releases[] = {{"Py_IsNone", 0x030a00f0}, {"PyFrame_GetCode", 0x030900f0}, {"PyConfig_Read", 0x030800f0}};
    struct elf_range symbol;
    uint64_t version = 0;
    if (finder->find(finder->file, "Py_Version", &symbol))
        return elf_file_read_address(finder->file, symbol.address, &version, sizeof(version)) == 0 ? version : 0;
    for (size_t i = 0; !version && i < ARRAY_LENGTH(releases); i++)
        version = has(finder, releases[i].newcomer) ? releases[i].version : 0;
    return version;
}

#define OBSTACLE(what)                                                                                        \
    {                                                                                                         \
        what,                                                                                                 \
        {                                                                                                     \
            PROFILES_ALL, COVERAGE_PARTIAL, "Python's frames, GIL and locks are not read: this Python " what, \
                "use a usual build of CPython, from 3.8 to 3.14"                                              \
        }                                                                                                     \
    }

struct obstacle {
    const char *what;
    struct coverage_gap gap;
};

static const struct obstacle unknown_version = OBSTACLE("is not a version from 3.8 to 3.14");
static const struct obstacle early_release = OBSTACLE("is an alpha or beta release");
static const struct obstacle tracing_build = OBSTACLE("is built to trace references");
static const struct obstacle hidden_symbols = OBSTACLE("hides its interpreter's symbols");
static const struct obstacle unusual_build = OBSTACLE("is free-threaded, or otherwise unlike the usual builds");

/* NULL, or why its frames cannot be read. */
static const struct obstacle *examine(struct python_interpreter *interpreter, const struct finder *finder,
                                      uint64_t version)
{
    enum {
        RELEASE_CANDIDATE = 0xc
    };
    interpreter->minor = version >> 16 & 0xff;
    if (version >> 24 != 3 || !python_layout_of(interpreter->minor))
        return &unknown_version;
    if ((version >> 4 & 0xf) < RELEASE_CANDIDATE)
        return &early_release;
    if (has(finder, "_Py_ForgetReference") && has(finder, "_Py_PrintReferences"))
        return &tracing_build;
    struct elf_range loop;
    if (!finder->find(finder->file, "_PyRuntime", &interpreter->runtime) ||
        !finder->find(finder->file, "_PyEval_EvalFrameDefault", &loop))
        return &hidden_symbols;

    interpreter->layout = *python_layout_of(interpreter->minor);
    uint8_t offsets[PYTHON_OWN_OFFSETS_BYTES];
    if (interpreter->minor >= PYTHON_OWN_OFFSETS_MINOR &&
        (elf_file_read_address(finder->file, interpreter->runtime.address, offsets, sizeof(offsets)) < 0 ||
         !python_layout_adopt(&interpreter->layout, interpreter->minor, offsets)))
        return &unusual_build;
    code_fragments_add_function(&interpreter->loop, finder->file, loop);
    python_find_queue_get(&interpreter->idle_waits, finder->file);
    python_find_semaphore_acquire(&interpreter->semaphore_waits, finder->file);
    return NULL;
}

static void destroy(struct attachment *attachment)
{
    free(attachment);
}

struct runtime_module *python_interpreter_analyse(struct runtime_context *context, struct module *module)
{
    struct finder finder;
    struct python_interpreter *interpreter = choose_finder(&finder, module) ? calloc(1, sizeof(*interpreter)) : NULL;
    if (!interpreter)
        return NULL;
    interpreter->module.attachment.destroy = destroy;
    interpreter->source = module->source;
    const struct obstacle *obstacle = examine(interpreter, &finder, read_version(&finder));
    interpreter->module.unsupported = obstacle ? &obstacle->gap : NULL;
    if (obstacle)
        log_warning(context->log, "the Python in %s %s; showing only its native frames", module->source->path,
                    obstacle->what);
    return &interpreter->module;
}
