/* Quotas from folders that are laid out as each cgroup version's documentation has them. */
#include "process/cpu_quota.h"

#include <limits.h>
#include <string.h>
#include <unistd.h>

#include "base/file.h"
#include "base/macros.h"
#include "support/test.h"

#define THROTTLED "usage_usec 9\nnr_periods 8\nnr_throttled 3\nthrottled_usec 7\n"
#define NEVER_THROTTLED "usage_usec 9\nnr_periods 8\nnr_throttled 0\nthrottled_usec 0\n"

static int make_root(void **state)
{
    return !(*state = test_folder_new());
}

static int remove_root(void **state)
{
    test_folder_remove(*state);
    return 0;
}

static void put(const char *root, const char *cgroup, const char *name, const char *text)
{
    char path[PATH_MAX];
    snprintf(path, sizeof(path), "%s%s", root, cgroup);
    int folder = file_make_folder(AT_FDCWD, path, 0700);
    int fd = openat(folder, name, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
    assert_int_equal(file_write_all(fd, text, strlen(text)), 0);
    file_close(&fd);
    file_close(&folder);
}

/* For a process that does not exist, so only the mount can tell. */
static struct cpu_quotas read_quotas(const char *root, const char *mounted, const char *type, const char *cgroups)
{
    char text[2 * PATH_MAX];
    snprintf(text, sizeof(text), "30 20 0:26 / /nowhere rw - cgroup cgroup rw,cpuset\n31 20 0:27 %s %s rw - %s\n",
             mounted, root, type);
    FILE *mounts = fmemopen(text, strlen(text), "r");
    struct cpu_quotas quotas;
    cpu_quotas_read(&quotas, INT_MAX, cgroups, mounts);
    fclose(mounts);
    return quotas;
}

static void assert_quota(const struct cpu_quota *quota, const char *cgroup, uint64_t quota_ms, uint64_t period_ms)
{
    assert_string_equal(quota->cgroup, cgroup);
    assert_int_equal(quota->quota_ns, quota_ms * NS_PER_MS);
    assert_int_equal(quota->period_ns, period_ms * NS_PER_MS);
}

static void v2_gives_each_ancestor_that_has_throttled(void **state)
{
    put(*state, "/pods", "cpu.max", "200000 50000\n");
    put(*state, "/pods", "cpu.stat", THROTTLED);
    put(*state, "/pods/a", "cpu.max", "150000 100000\n");
    put(*state, "/pods/a", "cpu.stat", NEVER_THROTTLED);
    put(*state, "/pods/a/b", "cpu.max", "10000 100000\n");
    put(*state, "/pods/a/b", "cpu.stat", THROTTLED);
    put(*state, "/pods/a/b/c", "cpu.max", "max 100000\n");
    put(*state, "/pods/a/b/c", "cpu.stat", THROTTLED);
    struct cpu_quotas quotas = read_quotas(*state, "/", "cgroup2 none rw", "3:cpuset:/pods\n0::/pods/a/b/c\n");
    assert_int_equal(quotas.count, 2);
    assert_quota(&quotas.items[0], "/pods/a/b", 10, 100);
    assert_quota(&quotas.items[1], "/pods", 200, 50);
}

static void v1_is_read_where_it_has_the_controller_also_in_a_mounted_subtree(void **state)
{
    put(*state, "", "cpu.cfs_quota_us", "25000\n");
    put(*state, "", "cpu.cfs_period_us", "100000\n");
    put(*state, "", "cpu.stat", THROTTLED);
    put(*state, "/job", "cpu.cfs_quota_us", "-1\n");
    put(*state, "/job", "cpu.cfs_period_us", "100000\n");
    put(*state, "/job", "cpu.stat", THROTTLED);
    struct cpu_quotas quotas =
        read_quotas(*state, "/docker/x", "cgroup none rw,cpu,cpuacct", "4:cpu,cpuacct:/docker/x/job\n0::/other\n");
    assert_int_equal(quotas.count, 1);
    assert_quota(&quotas.items[0], "/docker/x", 25, 100);
}

static void a_cgroup_outside_the_namespace_does_not_get_the_mounts_own_quota(void **state)
{
    put(*state, "", "cpu.max", "10000 100000\n");
    put(*state, "", "cpu.stat", THROTTLED);
    assert_int_equal(read_quotas(*state, "/", "cgroup2 none rw", "0::/\n").count, 1);
    assert_int_equal(read_quotas(*state, "/", "cgroup2 none rw", "0::/..\n").count, 0);
    assert_int_equal(read_quotas(*state, "/", "cgroup2 none rw", "0::/removed\n").count, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(v2_gives_each_ancestor_that_has_throttled, make_root, remove_root),
        cmocka_unit_test_setup_teardown(v1_is_read_where_it_has_the_controller_also_in_a_mounted_subtree, make_root,
                                        remove_root),
        cmocka_unit_test_setup_teardown(a_cgroup_outside_the_namespace_does_not_get_the_mounts_own_quota, make_root,
                                        remove_root),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
