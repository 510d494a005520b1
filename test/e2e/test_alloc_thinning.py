"""Programs that allocate faster than their samples could be taken without harm."""

import os
import signal
import sys

import pytest

from support.paths import ROOT, SHIM, workload

pytestmark = pytest.mark.root

# A whole flood fits one time slice, so the buffer must hold its samples until Quartet gets a CPU.
ALLOC_ONLY = ["--profiles", "alloc", "--max-memory", "1GiB"]
BUFFERS = 1_000_000


def assert_samples_are_bounded(batches, processes=1):
    """docs/allocation.md: 100 a second, and a burst, which is this long with a few floods."""
    seconds = (batches[-1].end_ns - batches[0].start_ns) / 1e9
    assert batches.counter("alloc", "lost") == 0
    assert batches.counter("alloc", "samples") < processes * (100 * seconds + 3000)


def finish_flood(target):
    target.send()
    target.wait_until(lambda: "leaked" in target.figures, "the end of the flood")
    return target.figures


def assert_live_heap_is_whole(live, figures, assert_close):
    # 1,000 kept buffers are about 860 samples, with a standard error of 1.3%.
    both = figures["kept"] + figures["leaked"]
    assert_close("in use", live.total("inuse_space"), both, 0.06, live.describe("inuse_space"))
    assert_close("objects in use", live.total("inuse_objects"), both >> 20, 0.08)
    assert not live.under("[before attach]")


@pytest.mark.parametrize("threads", [1, 4])
def test_a_flood_takes_few_samples_and_keeps_its_bytes_and_its_live_heap(quartet, assert_close, threads):
    command = [workload("thinning_flood"), threads, BUFFERS // threads]
    recorder = quartet.start_recorder(*ALLOC_ONLY, command=command)
    recorder.wait_for_batches(1)
    figures = finish_flood(recorder.process)
    running = recorder.wait_for_batches(len(recorder.batches) + 2)[-1]
    recorder.process.send()
    batches = recorder.finish()

    assert_samples_are_bounded(batches)
    assert_close("taken", batches.samples("alloc").under("take_buffer").total("alloc_space"), figures["taken"], 0.03)
    for batch in (running, batches[-1]):
        live = batch.samples("alloc")
        assert_live_heap_is_whole(live, figures, assert_close)
        # A five-thousandth of the garbage, in blocks of the same size.
        assert_close("leak", live.under("leak").total("inuse_space"), figures["leaked"], 0.15)


def heap_gaps(batch, words):
    return [gap for gap in batch.manifest["coverage"] if gap["profile"] == "alloc" and words in gap["reason"]]


@pytest.mark.parametrize("is_killed", [False, True])
def test_a_thinned_heap_at_exit_is_in_coverage_only_if_the_process_was_killed(quartet, is_killed):
    recorder = quartet.start_recorder(*ALLOC_ONLY, command=[workload("thinning_flood"), 1, BUFFERS, "tidy"])
    figures = finish_flood(recorder.process)
    if is_killed:
        os.kill(figures["pid"], signal.SIGKILL)
    else:
        recorder.process.send()
    assert bool(recorder.process.wait()) == is_killed
    batches = recorder.batches
    assert bool(heap_gaps(batches[-1], "its heap at exit")) == is_killed
    assert not heap_gaps(batches[-1], "[unsampled]")


def test_a_leak_that_got_no_stack_is_in_coverage(quartet):
    recorder = quartet.start_recorder(*ALLOC_ONLY, command=[workload("thinning_flood"), 1, BUFFERS, "rare"])
    finish_flood(recorder.process)
    recorder.process.send()
    last = recorder.finish()[-1]
    unsampled = last.samples("alloc").under("[unsampled]").total("inuse_space")
    # Of 50 blocks, one may be picked by chance, and then names the others of its pool.
    assert unsampled + last.samples("alloc").under("take_buffer").total("inuse_space") > 30 << 20
    assert bool(heap_gaps(last, "[unsampled]")) == (unsampled >= 16 << 20)


def test_the_perf_engine_reads_a_thinned_heap(quartet, processes, assert_close):
    target = processes.start_ready(workload("thinning_flood"), 1, BUFFERS, env={"LD_PRELOAD": SHIM})
    recorder = quartet.attach(target, *ALLOC_ONLY, "--engine", "perf")
    figures = finish_flood(target)
    batches = recorder.stop()
    # Each record has a copy of the stack, so on a busy machine the first burst can overflow its buffer.
    assert 0 < batches.counter("alloc", "samples") + batches.counter("alloc", "lost") < 10_000
    live = batches[-1].samples("alloc")
    assert_close("in use", live.total("inuse_space"), figures["kept"] + figures["leaked"], 0.06)


def test_it_needs_no_system_call_and_no_time_stamp_counter(quartet, assert_close):
    recorder = quartet.start_recorder(*ALLOC_ONLY, command=[workload("thinning_flood"), 1, BUFFERS, "seccomp"])
    figures = finish_flood(recorder.process)
    recorder.process.send()
    batches = recorder.finish()
    assert_samples_are_bounded(batches)
    assert_close("taken", batches.samples("alloc").under("take_buffer").total("alloc_space"), figures["taken"], 0.03)


def test_it_finds_its_clock_under_musl(quartet, assert_close):
    recorder = quartet.start_recorder(*ALLOC_ONLY, command=[workload("thinning_flood_musl"), 1, 40_000])
    figures = finish_flood(recorder.process)
    recorder.process.send()
    batches = recorder.finish()
    assert_samples_are_bounded(batches)
    assert_close("taken", batches.samples("alloc").under("take_buffer").total("alloc_space"), figures["taken"], 0.03)


def test_a_child_that_is_forked_after_a_flood_has_its_own_bytes(quartet, assert_close):
    recorder = quartet.start_recorder(*ALLOC_ONLY, command=[workload("thinning_flood"), 1, BUFFERS, "fork"])
    figures = finish_flood(recorder.process)
    recorder.process.send()
    batches = recorder.finish()
    assert_samples_are_bounded(batches, processes=2)
    taken = batches.samples("alloc").under("take_buffer").totals_by("pid", "alloc_space")
    assert len(taken) == 2
    for pid, measured in taken.items():
        assert_close("child" if pid == figures["child"] else "parent", measured, figures["taken"], 0.03)


def test_blocks_that_were_thinned_before_the_attach_are_in_the_live_heap(quartet, processes, assert_close):
    target = processes.start_ready(workload("thinning_flood"), 1, BUFFERS, env={"LD_PRELOAD": SHIM})
    figures = finish_flood(target)
    live = quartet.attach(target, *ALLOC_ONLY).stop()[0].samples("alloc")
    assert {sample.names[0] for sample in live} <= {"[before attach]", "[unsampled]"}
    assert_close("in use", live.total("inuse_space"), figures["kept"] + figures["leaked"], 0.06)


def test_an_interval_below_the_default_is_never_thinned(quartet):
    options = [*ALLOC_ONLY, "--alloc-interval", "16k"]
    recorder = quartet.start_recorder(*options, command=[workload("thinning_flood"), 1, 10_000])
    figures = finish_flood(recorder.process)
    recorder.process.send()
    batches = recorder.finish()
    assert batches.counter("alloc", "samples") + batches.counter("alloc", "lost") >= 10_000
    assert batches[-1].samples("alloc").total("inuse_space") >= figures["kept"] + figures["leaked"]


def test_an_asyncio_echo_keeps_its_bytes(quartet, assert_close):
    batches, figures = quartet.record([sys.executable, ROOT / "test/workloads/thinning/echo.py", 2000], *ALLOC_ONLY)
    assert_samples_are_bounded(batches)
    # The sampler's own error, for a machine so busy that few reads are made.
    margin = max(0.03, 4 * (512 * 1024 / figures["bytes"]) ** 0.5)
    read = batches.samples("alloc").under("_SelectorSocketTransport._read_ready")
    assert_close(
        "read", read.total("alloc_space"), figures["bytes"], margin, batches.samples("alloc").describe("alloc_space")
    )


@pytest.mark.parametrize("engine", ["bpf", "perf"])
def test_the_samplers_time_is_not_charged_to_the_function_that_allocates(quartet, engine):
    # With every block probed, nearly all of the time is the probe's.
    options = ["--profiles", "cpu,alloc", "--alloc-interval", "16k", "--engine", engine]
    recorder = quartet.start_recorder(*options, command=[workload("thinning_flood"), 1, 100_000])
    recorder.wait_for_batches(1)
    finish_flood(recorder.process)
    recorder.process.send()
    cpu = recorder.finish().samples("cpu")
    probe = cpu.under("flood").at("[allocation sampler]")
    assert probe.total("cpu") > 4 * cpu.under("flood").without(probe).total("cpu"), cpu.describe("cpu")
    ranking = quartet.run("report", "--long", recorder.output).stdout.partition("\nCPU: ")[2].splitlines()
    assert ranking[1].split()[3:5] == ["[allocation", "sampler]"], ranking
    assert not cpu.under("quartet_alloc_marker_v1")
