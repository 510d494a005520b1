"""Choosing among a node's processes, and knowing whose they are."""

import sys
import time

import pytest

from support.node import Node, container_id, labels_of, recorded

pytestmark = pytest.mark.root


def test_selectors_follow_processes_and_change_over_the_control_channel(node):
    web, batch = node.cgroup.child("web"), node.cgroup.child("batch")
    for pod, namespace in [("cart-0", "shop"), ("dns-0", "kube-system")]:
        node.name_container(pod, namespace, pod[:-2])
        node.run(pod[:-2], node.container(pod))
    node.run("nginx", web.child("deeper"))
    node.run("sidecar", web)
    mover = node.run("mover", batch)
    node.start_agent("--cgroup", web.path, "--exclude-comm", "side*")
    assert recorded(node.agent.wait_for_batches(1)[0]) == {"nginx"}

    node.run("late", web)
    web.add(mover.host_pid)
    batch = node.wait_for_batch(lambda batch: recorded(batch) >= {"nginx", "late", "mover"}, "the newcomers")
    assert batch.samples("offcpu").labelled(comm="mover").under("main", "serve")

    assert node.control("unselect", "cgroup")["ok"]
    assert node.control("select", "container", container_id("dns-0")[:12])["ok"]
    assert node.control("select", "container", "cart")["ok"]
    assert recorded(node.fresh_batch()) == {"cart", "dns"}
    assert node.control("select", "exclude-namespace", "kube-*")["ok"]
    assert node.control("restart")["ok"]
    assert recorded(node.fresh_batch()) == {"cart"}
    assert "no such cgroup" in node.control("select", "cgroup", "/absent")["error"]
    assert "the selectors are" in node.control("select", "colour", "red")["error"]


@pytest.mark.parametrize("controller", [None, "cpu"], ids=["v2", "cpu"])
def test_a_path_within_a_hierarchy_adds_to_pids_without_counting_twice(
    quartet, pid_namespace, make_cgroup, assert_close, controller
):
    node = Node(quartet, pid_namespace, make_cgroup(controller))
    both, named = node.run("both", node.cgroup), node.run("named")
    node.run("inside", node.cgroup)
    node.run("outside")
    node.start_agent("--cgroup", node.cgroup.name, "-p", f"{both.node_pid},{named.node_pid}")
    batch = node.agent.wait_for_batches(2)[1]
    assert recorded(batch) == {"both", "named", "inside"}
    waited = batch.samples("offcpu").labelled(comm="both").total("off_cpu")
    assert_close("off-CPU time", waited, batch.duration_ns * 0.98, 0.05)


def test_a_containers_first_samples_get_the_names_that_come_within_their_window(node):
    node.start_agent("--all", "--period", "1m")
    node.run("first", node.container("web-0"), 30)
    time.sleep(0.3)
    node.name_container("web-0")
    time.sleep(1.5)  # the folder is read once a second
    node.control("stop")
    batches = node.agent.finish()
    samples = [*batches.samples("cpu").labelled(comm="first"), *batches.samples("offcpu").labelled(comm="first")]
    names = {tuple(map(sample.labels.get, ("pod", "container", "service_name"))) for sample in samples}
    assert names == {("web-0", "app", "shop/web/app")}


def test_labels_come_from_cgroups_and_log_names_even_when_those_come_late(node):
    node.name_container("check-out-7d9c6b5f48-x2x7z")
    node.start_agent("--all")
    node.run("first", node.container("check-out-7d9c6b5f48-x2x7z"))
    node.run("second", node.container("check-out-66bdfc9c7-q8wfm"))
    node.run("daemon", node.cgroup.child("system.slice/my\\x2dcache.service"))
    batch = node.fresh_batch()
    expected = {
        "namespace": "shop",
        "pod": "check-out-7d9c6b5f48-x2x7z",
        "container": "app",
        "service_name": "shop/check-out/app",
    }
    assert labels_of(batch, "first").items() >= expected.items()
    assert labels_of(batch, "second")["container_id"] == container_id("check-out-66bdfc9c7-q8wfm")
    assert (
        labels_of(batch, "daemon").items() >= {"service_name": "my-cache", "systemd_unit": "my-cache.service"}.items()
    )

    node.name_container("check-out-66bdfc9c7-q8wfm")
    node.wait_for_batch(
        lambda batch: labels_of(batch, "second").get("service_name") == "shop/check-out/app", "the name"
    )


def test_an_excluded_pod_is_not_recorded_before_the_kubelet_names_it_nor_is_its_sandbox(node):
    node.start_agent("--exclude-namespace", "bank", "-F", 499)
    node.run("vault", node.container("vault-0"), 30)
    node.name_container("vault-0", "bank")
    node.run("pause", node.sandbox("vault-0"))
    node.run("cart", node.container("cart-0"))
    node.name_container("cart-0")
    node.run("nameless", node.container("never-named"))
    node.wait_for_batch(lambda batch: recorded(batch) >= {"cart", "nameless"}, "the pods that are not excluded")
    assert not {"vault", "pause"} & set().union(*map(recorded, node.agent.batches))


def test_a_static_pods_service_is_the_same_on_every_node(node):
    node.name_container("etcd-node-7", "kube-system", "etcd")
    node.run("etcd", node.container("etcd-node-7", "0123456789abcdef" * 2))
    node.start_agent("--kube-node", "node-7")
    assert labels_of(node.agent.wait_for_batches(1)[0], "etcd")["service_name"] == "kube-system/etcd"


def test_a_cgroup_is_found_from_a_private_cgroup_namespace(node):
    web = node.cgroup.child("pods/web")
    node.run("inside", web)
    node.run("sidecar", web.child("sidecar"))
    node.run("outside", node.cgroup.child("pods/batch"))
    private = (*node.cgroup.child("pods/agent/main").prefix, "unshare", "--cgroup")
    node.start_agent("--cgroup", web.path, "--exclude-cgroup", web.path / "sidecar", prefix=private)
    assert recorded(node.agent.wait_for_batches(1)[0]) == {"inside"}


def test_a_selector_narrows_an_agent_that_was_started_with_none(node):
    web = node.cgroup.child("web")
    node.run("inside", web)
    node.run("outside")
    node.start_agent()
    assert node.control("select", "cgroup", web.path)["ok"]
    assert recorded(node.fresh_batch()) == {"inside"}
    assert node.control("unselect", "cgroup")["ok"]
    assert recorded(node.fresh_batch()) >= {"inside", "outside"}


MOVE_THEN_FORK = """
import os, sys, time
time.sleep(0.2)
open(sys.argv[1], "w").write("0")
if os.fork() == 0:
    print("ready", flush=True)
while True:
    time.sleep(0.01)
"""


def test_a_child_forked_just_after_its_parents_move_is_in_the_new_cgroup(node):
    web = node.cgroup.child("web")
    node.start_agent("--cgroup", web.path)
    node.processes.start_ready(*node.namespace.prefix, sys.executable, "-c", MOVE_THEN_FORK, web.path / "cgroup.procs")
    node.wait_for_batch(lambda batch: len({s.labels["pid"] for s in batch.samples("offcpu")}) == 2, "both processes")


def test_a_process_that_execs_twice_in_a_hurry_is_judged_by_what_it_becomes(node):
    node.start_agent("--exclude-comm", "env")
    names = {f"worker{number}" for number in range(8)}
    for name in names:
        node.processes.start_ready(*node.namespace.prefix, "env", "sh", "-c", '"$0" busy 1; :', node.program(name))
    assert recorded(node.fresh_batch()) >= names


@pytest.mark.parametrize("option", ["--top", "--top-cgroups"])
def test_only_the_busiest_keep_their_stacks_and_the_others_their_totals(node, assert_close, option):
    for comm, percent in [("quiet", 1), ("busy", 60), ("calm", 3)]:
        node.run(comm, node.cgroup.child(comm), percent)
    node.start_agent("--cgroup", node.cgroup.path, option, 1, "-F", 499)
    for batch in node.agent.wait_for_batches(3)[1:]:
        assert batch.samples("cpu").labelled(comm="busy").under("main", "serve")
        others = batch.samples("offcpu").where(lambda sample: sample.labels["comm"] != "busy")
        assert {tuple(sample.names) for sample in others} == {("[totals only]",)}
        assert_close("off-CPU time", others.total("off_cpu"), batch.duration_ns * 1.96, 0.05)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--cgroup", "/no/such/group"], "no such cgroup"),
        (["--exclude-cgroup", "/etc"], "no such cgroup"),
        (["--pod-selector", "app in shop"], "not a label selector"),
        (["--pod-selector", "app=shop"], "needs --kube-watch"),
        (["--namespace", "shop", "--kube-log-dir", "/absent"], "needs --kube-watch, or the --kube-log-dir"),
        (["--comm", "x", "--kube-watch"], "--kube-node"),
        (["--comm", "x", "--top", "0"], "--top"),
        (["--comm", "x", "--max-memory", "10M"], "--max-memory"),
    ],
)
def test_a_bad_selection_gets_one_clear_line(quartet, pid_namespace, arguments, cause):
    result = quartet.run("record", *arguments, prefix=pid_namespace.prefix)
    assert result.returncode in (1, 2)
    assert cause in result.stderr
    assert len(result.stderr.splitlines()) == 1
