"""The pod watch against a real API server, with the chart's own role."""

import pytest
from cluster import NODE


def relabel(site, service, tier):
    name = service.pod["metadata"]["name"]
    site.cluster.output("kubectl", "label", "pod", "-n", site.shop_namespace, name, "--overwrite", f"tier={tier}")


def start_watching(site):
    site.start_agent(site.install_chart("--set=podWatch.labels={tier}"))


def assert_listed_once(site):
    """The server ends each watch after a while, and the next goes on from there."""
    first, *rest = [request["verb"] for request in site.cluster.requests_of(site.own_namespace)]
    assert (first, set(rest)) == ("list", {"watch"})


def test_labels_and_the_wish_to_opt_out_follow_one_list_and_its_watches(site):
    start_watching(site)
    store, front = site.start_service("store", kind="StatefulSet"), site.start_service("front")
    site.wait_for_labels(store, tier="web", workload="store", workload_kind="StatefulSet", pod="store-0")
    relabel(site, store, "db")
    site.wait_for_labels(store, tier="db")
    site.cluster.output("kubectl", "annotate", "pod", "-n", site.shop_namespace, "store-0", "quartet/profile=false")

    def has_only_the_other(batch):
        ids = batch.samples("offcpu").totals_by("container_id", "off_cpu")
        return front.id in ids and store.id not in ids

    site.wait_for_batch(has_only_the_other, "a batch without the pod that opted out")
    assert_listed_once(site)
    assert site.cluster.requests_of(site.own_namespace)[0]["requestURI"].endswith(f"{NODE}&resourceVersion=0")


def test_the_watch_survives_an_expiry_a_restart_and_a_new_token(site):
    cluster, runtime = site.cluster, site.kubelet.runtime
    service = site.start_service()
    start_watching(site)
    site.wait_for_labels(service, tier="web")

    # A restarted server has forgotten the changes that a stopped agent missed, so it calls its version expired.
    runtime.signal(site.agent.id, "STOP")
    cluster.stop_server()
    cluster.start_server()
    relabel(site, service, "expired")
    cluster.stop_server()
    cluster.start_server()
    earlier = len(cluster.requests_of(site.own_namespace))
    runtime.signal(site.agent.id, "CONT")
    site.wait_for_labels(service, tier="expired")
    assert "list" in [request["verb"] for request in cluster.requests_of(site.own_namespace)[earlier:]]
    first_watch = cluster.requests_of(site.own_namespace)[1]
    assert '"code":410' in cluster.output("kubectl", "get", "--raw", first_watch["requestURI"])

    cluster.stop_server()
    site.agent.process.wait_for_output("Failed to connect")
    site.wait_for_labels(service, tier="expired", workload="checkout")

    cluster.replace_signing_key()
    cluster.start_server()
    relabel(site, service, "renewed")
    site.wait_for_labels(service, tier="expired")
    site.kubelet.write_token(site.agent.pod)
    site.wait_for_labels(service, tier="renewed")
    sequence = [batch.seq for batch in site.batches]
    assert sequence == list(range(sequence[0], sequence[-1] + 1))


def test_without_the_watch_a_pod_is_named_from_its_log(site, assert_four_profiles):
    # The server cuts this name short in those of its pods.
    name = "monitoring-stack-with-a-long-release-name-checkout"
    service = site.start_service(name)
    site.start_agent(site.install_chart("--set=podWatch.enabled=false"))
    batches = site.work(service)
    assert_four_profiles(batches, service.process.figures, service_name=f"{site.shop_namespace}/{name}/app")
    assert not batches.samples("offcpu").where(lambda sample: "workload" in sample.labels)


def test_while_the_server_is_unreachable_no_pod_is_recorded(site):
    site.start_service()
    site.start_agent(site.install_chart(f"--set=extraArgs={{--kube-api=https://{site.kubelet.pod_ip}:1}}"))
    batches = site.agent.process.wait_until(lambda: len(site.batches) > 1 and site.batches, "two batches")
    assert not batches.samples("offcpu").labelled(namespace=site.shop_namespace)
    assert all(any("opt out" in gap["reason"] for gap in batch.manifest["coverage"]) for batch in batches)
    assert "cannot watch this node's pods" in site.agent.process.stderr


def odd_pod(site, name, annotation="", arguments=()):
    metadata = {"name": name, "namespace": site.own_namespace, "annotations": {"note": annotation}}
    spec = {"nodeName": NODE, "containers": [{"name": "app", "image": "none", "args": list(arguments)}]}
    return {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec}


@pytest.mark.parametrize(
    ("count", "oddity"),
    [(1, {"annotation": "a\0b"}), (20, {"annotation": "x" * 250_000}), (1, {"arguments": [""] * 500_000})],
    ids=["a NUL", "large annotations", "many arguments"],
)
def test_odd_pods_on_the_node_cost_the_others_nothing(site, count, oddity):
    service = site.start_service()
    site.cluster.create(*(odd_pod(site, f"listed-{number}", **oddity) for number in range(count)))
    start_watching(site)
    site.wait_for_labels(service, tier="web")
    site.cluster.create(odd_pod(site, "watched", **oddity))
    relabel(site, service, "db")
    site.wait_for_labels(service, tier="db")
    assert_listed_once(site)
    assert "labels may be missing" not in site.agent.process.stderr
