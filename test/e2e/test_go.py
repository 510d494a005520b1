"""Go programs, attached while running, against their own clocks, statistics and profiler."""

import platform
import re
from collections import Counter
from pathlib import Path

import pytest

from support.batches import Batches
from support.go import go_program
from support.pprof import read_profile

pytestmark = pytest.mark.root
x86_only = pytest.mark.skipif(platform.machine() != "x86_64", reason="needs x86-64; see docs/runtimes.md")
SWITCHES = [("clock", "time.now"), ("collect", "runtime.systemstack")]


def record(quartet, program, mode, seconds, *options):
    target = quartet.processes.start_ready(go_program(quartet, program), mode, seconds)
    recorder = quartet.start_recorder("-p", target.pid, "--control", "unix:control", *options)
    recorder.process.wait_until((quartet.processes.folder / "control").exists, "the control socket")
    assert quartet.run("ctl", "--control", "unix:control", "ping").returncode == 0
    target.send()
    target.wait_for_output("done")
    return recorder.stop(), target.figures


@pytest.mark.parametrize("program", ["go_plain", "go_stripped"])
def test_the_chain_has_names_lines_and_inlined_functions(quartet, assert_share, program):
    batches, _ = record(quartet, program, "chain", 0.6, "-F", 997)
    everything = batches.samples("cpu")
    # The monitor's thread runs no Go code of the program, and is charged whatever a hypervisor takes to wake it.
    monitor = everything.rooted_at("runtime.mstart").under("runtime.sysmon")
    samples = everything.not_under("runtime.sysmon")
    assert len(+monitor.totals_by("tid", "samples")) <= 1
    assert monitor.total("samples") + samples.total("samples") == everything.total("samples")
    # The scheduler preempts by the clock, so its share grows as a busy machine gives the program less.
    scheduler = samples.rooted_at(re.compile(r"^runtime\.(mcall|mstart)$")).not_under(re.compile(r"^main\."))
    samples = samples.without(scheduler)
    chain = samples.rooted_at("runtime.goexit").under(
        "main.main", "main.serve", "main.handle", "main.parse", "main.mix"
    )
    assert chain.total("samples") > 300
    assert_share("with the chain", chain, samples, "samples", 0.95)
    frame = next(frame for frame in chain[0].frames if frame.name == "main.handle")
    assert "parse()" in Path(frame.file).read_text().splitlines()[frame.line - 1]


def on_system_stack(batches, inner):
    return batches.samples("cpu").under(inner).not_under(re.compile(r"^runtime\.(mstart|mcall|bg|gcBg)"))


@x86_only
@pytest.mark.parametrize(("mode", "inner"), SWITCHES)
def test_stacks_lead_from_the_system_stack_back_to_the_goroutine(quartet, assert_share, mode, inner):
    batches, _ = record(quartet, "go_stripped", mode, 0.6, "-F", 997)
    switched = on_system_stack(batches, inner)
    assert switched.total("samples") > 20
    assert_share("reach main", switched.under("main.main", inner), switched, "samples", 0.95)


@x86_only
def test_a_stacks_growth_is_under_the_function_that_needed_the_room(quartet, assert_share):
    batches, _ = quartet.record([go_program(quartet, "go_growth")], "--profiles", "cpu", "-F", 997)
    growing = batches.samples("cpu").under("runtime.newstack", "runtime.copystack")
    assert growing.total("samples") > 150
    placed = growing.rooted_at("runtime.goexit").under("main.deepen", "runtime.morestack", "runtime.newstack")
    assert_share("under main.deepen", placed, growing, "samples", 0.9)
    assert 0.6 < placed.under("main.often").total("samples") / placed.total("samples") < 0.9


@x86_only
@pytest.mark.parametrize("engine", ["bpf", "perf"])
def test_growth_in_a_copied_stack_has_its_callers_or_is_marked(quartet, processes, engine):
    """Only the BPF engine can copy the goroutine's stack too. A frozen recorder gets nothing but copies."""
    target = processes.start_ready(go_program(quartet, "go_growth"), "briefly")
    recorder = quartet.attach(target, "--engine", engine, "--profiles", "cpu", "-F", 199)
    with recorder.frozen():
        target.send()
        target.wait_for_output("done")
    growing = recorder.stop().samples("cpu").under("runtime.newstack", "runtime.copystack")
    placed = growing.rooted_at("runtime.goexit").under("runtime.morestack", "runtime.newstack")
    marked = growing.rooted_at(re.compile(r"^\[(unwind failed|truncated)"))
    assert len(placed) + len(marked) == len(growing), growing.describe("samples")
    assert (placed.under("main.deepen") if engine == "bpf" else marked).total("samples") > 3, growing.describe(
        "samples"
    )


@x86_only
@pytest.mark.parametrize(("mode", "inner"), SWITCHES)
def test_stacks_lead_back_to_the_goroutine_before_any_rule_is_loaded(quartet, processes, mode, inner):
    """Nobody empties a frozen recorder's ring, which holds the stack copies of about 35 samples."""
    batches = Batches()
    for _ in range(3):
        target = processes.start_ready(go_program(quartet, "go_stripped"), mode, 0.1, env={"GOMAXPROCS": 1})
        recorder = quartet.attach(target, "--engine", "bpf", "--profiles", "cpu", "-F", 199)
        with recorder.frozen():
            target.send()
            target.wait_for_output("done")
        batches += recorder.stop()
    switched = on_system_stack(batches, inner)
    assert switched.under("main.main", inner)
    assert not switched.under("[unwind failed: unreadable stack]"), switched.describe("samples")


@x86_only
def test_go_and_c_are_in_one_stack_and_missing_records_are_explained(quartet, processes, assert_share):
    def in_c(batches):
        return batches.samples("cpu").under(re.compile("^checksum"))

    recorder = quartet.attach(processes.start_ready(go_program(quartet, "go_with_c")), "-F", 997)
    recorder.process.wait_until(lambda: in_c(recorder.batches).total("samples") > 300, "enough samples")
    batches = recorder.stop()
    samples = in_c(batches)
    both = samples.under("main.main", "main.store", "runtime.asmcgocall", "verify", re.compile("^checksum"))
    assert_share("with both languages", both, samples, "samples", 0.95)
    assert all("sampling is off" in gap["reason"] for gap in batches.coverage(profile="alloc"))
    assert len(batches.coverage(profile="alloc", state="none")) == len(batches)


@pytest.mark.parametrize("program", ["go_plain", "go_stripped"])
def test_allocations_match_the_runtimes_statistics(quartet, assert_close, program):
    batches, figures = record(quartet, program, "allocate", 0)
    samples = batches.samples("alloc")
    assert set(samples.totals_by("source", "alloc_space")) == {"go"}
    assert_close("allocated", samples.total("alloc_space"), figures["allocated"], 0.1)
    live = batches[-1].samples("alloc").under("main.allocate", "main.leak")
    assert_close("leaked", live.total("inuse_space"), figures["leaked"], 0.15)
    churn = max(samples.under("main.churn"), key=lambda sample: sample.values["alloc_space"])
    assert [name for name in churn.names if name.startswith("main.")] == [
        "main.smallBuffer",
        "main.churn",
        "main.allocate",
        "main.main",
    ]


def test_mutex_records_are_lock_time_and_not_off_cpu_time(quartet, assert_close):
    batches, figures = record(quartet, "go_stripped", "contend", 1)
    assert_close(
        "delay", batches.samples("lock").labelled(holder="main.holdLedger").total("delay"), figures["waited"], 0.1
    )
    assert batches.samples("offcpu").labelled(wait="lock").total("off_cpu") < figures["waited"] / 10


def test_a_sleep_is_under_its_function(quartet, assert_close):
    batches, figures = record(quartet, "go_stripped", "sleep", 0.7)
    assert_close(
        "slept",
        batches.samples("offcpu").under("main.main", "main.sleepInKernel").total("off_cpu"),
        figures["slept"],
        0.1,
    )


@x86_only
@pytest.mark.alone
def test_top_functions_match_gos_own_profiler_whose_signal_handler_keeps_its_callers(quartet, note, assert_share):
    batches, _ = record(quartet, "go_stripped", "own-profile", 8, "-F", 1999, "--profiles", "cpu")

    def shares(samples):
        counts, total = Counter(), samples.total("cpu")
        for sample in samples:
            # Go's signal often arrives right after its preemption signal, and then sees the code that that one set up.
            leaf = next(name for name in [*sample.user_names, "[kernel]"] if name != "runtime.asyncPreempt")
            counts[leaf] += sample.values["cpu"] / total
        return counts

    ours = batches.samples("cpu")
    theirs = read_profile(quartet.processes.folder / "own.pprof").samples
    gaps = {name: shares(ours)[name] - share for name, share in shares(theirs).most_common(10)}
    note(", ".join(f"{name} {gap * 100:+.1f}" for name, gap in gaps.items()) + " (limit 3 points)")
    assert max(map(abs, gaps.values())) <= 0.03
    handling = ours.under("runtime.sigtramp")
    assert_share("handlers with a root", handling.not_under(re.compile(r"^\[unwind failed")), handling, "samples", 0.8)
