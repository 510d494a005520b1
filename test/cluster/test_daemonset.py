"""The chart at its defaults under a real kubelet, beside pods that start, crash and are deleted. scripts/test-cluster
runs this. Each container's program has a name of its own, which is the truth that its labels are held against."""

import itertools
import json
import os
import time
from dataclasses import dataclass
from pathlib import Path

import pytest
from cluster import NODE, Cluster
from guest_node import GuestNode

from support.batches import Batches, load_batches
from support.paths import ROOT
from support.processes import Processes

MINUTES = float(os.environ.get("CLUSTER_MINUTES", "30"))
# Every instruction of the node is emulated.
PATIENCE_S = 900
OPT_OUT = {"quartet/profile": "false"}
BRIEF = [f"brief{index}" for index in range(60)]
NAMES = ["early", "checkout", "proxy", "crasher", "shy", "boxed", "keen", *BRIEF]


def container(name, *command):
    return {"name": name, "image": "localhost/shop:1", "command": list(command or (name, "busy", "2"))}


def pod(name, *containers, annotations=None, **spec):
    metadata = {"name": name, "namespace": "shop", "labels": {"app": name}, "annotations": annotations or {}}
    spec = {"containers": list(containers or [container(name)]), "terminationGracePeriodSeconds": 1, **spec}
    return {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec}


def deployment(template):
    spec = {"selector": {"matchLabels": template["metadata"]["labels"]}}
    spec["template"] = {key: template[key] for key in ("metadata", "spec")}
    return {"apiVersion": "apps/v1", "kind": "Deployment", "metadata": template["metadata"], "spec": spec}


def kubectl(cluster, *words):
    environment = {"KUBECONFIG": cluster.folder / "kubeconfig", "HOME": cluster.folder}
    return cluster.processes.output("kubectl", *words, f"--timeout={PATIENCE_S}s", env=environment, timeout_s=None)


def wait_until_ready(cluster, *what):
    kubectl(cluster, "wait", "--for=create", *what)
    kubectl(cluster, "wait", "--for=condition=Ready", *what)


def start(cluster, wanted):
    """One at a time, or the runtime's own deadlines would pass."""
    cluster.create(wanted)
    wait_until_ready(cluster, "-n", "shop", f"pod/{wanted['metadata']['name']}")


def visit(cluster, wanted):
    start(cluster, wanted)
    time.sleep(20)
    kubectl(cluster, "delete", "-n", "shop", "pod", wanted["metadata"]["name"])


def install(cluster, *options):
    cluster.output("helm", "upgrade", "--install", "quartet", ROOT / "deploy/chart", "-n", "quartet", *options)
    kubectl(cluster, "rollout", "status", "-n", "quartet", "daemonset/quartet")


@dataclass
class Run:
    node: GuestNode
    results: Path
    batches: Batches
    agent: dict
    pods: dict[str, dict]  # those still there, by their label
    deleted: list[str]

    def samples_of(self, **labels):
        return [sample for kind in ("cpu", "offcpu") for sample in self.batches.samples(kind).labelled(**labels)]


@pytest.fixture(scope="module")
def node(tmp_path_factory):
    with Processes(tmp_path_factory.mktemp("cluster")) as processes:
        yield GuestNode(Cluster(processes, has_kubelet=True), NAMES)


@pytest.fixture(scope="module")
def run(node):
    cluster = node.cluster
    wait_until_ready(cluster, f"node/{NODE}")
    cluster.make_namespace("quartet", "privileged")
    cluster.make_namespace("shop", "baseline")
    cluster.create(
        {"apiVersion": "node.k8s.io/v1", "kind": "RuntimeClass", "metadata": {"name": "gvisor"}, "handler": "runsc"}
    )
    start(cluster, pod("early"))
    start(cluster, pod("shy-early", container("shy"), annotations=OPT_OUT))
    install(cluster)
    end = time.monotonic() + 60 * MINUTES

    cluster.create(deployment(pod("checkout", container("checkout"), container("proxy"))))
    kubectl(cluster, "rollout", "status", "-n", "shop", "deployment/checkout")
    # A container's first process takes no signal that it has no handler for, so its child does the crashing.
    start(cluster, pod("crasher", container("crasher", "sh", "-c", "timeout -s SEGV 60 crasher busy 2; exit $?")))
    deleted = []
    for name in BRIEF:
        visit(cluster, pod(name))
        deleted.append(name)
        visit(cluster, pod("shy-brief", container("shy"), annotations=OPT_OUT))
        if time.monotonic() > end:
            break
        time.sleep(min(120, max(0, end - time.monotonic())))

    (agent,) = cluster.get("pods", "-n", "quartet")["items"]
    pods = {item["metadata"]["labels"]["app"]: item for item in cluster.get("pods", "-n", "shop")["items"]}
    results = node.copy_results()
    return Run(node, results, load_batches(results / "var/lib/quartet/batches"), agent, pods, deleted)


def test_the_agent_stays_ready_and_misses_no_window(run, note):
    (status,) = run.agent["status"]["containerStatuses"]
    assert (status["ready"], status["restartCount"]) == (True, 0)
    numbers = [batch.seq for batch in run.batches]
    assert all(later == earlier + 1 for earlier, later in itertools.pairwise(numbers))
    assert len(numbers) >= min(4 * MINUTES, 240) - 1
    assert {batch.manifest["hostname"] for batch in run.batches} == {NODE}
    (log,) = run.results.glob("var/log/pods/quartet_*/quartet/*.log")
    messages = [json.loads(line.split(" ", 3)[3]) for line in log.read_text().splitlines()]
    assert not [message for message in messages if message["level"] == "error"]
    note(f"{len(numbers)} windows, {len(run.deleted)} pods deleted, {len(messages)} lines of log")


def test_each_pods_samples_have_its_namespace_pod_and_container(run):
    checkout = run.pods["checkout"]["metadata"]["name"]
    pod_of = {"checkout": checkout, "proxy": checkout} | {name: name for name in ["early", "crasher", *run.deleted]}
    for name, pod_name in pod_of.items():
        keys = ("namespace", "pod", "container")
        found = {tuple(map(sample.labels.get, keys)) for sample in run.samples_of(comm=name)}
        assert found == {("shop", pod_name, name)}
    assert {sample.labels["service_name"] for sample in run.samples_of(comm="proxy")} == {"shop/checkout/proxy"}


def test_stacks_in_pods_have_their_names(run, assert_share):
    busy = run.batches.samples("cpu").where(
        lambda sample: sample.labels.get("comm") in ("early", "checkout", "crasher")
    )
    assert_share("under their function", busy.under("main", "serve"), busy, "cpu", 0.9)


def test_each_life_of_a_crashing_container_is_recorded(run):
    (status,) = run.pods["crasher"]["status"]["containerStatuses"]
    assert status["lastState"]["terminated"]["exitCode"] == 139
    lives = {sample.labels["container_id"] for sample in run.samples_of(comm="crasher")}
    assert len(lives) >= status["restartCount"] >= 2


def test_opting_out_holds_from_the_first_moment(run):
    assert run.pods["shy-early"]["status"]["phase"] == "Running"
    assert not run.samples_of(comm="shy")
    assert not {sample.labels.get("pod") for sample in run.samples_of()} & {"shy-early", "shy-brief"}


def test_the_agent_injects_into_the_pod_that_asks(run):
    cluster = run.node.cluster
    keen = container("keen", "keen", "flood") | {"resources": {"limits": {"cpu": "300m"}}}
    start(cluster, pod("keen", keen, annotations={"quartet/inject": "true"}))
    install(cluster, "--set", "inject.enabled=true")
    time.sleep(60)
    batches = load_batches(run.node.copy_results() / "var/lib/quartet/batches")
    assert {sample.labels["pod"] for sample in batches.samples("alloc").labelled(source="malloc")} == {"keen"}
    assert cluster.get("pod", "-n", "shop", "keen")["status"]["containerStatuses"][0]["restartCount"] == 0


def test_a_pod_under_gvisor_has_its_labels_and_a_gap(run):
    """Under runc's shim the sandbox runs but its container never starts. The node sees only the sandbox anyway."""
    run.node.cluster.create(pod("boxed", runtimeClassName="gvisor"))
    time.sleep(180)
    batches = Batches(load_batches(run.node.copy_results() / "var/lib/quartet/batches")[-2:])
    pids = {sample.labels["pid"] for sample in batches.samples("offcpu").labelled(namespace="shop", pod="boxed")}
    gaps = [
        gap for gap in batches.coverage() if "gVisor" in gap["reason"] and pids & {gap["pid"], *gap.get("pids", [])}
    ]
    assert {gap["profile"] for gap in gaps} == {"cpu", "alloc", "lock", "offcpu"}
