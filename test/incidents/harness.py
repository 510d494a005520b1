"""Stages incidents. docs/development.md says how to add one."""

import importlib
import json
import os
import shutil
import socket
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from support.isolation import Cgroup
from support.paths import QUARTET, Unavailable
from support.processes import GO_TIMEOUT_S, Process, Processes

HERE = Path(__file__).resolve().parent
SERVICES = HERE / "services"
PYTHON = "/usr/bin/python3"  # the distribution's, which has its packages


class Scene:
    """One run of a service: with its fault if `faulty`, and otherwise healthy and lightly loaded."""

    def __init__(self, processes: Processes, cgroup: Cgroup, faulty: bool) -> None:
        self.processes = processes
        self.folder = processes.folder
        self.faulty = faulty
        self.port = free_port()
        self._cgroup = cgroup
        # Otherwise a busy machine would starve every service, healthy or not.
        weight, most = ("cpu.weight", 10_000) if cgroup.version == 2 else ("cpu.shares", 100_000)
        (cgroup.path / weight).write_text(str(most))
        if cgroup.version == 2:
            (cgroup.path / "cgroup.subtree_control").write_text("+cpu")
        self.service_cgroup = cgroup.child("service")

    def need(self, *things: str) -> None:
        """Skips the incident unless these commands or absolute paths exist."""
        for thing in things:
            if not (Path(thing).exists() if thing.startswith("/") else shutil.which(thing)):
                raise Unavailable(f"needs {thing}")

    def build(self, *command: object) -> None:
        """Runs a compiler in the scene's folder."""
        self.need(str(command[0]))
        self.processes.output(*command, timeout_s=GO_TIMEOUT_S)

    def serve(self, *command: object, listens: bool = True, **env: object) -> Process:
        """Starts the service in `service_cgroup`, with PORT and FAULTY (1 or 0) set, and waits for its port."""
        self.need(str(command[0]))
        env = {"PORT": self.port, "FAULTY": int(self.faulty), "PYTHONDONTWRITEBYTECODE": 1, **env}
        service = self.processes.start(*self.service_cgroup.prefix, *command, env=env)
        if listens:
            service.wait_until(lambda: is_listening(self.port), "its port")
        return service

    def beside(self, *command: object) -> Process:
        """Starts a process that is not profiled."""
        return self.processes.start(*self._cgroup.child("others").prefix, *command)

    def backend(self, delay_s: float) -> int:
        """The port of an HTTP server that is not profiled, and answers any request after this delay."""
        port = free_port()
        self.beside(sys.executable, HERE / "backend.py", port, delay_s).wait_for_output("ready\n")
        return port

    def load(self, path: str, rate: float, clients: int = 8, warm_up: int = 3) -> None:
        """GETs the path `rate` times a second, with at most `clients` open. Returns after `warm_up` replies."""
        load = self.beside(sys.executable, HERE / "load.py", self.port, path, rate, clients, warm_up)
        load.wait_for_output("ready\n")


Stage = Callable[[Scene], Process | Sequence[Process]]


@dataclass(frozen=True)
class Incident:
    stage: Stage
    kind: str
    function: str
    inject: bool


INCIDENTS: dict[str, Incident] = {}


def incident(kind: str, function: str, inject: bool = False) -> Callable[[Stage], Stage]:
    """Registers a function that stages a scene and returns the processes to attach to. `function` is a glob."""

    def register(stage: Stage) -> Stage:
        assert stage.__name__ not in INCIDENTS
        INCIDENTS[stage.__name__] = Incident(stage, kind, function, inject)
        return stage

    return register


def all_incidents() -> dict[str, Incident]:
    for path in sorted((HERE / "cases").glob("*.py")):
        importlib.import_module(f"cases.{path.stem}")
    return INCIDENTS


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def is_listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def findings_of(case: Incident, scene: Scene) -> tuple[list[dict[str, Any]], str]:
    """Attaches with default settings for 5 s, or five windows for a leak. Returns the findings and the summary."""
    targets = case.stage(scene)
    pids = ",".join(str(target.pid) for target in ([targets] if isinstance(targets, Process) else targets))
    output = scene.folder / "batches"
    options = ["-d", "25s" if case.kind == "leak" else "5s", *(["--inject"] if case.inject else [])]
    scene.beside(QUARTET, "record", "-p", pids, "-o", output, *options).finish()
    if kept := os.environ.get("INCIDENT_RECORDINGS"):
        copy = Path(kept, f"{case.stage.__name__}-{'faulty' if scene.faulty else 'healthy'}")
        shutil.rmtree(copy, ignore_errors=True)
        shutil.copytree(output, copy)
    report = json.loads(scene.processes.output(QUARTET, "report", "--format", "json", output))
    return report["findings"], scene.processes.output(QUARTET, "report", output)
