#include <dirent.h>
#include <fcntl.h>
#include <gnu/libc-version.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "elf/parser.h"
#include "process/process_table.h"
#include "support/symbols.h"

#define MAX_USERS 2

/* A process that maps a copy of this program as code. */
struct user {
    pid_t pid;
    int release_fd;
    uint64_t address;
    struct test_path path;
};

struct rig {
    struct test_symbolizer symbols;
    struct process_table *table;
    char *folder;
    uint64_t now_ns;
    struct user users[MAX_USERS];
    size_t user_count;
};

static void ignore_program(void *context UNUSED, struct program *program UNUSED)
{
}

static void ignore_module(void *context UNUSED, struct module *module UNUSED)
{
}

static int set_up(void **state)
{
    struct rig *rig = *state = calloc(1, sizeof(*rig));
    assert_non_null(rig);
    test_symbolizer_start(&rig->symbols, 32 * MIB, NULL);
    rig->table = process_table_new(&(struct process_table_config){.log = rig->symbols.log,
                                                                  .counters = &rig->symbols.counters,
                                                                  .symbolizer = rig->symbols.symbolizer,
                                                                  .max_bytes = 8 * MIB,
                                                                  .observer = {.program_changed = ignore_program,
                                                                               .program_ended = ignore_program,
                                                                               .module_evicted = ignore_module,
                                                                               .program_known = ignore_program}});
    assert_non_null(rig->table);
    rig->folder = test_folder_new();
    rig->now_ns = 1000 * NS_PER_S;
    /* An end of its own keeps it from passing for the running program. */
    tool_run("cd %s && cp /proc/%d/exe first && echo apart >>first && cp -p first second", rig->folder, getpid());
    return 0;
}

static void end_user(struct user *user)
{
    if (user->release_fd < 0)
        return;
    assert_int_equal(write(user->release_fd, "", 1), 1);
    assert_int_equal(waitpid(user->pid, NULL, 0), user->pid);
    close(user->release_fd);
    user->release_fd = -1;
}

static int tear_down(void **state)
{
    struct rig *rig = *state;
    for (size_t i = 0; i < rig->user_count; i++)
        end_user(&rig->users[i]);
    process_table_free(rig->table);
    test_symbolizer_stop(&rig->symbols);
    test_folder_remove(rig->folder);
    free(rig);
    return 0;
}

static struct user *start_user(struct rig *rig, const char *name)
{
    struct user *user = &rig->users[rig->user_count++];
    user->path = path_of("%s/%s", rig->folder, name);
    int fd = open(user->path.text, O_RDONLY);
    void *code = mmap(NULL, 1, PROT_READ | PROT_EXEC, MAP_PRIVATE, fd, 0);
    assert_true(code != MAP_FAILED);
    close(fd);
    int ends[2];
    assert_int_equal(pipe(ends), 0);
    user->pid = fork();
    assert_true(user->pid >= 0);
    if (!user->pid) {
        close(ends[1]);
        _exit(read(ends[0], &(char){0}, 1) < 0);
    }
    close(ends[0]);
    munmap(code, 1);
    user->release_fd = ends[1];
    user->address = (uintptr_t)code;
    return user;
}

static struct user *scan(struct rig *rig, struct user *user)
{
    process_table_scan(rig->table, (uint32_t)user->pid, rig->now_ns);
    process_table_await_maps(rig->table, rig->now_ns);
    process_table_settle(rig->table, rig->now_ns);
    return user;
}

static void pass_seconds(struct rig *rig, int seconds)
{
    while (seconds--) {
        process_table_sweep(rig->table, rig->now_ns += NS_PER_S);
        process_table_await_maps(rig->table, rig->now_ns);
        process_table_settle(rig->table, rig->now_ns);
    }
}

static bool is_open(const struct user *user)
{
    DIR *folder = opendir("/proc/self/fd");
    assert_non_null(folder);
    bool found = false;
    for (struct dirent *entry; !found && (entry = readdir(folder));) {
        char path[TEST_PATH_BYTES] = "";
        found =
            readlinkat(dirfd(folder), entry->d_name, path, sizeof(path) - 1) > 0 && strcmp(path, user->path.text) == 0;
    }
    closedir(folder);
    return found;
}

static bool has_names(struct rig *rig, const struct user *user)
{
    uint64_t address = nm_symbol(path_of("/proc/%d/exe", getpid()).text, "main").address;
    struct program *program = process_table_find(rig->table, (uint32_t)user->pid, rig->now_ns);
    struct mapping mapping;
    assert_true(program_find_code(program, user->address, rig->now_ns, &mapping));
    bool is_named = strcmp(name_address(mapping.module->source, address).function, "main") == 0;
    module_release(mapping.module);
    program_release(program);
    return is_named;
}

static void a_copy_is_closed_after_its_user_whether_or_not_a_twin_runs_on(void **state)
{
    struct rig *rig = *state;
    struct user *first = scan(rig, start_user(rig, "first"));
    struct user *second = scan(rig, start_user(rig, "second"));
    pass_seconds(rig, 20);
    assert_true(is_open(first) && is_open(second));

    end_user(first);
    scan(rig, first);
    pass_seconds(rig, 14);
    assert_true(!is_open(first) && is_open(second));
    assert_true(has_names(rig, second));

    end_user(second);
    scan(rig, second);
    pass_seconds(rig, 14);
    assert_false(is_open(second));
}

static void assert_twin_survives(struct rig *rig, const char *command)
{
    struct user *first = scan(rig, start_user(rig, "first"));
    struct user *second = scan(rig, start_user(rig, "second"));
    pass_seconds(rig, 1);
    tool_run("%s %s", command, first->path.text);
    assert_true(has_names(rig, second));
}

static void a_touched_copy_costs_its_twin_nothing(void **state)
{
    assert_twin_survives(*state, "touch -d 2001-01-01");
}

static void an_overwritten_copy_costs_its_twin_nothing(void **state)
{
    assert_twin_survives(*state, "cp /bin/sh");
}

static void a_twin_that_has_become_another_program_is_not_taken(void **state)
{
    struct rig *rig = *state;
    struct user *first = scan(rig, start_user(rig, "first"));
    tool_run("sed -i 's/\\x00main\\x00/\\x00evil\\x00/g' %s/second", rig->folder);
    struct user *second = scan(rig, start_user(rig, "second"));
    assert_false(has_names(rig, second));
    assert_true(has_names(rig, first));
}

static void a_file_that_found_no_descriptor_is_tried_ever_less_often_until_it_does(void **state)
{
    struct rig *rig = *state;
    struct user *user = start_user(rig, "first");
    /* Targets' files get only the lower half of so few descriptors. */
    int fillers[32];
    for (size_t i = 0; i < ARRAY_LENGTH(fillers); i++)
        fillers[i] = open("/dev/null", O_RDONLY);
    struct rlimit limit;
    assert_int_equal(getrlimit(RLIMIT_NOFILE, &limit), 0);
    assert_int_equal(setrlimit(RLIMIT_NOFILE, &(struct rlimit){2 * ARRAY_LENGTH(fillers), limit.rlim_max}), 0);
    scan(rig, user);
    uint64_t files = rig->symbols.counters.files_unreadable;
    pass_seconds(rig, 600);
    assert_int_equal(setrlimit(RLIMIT_NOFILE, &limit), 0);
    for (size_t i = 0; i < ARRAY_LENGTH(fillers); i++)
        close(fillers[i]);
    assert_in_range(rig->symbols.counters.files_unreadable, 2 * files, 12 * files);
    assert_false(has_names(rig, user));

    pass_seconds(rig, 300);
    assert_true(has_names(rig, user));
    struct program *program = process_table_find(rig->table, (uint32_t)user->pid, rig->now_ns);
    assert_non_null(program->executable->file);
    program_release(program);
}

static const char *failing_request;
static int failing_code;

static int fail_request(const struct parser_request *request, int code, struct parser_buffer *reply UNUSED)
{
    return strcmp(request->name, failing_request) == 0 ? failing_code : code;
}

static struct user *scan_with_failing(struct rig *rig, const char *request, int code)
{
    failing_request = request;
    failing_code = code;
    parser_intercept(fail_request);
    struct user *user = scan(rig, start_user(rig, "first"));
    parser_intercept(NULL);
    return user;
}

static struct module *module_at(struct rig *rig, const struct user *user, uint64_t address)
{
    struct program *program = process_table_find(rig->table, (uint32_t)user->pid, rig->now_ns);
    struct mapping mapping;
    assert_true(program_find_code(program, address, rig->now_ns, &mapping));
    program_release(program);
    return mapping.module;
}

static void exports_that_the_parser_did_not_tell_are_asked_for_again(void **state)
{
    struct rig *rig = *state;
    struct user *user = scan_with_failing(rig, "exports", EAGAIN);
    pass_seconds(rig, 10);
    struct module *c_library = module_at(rig, user, (uintptr_t)gnu_get_libc_version);
    assert_true(c_library->has_own_allocator);
    module_release(c_library);
}

static void a_file_on_whose_headers_the_parser_fails_is_not_called_malformed(void **state)
{
    struct rig *rig = *state;
    struct user *user = scan_with_failing(rig, "ELF headers", PARSER_GAVE_UP);
    struct module *module = module_at(rig, user, user->address);
    assert_ptr_equal(module->gap, &parser_gave_up_gap);
    assert_int_equal(rig->symbols.counters.files_malformed, 0);
    module_release(module);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(a_copy_is_closed_after_its_user_whether_or_not_a_twin_runs_on),
        TEST(a_touched_copy_costs_its_twin_nothing),
        TEST(exports_that_the_parser_did_not_tell_are_asked_for_again),
        TEST(a_file_on_whose_headers_the_parser_fails_is_not_called_malformed),
        TEST(an_overwritten_copy_costs_its_twin_nothing),
        TEST(a_twin_that_has_become_another_program_is_not_taken),
        TEST(a_file_that_found_no_descriptor_is_tried_ever_less_often_until_it_does),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
