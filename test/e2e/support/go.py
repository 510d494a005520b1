"""The Go workloads, built by the Go under test."""

import os
from pathlib import Path

from support.paths import workload
from support.quartet import Quartet

SOURCES = {
    "go_plain": ["go/service.go"],
    "go_stripped": ["go/service.go", "-ldflags=-s -w", "-buildmode=pie"],
    "go_tasks": ["go/tasks.go", "-ldflags=-s -w", "-buildmode=pie"],
    "go_growth": ["stacks/growth.go", "-ldflags=-s -w"],
    "go_with_c": ["go/with_c.go"],
    "go_incidents": ["go_records/incidents.go", "-ldflags=-s -w"],
    "go_unsampled": ["go_records/unsampled.go"],
    "go_pauses": ["causes/pauses.go", "-ldflags=-s -w"],
    "go_turns": ["context/turns.go", "-ldflags=-s -w"],
    "go_turns_pie": ["context/turns.go", "-buildmode=pie"],
    "go_turns_external": ["context/turns.go", "-buildmode=pie", "-ldflags=-linkmode=external"],
    "go_c_heap": ["go_records/c_heap.go"],
}


def go_program(quartet: Quartet, name: str) -> Path:
    """As the build made it, or with the compiler that QUARTET_TEST_GO names."""
    compiler = os.environ.get("QUARTET_TEST_GO")
    if not compiler:
        return workload(name)
    source, *flags = SOURCES[name]
    path = Path(__file__).parents[2] / "workloads" / source
    quartet.processes.output(compiler, "build", "-o", name, *flags, path, env={"CC": "gcc", "CGO_ENABLED": 1})
    return quartet.processes.folder / name
