"""The agent from the chart or the manifest, and services beside it, on one node."""

import os
import re
import secrets
import shutil
from collections.abc import Callable
from pathlib import Path

from cluster import Cluster, Object
from kubelet import Container, Kubelet
from runtime import Image

from support.batches import Batch, Batches, load_batches
from support.paths import BUILD, ROOT, workload

CHART = ROOT / "deploy/chart"
MANIFEST = ROOT / "deploy/quartet.yaml"
SAMPLED_POD = ROOT / "deploy/sampled-pod.yaml"
CLEAN_ROOT = BUILD / "tools/clean-root"
ROUNDS = 150
# The one kind of warning that a sound node gets, of its programs that have no sampler.
UNSAMPLED = re.compile("runs without the allocation sampler|has Go's allocation sampling off")
# Short windows, and enough samples to compare with a workload's clock.
FAST = {"QUARTET_PERIOD": "1s", "QUARTET_FREQUENCY": "997"}


class Site:
    def __init__(self, cluster: Cluster, kubelet: Kubelet) -> None:
        self.cluster = cluster
        self.kubelet = kubelet
        suffix = secrets.token_hex(3)
        self.own_namespace, self.shop_namespace = f"quartet-{suffix}", f"shop-{suffix}"
        cluster.make_namespace(self.own_namespace, "privileged")
        cluster.make_namespace(self.shop_namespace, "restricted")
        self.agent: Container

    def install_chart(self, *options: str) -> Object:
        """Returns the pod that the controller makes of it."""
        self.cluster.output("helm", "install", self.own_namespace, CHART, "-n", self.own_namespace, *options)
        return self.cluster.schedule(self.own_namespace, "app.kubernetes.io/name=quartet")

    def start_agent(self, pod: Object) -> None:
        pod["spec"]["containers"][0]["env"] += [{"name": name, "value": value} for name, value in FAST.items()]
        self.agent = self.kubelet.run(pod)
        self.agent.process.wait_for_output("ready: ")

    def make_image(self, program: Path, root: Path) -> str:
        """The program is in no other place on the node, and only its user may read it."""
        layer = self.kubelet.runtime.folder / f"layer-{len(self.kubelet.images)}"
        (layer / "srv").mkdir(parents=True)
        for path in (layer / "srv", Path(shutil.copy(program, layer / "srv/checkout"))):
            os.chown(path, 1000, 1000)
            path.chmod(0o700)
        self.kubelet.images[layer.name] = Image([layer, root], ["/srv/checkout", str(ROUNDS)])
        return layer.name

    def start_service(
        self, name: str = "checkout", program: Path | None = None, root: Path = CLEAN_ROOT, kind: str = "Deployment"
    ) -> Container:
        """The four_ways workload, in the example pod. It waits for `work`."""
        spec = self.cluster.read_file(SAMPLED_POD)["spec"]
        spec["containers"][0]["image"] = self.make_image(program or workload("four_ways"), root)
        template = {"metadata": {"labels": {"app": name, "tier": "web"}}, "spec": spec}
        metadata = {"name": name, "namespace": self.shop_namespace}
        owner = {"selector": {"matchLabels": {"app": name}}, "template": template}
        self.cluster.create({"apiVersion": "apps/v1", "kind": kind, "metadata": metadata, "spec": owner})
        service = self.kubelet.run(self.cluster.schedule(self.shop_namespace, f"app={name}"))
        service.process.wait_for_output("ready\n")
        return service

    @property
    def batches(self) -> Batches:
        return load_batches(self.kubelet.host_path("/var/lib/quartet/batches"))

    def wait_for_batch(self, condition: Callable[[Batch], object], what: str) -> Batch:
        """One that was not there before this call."""
        seen = len(self.batches)
        return self.agent.process.wait_until(lambda: next(filter(condition, self.batches[seen:]), None), what)

    def wait_for_labels(self, service: Container, **labels: str) -> dict[str, str | int]:
        def find(batch: Batch) -> list:
            return batch.samples("offcpu").labelled(container_id=service.id, **labels)

        return find(self.wait_for_batch(find, f"samples with {labels}"))[-1].labels

    def work(self, service: Container) -> Batches:
        """Lets the service run to its end, stops the agent, and returns all that it recorded."""
        self.wait_for_labels(service)
        service.process.send()
        service.process.finish()
        self.kubelet.runtime.signal(self.agent.id, "TERM")
        self.agent.process.finish()
        return self.batches

    def remove(self) -> None:
        namespaces = [f"--namespace={name}" for name in (self.own_namespace, self.shop_namespace)]
        for namespace in namespaces:
            kinds = "daemonsets,deployments,statefulsets,replicasets,pods"
            self.cluster.output("kubectl", "delete", kinds, namespace, "--all", "--force", "--wait=false")
