/* Cgroup paths, pod names and label selectors, as their producers write them. */
#include <stdio.h>
#include <string.h>

#include "base/macros.h"
#include "process/cgroup_text.h"
#include "process/kube/label_selector.h"
#include "process/kube/pod.h"
#include "support/test.h"

#define ID "0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef"
#define NODE "ffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffff"
#define POD_SLICE "kubepods-burstable-pod1f2e3d4c_5b6a_7988_9a0b_1c2d3e4f5a6b.slice"
#define SLICES "/kubepods.slice/kubepods-burstable.slice/" POD_SLICE
#define POD_UID "1f2e3d4c-5b6a-7988-9a0b-1c2d3e4f5a6b"
#define STATIC_UID "1f2e3d4c5b6a79889a0b1c2d3e4f5a6b"
#define POD "/kubepods/besteffort/pod" POD_UID

static void each_runtimes_path_gives_the_container(void **state UNUSED)
{
    static const char *const paths[] = {
        SLICES "/cri-containerd-" ID ".scope",
        SLICES "/crio-" ID ".scope",
        SLICES "/crio-" ID ".scope/container",
        SLICES "/docker-" ID ".scope",
        POD "/" ID,
        POD "/crio-" ID,
        POD "/kata_" ID,
        "/system.slice/containerd.service/" POD_SLICE ":cri-containerd:" ID,
        "/system.slice/docker-" NODE ".scope/kubelet.slice/kubelet-kubepods.slice/kubelet-" POD_SLICE
        "/cri-containerd-" ID ".scope",
        "/docker/" NODE POD "/" ID,
        "/../../cri-containerd-" ID ".scope",
        "/k8s.io/" ID,
        "/docker/" ID,
        "/system.slice/docker-" ID ".scope",
        "/machine.slice/libpod-" ID ".scope/container",
        "/libpod_parent/libpod-" ID,
        "/system.slice/shop.service/libpod-payload-" ID,
    };
    for (size_t i = 0; i < ARRAY_LENGTH(paths); i++) {
        char text[1024];
        snprintf(text, sizeof(text), "0::%s\n", paths[i]);
        assert_string_equal(cgroup_read_facts(text).container_id, ID);
        assert_string_equal(cgroup_read_facts(text).unit, "");
        /* On a hybrid host the v2 line can be the same for every container. */
        snprintf(text, sizeof(text), "4:memory:/\n3:cpu,cpuacct:%s\n0::/system.slice/containerd.service\n", paths[i]);
        assert_string_equal(cgroup_read_facts(text).container_id, ID);
    }
}

static void both_cgroup_drivers_paths_give_the_pod(void **state UNUSED)
{
    static const char *const cases[][2] = {
        {"0::" SLICES "/crio-" ID ".scope", POD_UID},
        {"0::" POD "/" ID, POD_UID},
        {"0::/system.slice/containerd.service/" POD_SLICE ":cri-containerd:" ID, POD_UID},
        {"0::/kubepods.slice/kubepods-pod" STATIC_UID ".slice/crio-" ID ".scope", STATIC_UID},
        {"0::" SLICES, POD_UID},
        {"0::" SLICES "/crio-conmon-" ID ".scope", ""},
        {"0::/machine.slice/libpod-" ID ".scope", ""},
        {"0::/podman/pod" POD_UID "x", ""},
    };
    for (size_t i = 0; i < ARRAY_LENGTH(cases); i++)
        assert_string_equal(cgroup_read_facts(cases[i][0]).pod_uid, cases[i][1]);
}

static void other_paths_give_none(void **state UNUSED)
{
    static const char *const texts[] = {
        "0::" SLICES "/crio-conmon-" ID ".scope\n",
        "0::/machine.slice/libpod-conmon-" ID ".scope",
        "0::/x" ID "\n",
        "0::" POD "\n",
        "0::/\n",
        "",
        "::",
        "nonsense\n\n",
    };
    for (size_t i = 0; i < ARRAY_LENGTH(texts); i++)
        assert_string_equal(cgroup_read_facts(texts[i]).container_id, "");
    assert_string_equal(cgroup_read_facts("0::/system.slice/my\\x2dshop.service/workers\n").unit, "my-shop.service");
    assert_string_equal(cgroup_read_facts("0::/user.slice/user@1000.service/app.slice/term.scope\n").unit, "");
}

static void pods_of_one_workload_share_a_name(void **state UNUSED)
{
    static const char *const cases[][2] = {
        {"check-out-7d9c6b5f48-x2x7z", "check-out"},
        {"agent-q8wfm", "agent"},
        {"db-12", "db"},
        {"backup-29012345-k7r2d", "backup"},
        {"redis-cache", "redis-cache"},
        {"web", "web"},
        {"monitoring-stack-with-a-long-release-name-checkout-7d9c6b5x2x7z",
         "monitoring-stack-with-a-long-release-name-checkout"},
        {"monitoring-stack-with-a-long-release-name-cleaning-2901234k7r2d",
         "monitoring-stack-with-a-long-release-name-cleaning"},
    };
    for (size_t i = 0; i < ARRAY_LENGTH(cases); i++)
        assert_int_equal(pod_workload_length(cases[i][0]), strlen(cases[i][1]));
}

static void selectors_mean_what_they_do_to_kubectl(void **state UNUSED)
{
    static const struct {
        const char *selector;
        int result;
    } cases[] = {
        {"app=shop", 1},
        {" app == shop , app.kubernetes.io/env=prod ", 1},
        {"app=shop,tier=web", 0},
        {"app!=shop", 0},
        {"tier!=web", 1},
        {"app", 1},
        {"!app", 0},
        {"!tier", 1},
        {"app in (cart, shop)", 1},
        {"app notin (cart,shop)", 0},
        {"tier notin (web)", 1},
        {"", -1},
        {"=shop", -1},
        {"app in shop", -1},
        {"app in (a", -1},
        {"app=shop,", -1},
        {"app=a b", -1},
    };
    label_list labels = {0};
    assert_true(label_list_add(&labels, "app", "shop") && label_list_add(&labels, "app.kubernetes.io/env", "prod"));
    for (size_t i = 0; i < ARRAY_LENGTH(cases); i++)
        assert_int_equal(label_selector_match(cases[i].selector, &labels, NULL), cases[i].result);
    label_list_clear(&labels);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_runtimes_path_gives_the_container),
        cmocka_unit_test(both_cgroup_drivers_paths_give_the_pod),
        cmocka_unit_test(other_paths_give_none),
        cmocka_unit_test(pods_of_one_workload_share_a_name),
        cmocka_unit_test(selectors_mean_what_they_do_to_kubectl),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
