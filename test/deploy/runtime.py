"""Containers under runc, inside a PID namespace and a cgroup subtree that stand for a node."""

import contextlib
import json
import os
import platform
import uuid
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from support.isolation import PidNamespace
from support.paths import BUILD
from support.processes import Process, Processes, wait_until

IMAGES = BUILD / "tools/images"
# What CRI-O and podman take for RuntimeDefault.
DEFAULT_SECCOMP = Path("/usr/share/containers/seccomp.json")


@dataclass
class Image:
    layers: list[Path]  # the topmost first
    entrypoint: list[str]
    environment: list[str] = field(default_factory=list)

    @classmethod
    def built(cls, name: str) -> "Image":
        """One that scripts/test-deploy has built."""
        config = json.loads((IMAGES / f"{name}.json").read_text())["OCIv1"]["config"]
        return cls([IMAGES / name], config["Entrypoint"], config.get("Env", []))


def default_seccomp(capabilities: list[str]) -> dict[str, Any]:
    profile = json.loads(DEFAULT_SECCOMP.read_text())
    architecture = {"x86_64": "amd64", "aarch64": "arm64"}[platform.machine()]

    def applies(rule: dict[str, Any]) -> bool:
        wanted, unwanted = rule.get("includes", {}), rule.get("excludes", {})
        return (
            architecture in wanted.get("arches", [architecture])
            and architecture not in unwanted.get("arches", [])
            and set(wanted.get("caps", [])) <= set(capabilities)
            and not set(unwanted.get("caps", [])) & set(capabilities)
        )

    return profile | {"syscalls": list(filter(applies, profile["syscalls"]))}


def bind(source: Path, destination: str, read_only: bool) -> dict[str, Any]:
    options = ["rbind", "ro" if read_only else "rw"]
    return {"type": "bind", "source": str(source), "destination": destination, "options": options}


class Runtime:
    def __init__(self, processes: Processes) -> None:
        self.processes = processes
        self.folder = processes.folder
        self.namespace = PidNamespace(processes)
        self.cgroup = f"quartet-test-{uuid.uuid4().hex[:12]}"
        self.runc = [*self.namespace.prefix, "runc", f"--root={self.folder}/runc"]
        processes.output("runc", "spec")

    def make_spec(self, cgroup: str, capabilities: list[str], namespaces: list[str]) -> dict[str, Any]:
        """runc's defaults, with their masked paths and their low limit on descriptors."""
        spec = json.loads((self.folder / "config.json").read_text())
        spec["process"]["terminal"] = False
        spec["process"]["capabilities"] = dict.fromkeys(["bounding", "effective", "permitted"], capabilities)
        spec["linux"]["cgroupsPath"] = f"/{self.cgroup}/{cgroup}"
        spec["linux"]["namespaces"] = [{"type": kind} for kind in ["mount", "ipc", "uts", *namespaces]]
        return spec

    def start(self, name: str, image: Image, spec: dict[str, Any]) -> Process:
        bundle = self.folder / name
        for part in ("rootfs", "upper", "work"):
            (bundle / part).mkdir(parents=True)
        layers = f"lowerdir={':'.join(map(str, image.layers))},upperdir={bundle}/upper,workdir={bundle}/work"
        self.processes.output(*self.namespace.prefix, "mount", "-t", "overlay", "-o", layers, "none", bundle / "rootfs")
        (bundle / "config.json").write_text(json.dumps(spec))
        return self.processes.start(*self.runc, "run", "--bundle", bundle, name)

    def execute(self, name: str, *command: object) -> Process:
        return self.processes.run(*self.runc, "exec", name, *command)

    def signal(self, name: str, signal_name: str) -> None:
        self.processes.output(*self.runc, "kill", name, signal_name)

    def remove(self) -> None:
        """Removes the cgroups that runc made in each hierarchy. The containers end with their PID namespace."""
        for line in Path("/proc/mounts").read_text().splitlines():
            _, point, kind, *_ = line.split()
            if kind in ("cgroup", "cgroup2"):
                wait_until(partial(_try_to_remove, Path(point, self.cgroup)), f"the removal of a cgroup in {point}")


def _try_to_remove(cgroup: Path) -> bool:
    for folder, _, _ in os.walk(cgroup, topdown=False):
        with contextlib.suppress(OSError):
            os.rmdir(folder)
    return not cgroup.exists()
