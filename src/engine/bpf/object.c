#include "engine/bpf/object.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/file.h"
#include "engine/bpf/resume_hook.h"
#include "engine/exit_log.h"

__asm__(".pushsection .rodata\n"
        ".balign 8\n"
        "embedded_object: .incbin \"" BPF_OBJECT_PATH "\"\n"
        "embedded_object_end:\n"
        ".popsection\n");
extern const char embedded_object[] __attribute__((visibility("hidden")));
extern const char embedded_object_end[] __attribute__((visibility("hidden")));

/* With the kernel's own header. */
#define UNWIND_BLOCK_BYTES 1024
#define MAPPING_PART_BYTES 512
#define RUNTIME_ENTRY_BYTES 512

#define VERIFIER_LOG_BYTES (16 * MIB)
#define ITERATOR_BUFFER_BYTES (32 * KIB)

static const char *const ring_names[PROFILE_COUNT] = {"cpu_ring", "alloc_ring", "lock_ring", "offcpu_ring"};

static int explain_failure(int code, struct error *error)
{
    if (code == EPERM) {
        error_set(error, "not allowed to load BPF programs: run as root, or with CAP_BPF and CAP_PERFMON");
        if (error)
            error->code = EPERM;
        return -1;
    }
    return error_set_errno(error, code,
                           "this kernel refused Quartet's BPF programs, which need Linux 6.1 or later with BTF");
}

/* Costs little, unlike reading the kernel's types only to be refused afterwards. */
static int check_allowed(struct error *error)
{
    struct bpf_insn exit_at_once[] = {{.code = BPF_ALU64 | BPF_MOV | BPF_K}, {.code = BPF_JMP | BPF_EXIT}};
    int fd = bpf_prog_load(BPF_PROG_TYPE_PERF_EVENT, NULL, "GPL", exit_at_once, ARRAY_LENGTH(exit_at_once), NULL);
    if (fd < 0)
        return explain_failure(-fd, error);
    file_close(&fd);
    return 0;
}

static void leave_out(struct bpf_object *object, const char *name)
{
    bpf_program__set_autoload(bpf_object__find_program_by_name(object, name), false);
}

static void choose_resume_program(struct bpf_object *object, unsigned profiles)
{
    static const char *const programs[] = {[RESUME_BY_TRACEPOINT] = "on_resume",
                                           [RESUME_BY_FUNCTION_EXIT] = "on_schedule_return",
                                           [RESUME_BY_KPROBE] = "on_switch_finish"};
    size_t kept = profiles & PROFILES_OF_WAITS ? resume_hook_choose() : SIZE_MAX;
    for (size_t i = 0; i < ARRAY_LENGTH(programs); i++)
        if (i != kept)
            leave_out(object, programs[i]);
}

static void choose_programs(struct bpf_object *object, unsigned profiles)
{
    static const char *const for_waits[] = {"on_switch",        "on_waking",        "list_all_totals",
                                            "list_lock_totals", "list_all_waiting", "list_lock_waiting"};
    if (!(profiles & PROFILE_BIT(PROFILE_CPU))) {
        leave_out(object, "on_cpu_clock");
        leave_out(object, "list_cpu_totals");
    }
    if (!(profiles & PROFILES_WITH_TOTALS))
        leave_out(object, "on_thread_exit");
    if (!(profiles & PROFILE_BIT(PROFILE_ALLOC))) {
        leave_out(object, "on_page_fault");
        leave_out(object, "on_alloc_marker");
    }
    choose_resume_program(object, profiles);
    for (size_t i = 0; !(profiles & PROFILES_OF_WAITS) && i < ARRAY_LENGTH(for_waits); i++)
        leave_out(object, for_waits[i]);
}

static void set_entries(struct bpf_object *object, const char *map, size_t entries)
{
    bpf_map__set_max_entries(bpf_object__find_map_by_name(object, map), (uint32_t)entries);
}

static void size_maps(struct loaded_object *loaded, const struct engine_config *config)
{
    for (int kind = 0; kind < PROFILE_COUNT; kind++) {
        loaded->ring_bytes[kind] =
            config->profiles & PROFILE_BIT(kind) ? config->budget.ring_bytes : (size_t)getpagesize();
        set_entries(loaded->object, ring_names[kind], loaded->ring_bytes[kind]);
    }
    loaded->max_unwind_blocks = config->budget.kernel_unwind_bytes / 4 * 3 / UNWIND_BLOCK_BYTES;
    loaded->max_mapping_parts = config->budget.kernel_unwind_bytes / 4 / MAPPING_PART_BYTES;
    set_entries(loaded->object, "unwind_blocks", loaded->max_unwind_blocks);
    set_entries(loaded->object, "mapping_parts", loaded->max_mapping_parts);
    set_entries(loaded->object, "exits", exit_log_capacity(&config->budget));
    set_entries(loaded->object, "runtimes", config->budget.runtime_bytes / 4 / RUNTIME_ENTRY_BYTES);
}

static int find_descriptors(struct loaded_object *loaded, struct error *error)
{
    struct bpf_object *object = loaded->object;
#define FIND(name) loaded->programs.name = bpf_program__fd(bpf_object__find_program_by_name(object, #name));
    BPF_PROGRAMS(FIND)
    for (int kind = 0; kind < PROFILE_COUNT; kind++)
        loaded->rings[kind] = bpf_object__find_map_fd_by_name(object, ring_names[kind]);
    loaded->roots = bpf_object__find_map_fd_by_name(object, "roots");
    loaded->exits = bpf_object__find_map_fd_by_name(object, "exits");
    loaded->mapping_parts = bpf_object__find_map_fd_by_name(object, "mapping_parts");
    loaded->runtimes = bpf_object__find_map_fd_by_name(object, "runtimes");
    loaded->unwind_blocks = bpf_object__find_map_fd_by_name(object, "unwind_blocks");

    void *shared = mmap(NULL, sizeof(*loaded->shared), PROT_READ | PROT_WRITE, MAP_SHARED,
                        bpf_object__find_map_fd_by_name(object, ".bss"), 0);
    if (shared == MAP_FAILED)
        return error_set_errno(error, errno, "cannot map the BPF programs' settings");
    loaded->shared = shared;
    return 0;
}

static void log_verdict(struct log *log, char *verdict)
{
    enum {
        TAIL_BYTES = 3000
    };
    size_t length = strnlen(verdict, VERIFIER_LOG_BYTES - 1);
    char *rest;
    for (char *line = strtok_r(verdict + length - MIN(length, TAIL_BYTES), "\n", &rest); line;
         line = strtok_r(NULL, "\n", &rest))
        log_debug(log, "verifier: %s", line);
}

static int load(struct loaded_object *loaded, const struct engine_config *config, struct error *error)
{
    /* Untouched, and so free, unless a program is refused. */
    char *verdict = mmap(NULL, VERIFIER_LOG_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (verdict == MAP_FAILED)
        return error_no_memory(error);
    LIBBPF_OPTS(bpf_object_open_opts, options, .object_name = "quartet", .kernel_log_buf = verdict,
                .kernel_log_size = VERIFIER_LOG_BYTES);
    loaded->object = bpf_object__open_mem(embedded_object, (size_t)(embedded_object_end - embedded_object), &options);
    int code = loaded->object ? 0 : errno;
    if (loaded->object) {
        choose_programs(loaded->object, config->profiles);
        size_maps(loaded, config);
        code = -bpf_object__load(loaded->object);
    }
    if (code)
        log_verdict(config->log, verdict);
    munmap(verdict, VERIFIER_LOG_BYTES);
    return code ? explain_failure(code, error) : find_descriptors(loaded, error);
}

int loaded_object_open(struct loaded_object *loaded, const struct engine_config *config, struct error *error)
{
    /* libbpf has one printer for the whole process, and by default it writes to standard error. */
    libbpf_print_fn_t printer = libbpf_set_print(NULL);
    int status = check_allowed(error) < 0 ? -1 : load(loaded, config, error);
    libbpf_set_print(printer);
    if (status == 0)
        status = loaded_object_iterate(loaded->programs.find_namespace, (uint32_t)getpid(), NULL, NULL, error);
    return status;
}

void loaded_object_close(struct loaded_object *loaded)
{
    if (loaded->shared)
        munmap(loaded->shared, sizeof(*loaded->shared));
    bpf_object__close(loaded->object);
    *loaded = (struct loaded_object){0};
}

int loaded_object_attach(int program_fd, const char *what, struct error *error)
{
    int fd = bpf_raw_tracepoint_open(NULL, program_fd);
    return fd >= 0 ? fd : error_set_errno(error, -fd, "cannot hook %s", what);
}

static int read_iterator(int fd, size_t (*take)(void *context, const uint8_t *bytes, size_t count), void *context)
{
    uint8_t *buffer = malloc(ITERATOR_BUFFER_BYTES);
    if (!buffer)
        return ENOMEM;
    int code = 0;
    for (size_t held = 0; !code;) {
        ssize_t got = read(fd, buffer + held, ITERATOR_BUFFER_BYTES - held);
        if (got == 0)
            break;
        if (got < 0) {
            code = errno == EAGAIN || errno == EINTR ? 0 : errno;
            continue;
        }
        held += (size_t)got;
        size_t taken = take ? take(context, buffer, held) : held;
        held -= taken;
        memmove(buffer, buffer + taken, held);
    }
    free(buffer);
    return code;
}

int loaded_object_iterate(int program_fd, uint32_t pid,
                          size_t (*take)(void *context, const uint8_t *bytes, size_t count), void *context,
                          struct error *error)
{
    union bpf_iter_link_info scope;
    memset(&scope, 0, sizeof(scope));
    scope.task.pid = pid;
    LIBBPF_OPTS(bpf_link_create_opts, options, .iter_info = &scope, .iter_info_len = sizeof(scope));
    int link_fd = bpf_link_create(program_fd, 0, BPF_TRACE_ITER, &options);
    int fd = link_fd < 0 ? link_fd : bpf_iter_create(link_fd);
    int code = fd < 0 ? -fd : read_iterator(fd, take, context);
    file_close(&fd);
    file_close(&link_fd);
    return code ? error_set_errno(error, code, "cannot list threads") : 0;
}
