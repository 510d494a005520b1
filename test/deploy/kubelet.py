"""Stands in for the kubelet: runs a pod under runc, as the API server describes it."""

import base64
import json
import re
import secrets
import shutil
from dataclasses import dataclass
from pathlib import Path

from cluster import Cluster, Object
from runtime import Image, Runtime, bind, default_seccomp

from support.processes import Process


@dataclass
class Container:
    id: str
    pod: Object
    process: Process


class Kubelet:
    def __init__(self, cluster: Cluster, runtime: Runtime) -> None:
        self.cluster = cluster
        self.runtime = runtime
        self.images = {"localhost/quartet:0.2.0": Image.built("quartet")}
        # The default on nodes with cgroup v2.
        self.has_cgroup_namespaces = True
        # Pods share the machine's network, and only its loopback.
        self.pod_ip = f"127.{secrets.randbelow(250) + 1}.{secrets.randbelow(250)}.2"
        self.host_path("/var/log/containers").mkdir(parents=True)

    def host_path(self, path: str) -> Path:
        return self.runtime.folder / f"host{path}"

    def write_token(self, pod: Object) -> None:
        name, namespace = pod["metadata"]["name"], pod["metadata"]["namespace"]
        request = ["token", pod["spec"]["serviceAccountName"], "--bound-object-kind=Pod", f"--bound-object-name={name}"]
        (volume,) = (volume for volume in pod["spec"]["volumes"] if "projected" in volume)
        folder = self._own_folder(pod, volume)
        (folder / "new").write_text(self.cluster.output("kubectl", "create", *request, "-n", namespace))
        (folder / "new").rename(folder / "token")

    def _own_folder(self, pod: Object, volume: Object) -> Path:
        folder = self.host_path(f"/pods/{pod['metadata']['uid']}/{volume['name']}")
        folder.mkdir(parents=True, exist_ok=True)
        return folder

    def _make_volume(self, pod: Object, volume: Object) -> Path:
        if "hostPath" in volume:
            folder = self.host_path(volume["hostPath"]["path"])
            folder.mkdir(parents=True, exist_ok=True)
            return folder
        folder = self._own_folder(pod, volume)
        if "emptyDir" in volume:
            folder.chmod(0o777)
        elif "secret" in volume:
            secret = self.cluster.get("secret", "-n", pod["metadata"]["namespace"], volume["secret"]["secretName"])
            for key, value in secret["data"].items():
                (folder / key).write_bytes(base64.b64decode(value))
                (folder / key).chmod(volume["secret"]["defaultMode"])
        else:
            self.write_token(pod)
            shutil.copy(self.cluster.authority, folder / "ca.crt")
        return folder

    def _environment(self, pod: Object, container: Object) -> dict[str, str]:
        fields = {"spec.nodeName": pod["spec"]["nodeName"], "status.podIP": self.pod_ip, "status.hostIP": "127.0.0.1"}
        values = {"KUBERNETES_SERVICE_HOST": "127.0.0.1", "KUBERNETES_SERVICE_PORT": str(self.cluster.port)}
        for entry in container.get("env", []):
            values[entry["name"]] = entry.get("value") or fields[entry["valueFrom"]["fieldRef"]["fieldPath"]]
        return values

    def _make_spec(self, pod: Object, container: Object, container_id: str) -> Object:
        security = pod["spec"]["securityContext"] | container["securityContext"]
        assert security["capabilities"]["drop"] == ["ALL"]
        capabilities = [f"CAP_{name}" for name in security["capabilities"].get("add", [])]
        group = f"kubepods-{pod['status']['qosClass'].lower()}"
        pod_slice = f"{group}-pod{pod['metadata']['uid'].replace('-', '_')}.slice"
        cgroup = f"kubepods.slice/{group}.slice/{pod_slice}/cri-containerd-{container_id}.scope"
        namespaces = ["pid"] * (not pod["spec"].get("hostPID")) + ["cgroup"] * self.has_cgroup_namespaces
        spec = self.runtime.make_spec(cgroup, capabilities, namespaces)
        spec["hostname"] = pod["metadata"]["name"]
        spec["root"]["readonly"] = security.get("readOnlyRootFilesystem", False)
        if security["seccompProfile"]["type"] == "RuntimeDefault":
            spec["linux"]["seccomp"] = default_seccomp(capabilities)
        if limits := container["resources"].get("limits"):
            spec["linux"]["resources"]["memory"] = {"limit": int(limits["memory"].removesuffix("Mi")) << 20}
            millicores = int(limits["cpu"][:-1]) if limits["cpu"].endswith("m") else int(limits["cpu"]) * 1000
            spec["linux"]["resources"]["cpu"] = {"quota": millicores * 100, "period": 100_000}

        image, values = self.images[container["image"]], self._environment(pod, container)
        words = container.get("command", image.entrypoint) + container.get("args", [])
        spec["process"] |= {
            "args": [re.sub(r"\$\((\w+)\)", lambda found: values[found[1]], word) for word in words],
            "env": image.environment + [f"{name}={value}" for name, value in values.items()],
            "user": {"uid": security["runAsUser"], "gid": 0},
            "noNewPrivileges": not security["allowPrivilegeEscalation"],
        }
        # The least that a runtime is likely to inherit.
        spec["process"]["rlimits"].append({"type": "RLIMIT_MEMLOCK", "soft": 65536, "hard": 65536})
        return spec

    def _start(self, pod: Object, container: Object, volumes: dict[str, Path]) -> Container:
        container_id = secrets.token_hex(32)
        spec = self._make_spec(pod, container, container_id)
        for mount in container["volumeMounts"]:
            spec["mounts"].append(bind(volumes[mount["name"]], mount["mountPath"], mount.get("readOnly", False)))
        process = self.runtime.start(container_id, self.images[container["image"]], spec)
        names = "_".join([pod["metadata"]["name"], pod["metadata"]["namespace"], container["name"]])
        self.host_path(f"/var/log/containers/{names}-{container_id}.log").symlink_to("/var/log/pods/0.log")
        return Container(container_id, pod, process)

    def run(self, pod: Object) -> Container:
        """Runs its init containers to their end, starts its one container, and reports that."""
        volumes = {volume["name"]: self._make_volume(pod, volume) for volume in pod["spec"]["volumes"]}
        for container in pod["spec"].get("initContainers", []):
            self._start(pod, container, volumes).process.finish()
        (container,) = pod["spec"]["containers"]
        started = self._start(pod, container, volumes)
        status = {"name": container["name"], "containerID": f"containerd://{started.id}", "state": {"running": {}}}
        patch = json.dumps({"status": {"phase": "Running", "containerStatuses": [status]}})
        name, namespace = pod["metadata"]["name"], pod["metadata"]["namespace"]
        self.cluster.output("kubectl", "patch", "pod", "-n", namespace, name, "--subresource=status", "--patch", patch)
        return started
