"""Processes with more than one runtime, and which runtimes' BPF programs are in the kernel."""

import ctypes
import platform
import re
import shutil
from pathlib import Path

import pytest

from support.batches import Batches
from support.javas import JAVAS, compile_java
from support.paths import ROOT
from support.processes import wait_until
from support.pythons import PYTHONS

pytestmark = pytest.mark.root
only_x86_64 = pytest.mark.skipif(
    platform.machine() != "x86_64", reason="only on x86-64 does a walk get past Go or Java"
)

WORKLOADS = ROOT / "test/workloads"
POLYGLOT = WORKLOADS / "python/polyglot.py"
PYTHON = PYTHONS[0]
PROGRAM_TABLE = 3  # BPF_MAP_TYPE_PROG_ARRAY


def share_in_order(samples, sample_type, chain):
    """Of those with the chain's last function, the share that has just these of its functions, callers first."""
    inside = samples.under(chain[-1])
    whole = inside.where(lambda sample: [name for name in reversed(sample.names) if name in chain] == chain)
    return whole.total(sample_type) / inside.total(sample_type)


def build_go_library(quartet):
    library = quartet.processes.folder / "libspin.so"
    quartet.processes.output(
        "go", "build", "-buildmode=c-shared", "-o", library, WORKLOADS / "go/library.go", timeout_s=600
    )
    return library


@pytest.mark.tools("go", "cc")
def test_a_go_librarys_allocations_stand_beside_those_of_malloc(quartet, assert_close):
    recorder = quartet.start_recorder(command=[PYTHON, POLYGLOT, "allocate", build_go_library(quartet)])
    recorder.process.wait_for_output("ready")
    recorder.fresh_batch()
    recorder.process.send()
    allocations = recorder.finish().samples("alloc")
    in_go = allocations.under("main.Allocate")
    assert_close("Go's bytes", in_go.labelled(source="go").total("alloc_space"), 64 << 20, 0.05)
    in_python = allocations.without(in_go).under("allocate")
    assert_close("Python's bytes", in_python.labelled(source="python").total("alloc_space"), 32 << 20, 0.1)


@only_x86_64
@pytest.mark.tools("go", "cc")
def test_python_that_calls_go_has_both_in_one_stack(quartet):
    batches, _ = quartet.record([PYTHON, POLYGLOT, "go", build_go_library(quartet)], "-F", 499)
    chain = ["<module>", "call_go", "ffi_call", "crosscall2", "main.Spin", "main.churn"]
    assert share_in_order(batches.samples("cpu"), "cpu", chain) > 0.9, batches.samples("cpu").describe("cpu")
    # A thread waits on a stack of Go's own, which does not lead back to the interpreter.
    naps = batches.samples("offcpu").under("nap_in_go")
    assert share_in_order(naps, "off_cpu", ["<module>", "nap_in_go", "runtime.mcall", "runtime.futex"]) > 0.9


@only_x86_64
@pytest.mark.tools("cc")
def test_python_and_java_that_call_each_other_alternate_in_one_stack(quartet):
    folder = quartet.processes.folder
    jvm = compile_java(quartet.processes, JAVAS[0], WORKLOADS / "java/Guest.java").parent.parent / "lib/server"
    library = folder / "libhost_jvm.so"
    sources = [WORKLOADS / "java/host_jvm.c", jvm / "libjvm.so"]
    quartet.processes.output("cc", "-O2", "-shared", "-fPIC", *sources, f"-Wl,-rpath,{jvm}", "-o", library)
    recorder = quartet.start_recorder("-F", 499, command=[PYTHON, POLYGLOT, "java", library, folder])
    recorder.process.wait_for_output("ready")
    # Until the rules for a path are loaded its stacks wait in the buffer, which has room for fifty of these deep ones.
    quiet = recorder.fresh_batch()
    recorder.process.send()
    recorder.process.wait_for_output("descended")
    last = recorder.fresh_batch()
    recorder.process.send()
    batches = recorder.finish()
    chain = ["<module>", "call_java", "Guest.callBack", "Guest.enterHost", "call_java_again", "Guest.work"]
    assert share_in_order(batches.samples("cpu").under("Guest.work"), "cpu", [*chain, "Guest.churn"]) > 0.9
    assert share_in_order(batches.samples("offcpu"), "off_cpu", [*chain, "Guest.nap"]) > 0.9

    early = batches.samples("cpu").under("descend_early", "Guest.descend")
    unmarked = early.without(early.rooted_at(re.compile(r"^\[unwind failed")))
    assert unmarked == unmarked.rooted_at("_start").under("<module>", *["descend"] * 451, "Guest.descend")

    later = Batches(batch for batch in batches if quiet.seq < batch.seq <= last.seq)
    deep = later.samples("cpu").under("Guest.descend")
    whole = deep.under("<module>", *["descend"] * 451, *["Guest.descend"] * 101)
    assert whole.total("cpu") > 0.8 * deep.total("cpu"), deep.describe("cpu")
    # Together these have more words than one runtime may have, and still they need no copy.
    others = later.counter("cpu", "samples") - deep.total("samples")
    assert later.counter("cpu", "unwound_on_host") < others + deep.total("samples") / 2


def programs_in_tables(pid):
    """For each of that process's tables of BPF programs, how many the kernel says that it has."""
    libbpf = ctypes.CDLL("libbpf.so.1")
    counts = []
    for path in Path(f"/proc/{pid}/fdinfo").iterdir():
        try:
            fields = {name: int(number) for name, number in re.findall(r"(\w+):\s+(\d+)\n", path.read_text())}
        except FileNotFoundError:
            continue
        if fields.get("map_type") != PROGRAM_TABLE:
            continue
        with open(libbpf.bpf_map_get_fd_by_id(fields["map_id"]), "rb") as table:
            keys = [ctypes.byref(ctypes.c_uint32(key)) for key in range(fields["max_entries"])]
            value = ctypes.byref(ctypes.c_uint32())
            counts.append(sum(libbpf.bpf_map_lookup_elem(table.fileno(), key, value) == 0 for key in keys))
    return counts


def test_a_runtime_is_in_the_kernel_only_once_a_process_needs_it(quartet):
    script = 'echo ready; read -r line; "$INTERPRETER" -c "while True: pass"'
    shell = quartet.processes.start_ready("sh", "-c", script, env={"INTERPRETER": PYTHON})
    recorder = quartet.attach(shell, "--engine", "bpf")
    assert set(programs_in_tables(recorder.process.pid)) == {0}

    shell.send("")
    wait_until(lambda: set(programs_in_tables(recorder.process.pid)) == {1}, "Python's programs, and no others")
    recorder.process.wait_until(lambda: recorder.batches.samples("cpu").under("<module>"), "Python's frames")
    recorder.stop()


@pytest.mark.parametrize("way", ["by_name", "by_first_line"])
def test_a_launched_script_has_its_frames_from_the_start(quartet, way):
    script = quartet.processes.folder / "brief"
    script.write_text(f"#!{shutil.which(PYTHON)}\nsum(range(10000000))\n")
    script.chmod(0o755)
    command = [PYTHON, "brief"] if way == "by_name" else ["env", "./brief"]
    recorder = quartet.start_recorder("--engine", "bpf", "-F", 1999, command=command)
    batches = recorder.finish()
    assert batches.samples("cpu").under("<module>")
    assert not [gap for gap in batches.coverage() if "BPF programs" in gap["reason"]]
