#include "engine/bpf/marker_probes.h"

#include <bpf/bpf.h>
#include <dirent.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

#include "model/alloc_marker.h"
#include "support/symbols.h"

#define COPIES 5

struct rig {
    struct test_symbolizer symbols;
    char *folder;
    int program_fd;
    struct marker_probes *probes;
    program_list programs; /* one for each copy of the sampler */
};

static void add_copy(struct rig *rig, int number)
{
    struct test_path path = path_of("%s/%d.so", rig->folder, number);
    tool_run("cp %s/sampler.so %s", rig->folder, path.text);
    struct stat status;
    assert_int_equal(stat(path.text, &status), 0);
    struct program *program = program_new((uint32_t)getpid(), 0);
    assert_true(array_push(&rig->programs, program));
    program->alloc_state = 1;
    program->sampler_file = (struct file_key){status.st_dev, status.st_ino};
    marker_probes_add(rig->probes, (struct file_viewer){.tid = program->pid},
                      &(struct mapping_report){.file = program->sampler_file, .path = path.text});
}

static int set_up(void **state)
{
    struct rig *rig = *state = calloc(1, sizeof(*rig));
    assert_non_null(rig);
    test_symbolizer_start(&rig->symbols, MIB, NULL);
    rig->folder = test_folder_new();
    tool_run("echo 'int %s(int n) { return n; }' | cc -shared -x c -o %s/sampler.so -", ALLOC_MARKER_FUNCTION,
             rig->folder);
    const struct bpf_insn do_nothing[] = {{.code = BPF_ALU64 | BPF_MOV | BPF_K}, {.code = BPF_JMP | BPF_EXIT}};
    rig->program_fd = bpf_prog_load(BPF_PROG_TYPE_KPROBE, NULL, "GPL", do_nothing, ARRAY_LENGTH(do_nothing), NULL);
    rig->probes = marker_probes_new(rig->program_fd, rig->symbols.log);
    for (int i = 0; i < COPIES; i++)
        add_copy(rig, i);
    return 0;
}

static int tear_down(void **state)
{
    struct rig *rig = *state;
    marker_probes_free(rig->probes);
    program_list_clear(&rig->programs);
    close(rig->program_fd);
    test_folder_remove(rig->folder);
    test_symbolizer_stop(&rig->symbols);
    free(rig);
    return 0;
}

static void enable_or_skip(struct rig *rig)
{
    marker_probes_enable(rig->probes, true);
    if (rig->program_fd < 0 || marker_probes_failed(rig->probes)) {
        print_message("needs root and uprobes\n");
        skip();
    }
}

static int count_perf_events(void)
{
    DIR *folder = opendir("/proc/self/fd");
    assert_non_null(folder);
    int count = 0;
    for (struct dirent *entry; (entry = readdir(folder));) {
        char path[TEST_PATH_BYTES] = "";
        count += readlinkat(dirfd(folder), entry->d_name, path, sizeof(path) - 1) > 0 && strstr(path, "[perf_event]");
    }
    closedir(folder);
    return count;
}

static void unused_probes_are_lifted_a_few_at_a_time(void **state)
{
    struct rig *rig = *state;
    enable_or_skip(rig);
    marker_probes_sweep(rig->probes, &rig->programs);
    for (int left = COPIES; left > 0; left -= 2) {
        assert_int_equal(count_perf_events(), left);
        marker_probes_sweep(rig->probes, &(program_list){0});
    }
    assert_int_equal(count_perf_events(), 0);
}

static void a_probe_that_found_no_descriptor_is_set_later(void **state)
{
    struct rig *rig = *state;
    enable_or_skip(rig);
    marker_probes_enable(rig->probes, false);
    struct rlimit limit;
    assert_int_equal(getrlimit(RLIMIT_NOFILE, &limit), 0);
    assert_int_equal(setrlimit(RLIMIT_NOFILE, &(struct rlimit){0, limit.rlim_max}), 0);
    marker_probes_enable(rig->probes, true);
    assert_int_equal(setrlimit(RLIMIT_NOFILE, &limit), 0);
    assert_false(marker_probes_failed(rig->probes));
    assert_non_null(strstr(rig->symbols.last_message, "too many open files"));
    struct program *program = rig->programs.items[0];
    marker_probes_review(rig->probes, program);
    assert_true(program->sampler_is_unprobed);

    marker_probes_sweep(rig->probes, &rig->programs);
    assert_int_equal(count_perf_events(), COPIES);
    marker_probes_review(rig->probes, program);
    assert_false(program->sampler_is_unprobed);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(unused_probes_are_lifted_a_few_at_a_time, set_up, tear_down),
        cmocka_unit_test_setup_teardown(a_probe_that_found_no_descriptor_is_set_later, set_up, tear_down),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
