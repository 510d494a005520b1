"""Go's records of allocations and waits: right where they can be read, and in `coverage` where they cannot."""

import re

import pytest

from support.go import go_program
from support.paths import workload

pytestmark = pytest.mark.root


def record(quartet, *arguments, program=None):
    target = quartet.processes.start_ready(program or go_program(quartet, "go_incidents"), *arguments)
    recorder = quartet.start_recorder("-p", target.pid, "--control", "unix:control", period="1m")
    recorder.process.wait_until((quartet.processes.folder / "control").exists, "the control socket")
    assert quartet.run("ctl", "--control", "unix:control", "ping").returncode == 0
    target.send()
    target.wait_for_output("done")
    return recorder.stop(), target.figures


def gaps(batches, profile, words, **fields):
    return [gap for gap in batches.coverage(profile=profile, **fields) if words in gap["reason"]]


def counts_queues(figures):
    """An older Go's mutex records have one of the four waiters."""
    return figures["release"] >= 22


def goroutine_waits(batches):
    """Without the threads' waits for the runtime's own locks."""
    return batches.samples("lock").not_under(re.compile(r"^runtime\.futex"))


def test_a_convoy_with_profiling_off_is_not_measured(quartet):
    batches, _ = record(quartet, "convoy")
    (gap,) = gaps(batches, "lock", "sync.Mutex", state="none")
    assert "SetMutexProfileFraction" in gap["remedy"]
    assert batches.samples("offcpu").under("main.quote").labelled(wait="lock").total("task_wait")
    assert not batches.coverage(profile="alloc")


def test_the_unlocker_is_the_holder_and_not_the_waiter(quartet, assert_close, assert_share):
    batches, figures = record(quartet, "convoy", "mutex")
    waits = goroutine_waits(batches)
    assert len(waits.under("[waiting goroutines]")) == len(waits)
    held = waits.labelled(holder="main.reloadPrices")
    assert_share("held by the unlocker", held, waits, "delay", 0.7)
    assert all(
        "main.convoy;main.queueBehind;main.reloadPrices" in stack for stack in held.totals_by("holder_stack", "delay")
    )
    assert gaps(batches, "lock", "which functions waited", state="partial")
    assert bool(gaps(batches, "lock", "before Go 1.22")) != counts_queues(figures)
    assert_close("delay", waits.total("delay"), figures["waited"] / (1 if counts_queues(figures) else 4), 0.1)


@pytest.mark.parametrize("profiles", [["block"], ["block", "mutex"]], ids="+".join)
def test_block_records_give_the_waiters_and_no_wait_counts_twice(quartet, assert_close, assert_share, profiles):
    batches, figures = record(quartet, "convoy", *profiles)
    waits = goroutine_waits(batches)
    assert_close("delay", waits.total("delay"), figures["waited"], 0.05)
    assert_close("delay of three in four", waits.under("main.quote").total("delay"), figures["waited"] * 3 / 4, 0.1)
    assert_close("delay of the fourth", waits.under("main.order").total("delay"), figures["waited"] / 4, 0.15)
    if "mutex" in profiles:
        assert_share("held by the unlocker", waits.labelled(holder="main.reloadPrices"), waits, "delay", 0.6)
        assert not gaps(batches, "lock", "is off")
    else:
        assert not waits.labelled(holder="main.reloadPrices")
        assert gaps(batches, "lock", "which functions held", state="partial")


def test_a_waiter_never_gets_the_holder_of_another_lock(quartet, assert_close):
    batches, figures = record(quartet, "two-locks", "block", "mutex")
    waits = goroutine_waits(batches)
    assert_close("delay", waits.total("delay"), figures["waited"], 0.05)
    if counts_queues(figures):
        assert waits.under("main.quote").labelled(holder="main.reloadPrices").total("delay") > figures["waited"] / 5
    crossed = waits.under("main.writeLog").labelled(holder="main.reloadPrices").total("delay")
    crossed += waits.under("main.quote").labelled(holder="main.rotateLog").total("delay")
    assert crossed < figures["waited"] / 50
    assert gaps(batches, "lock", "who waited for whom", state="partial")


# The shell outlives the program by more than Quartet remembers an ended process, all within one window.
@pytest.mark.parametrize("wrapper", [[], ["sh", "-c", '"$@"; sleep 4.2', "sh"]], ids=["launched", "early-child"])
def test_a_program_that_allocates_and_exits_is_read_before_it_does(quartet, assert_close, wrapper):
    batches, figures = quartet.record([*wrapper, go_program(quartet, "go_incidents"), "burst"], period="1m")
    allocations = batches.samples("alloc").under("main.burst")
    # 400 samples are within 15% at three standard deviations, and a loaded machine may delay the last reading.
    assert_close("allocated", allocations.total("alloc_space"), figures["allocated"], 0.25)
    assert gaps(batches, "alloc", "last moments", state="partial", comm="go_incidents")
    if wrapper:
        assert allocations.total("inuse_space") == 0


def test_a_short_program_without_sampling_has_its_page_faults(quartet, assert_close):
    batches, _ = quartet.record([go_program(quartet, "go_unsampled")])
    (gap, *_) = gaps(batches, "alloc", "sampling is off", state="none")
    assert "net/http/pprof" in gap["remedy"]
    assert batches.samples("alloc").total("touched_space") > 0
    assert batches.samples("alloc").total("alloc_space") == 0


def test_records_past_the_budget_keep_their_values(quartet, assert_close):
    batches, figures = record(quartet, "paths")
    assert_close("allocated", batches.samples("alloc").total("alloc_space"), figures["allocated"], 0.01)
    assert batches.samples("alloc").under("main.descend")
    assert gaps(batches, "alloc", "[overflow]", state="partial")


def test_a_huge_table_costs_a_small_program_beside_it_nothing(quartet, processes, assert_close, note):
    huge = processes.start_ready(go_program(quartet, "go_incidents"), "huge")
    shell = processes.start_ready("sh", "-c", 'echo ready; read _; "$0" 1500; echo done; read _', workload("cpu_split"))
    recorder = quartet.attach([huge, shell])
    huge.send()
    huge.wait_for_output("done")
    shell.send()
    shell.wait_for_output("done")
    recorder.wait_for_batches(len(recorder.batches) + 2)
    batches = recorder.stop()

    small = batches.samples("cpu").labelled(comm="cpu_split")
    truth = sum(shell.figures[f"burn_{size}.cpu"] for size in ("large", "medium", "small"))
    assert_close("the small one", small.under("main").total("cpu"), truth, 0.03, small.describe("cpu"))
    assert batches.counter("cpu", "lost") == batches[-1].counter("profiler", "tracker_timeouts") == 0
    allocated = batches.samples("alloc").labelled(pid=huge.pid).total("alloc_space")
    assert_close("the huge one", allocated, huge.figures["allocated"], 0.01)
    delays_ms = [((batch.folder / "batch.json").stat().st_mtime_ns - batch.end_ns) // 10**6 for batch in batches]
    note(f"batches were written this many milliseconds after their windows: {delays_ms}")


def test_what_c_code_allocates_is_not_measured(quartet, processes):
    batches = quartet.attach(processes.start_ready(go_program(quartet, "go_c_heap"))).stop()
    assert gaps(batches, "alloc", "its C code", state="partial")


@pytest.mark.parametrize("unknown", ["release", "table"])
def test_an_unknown_go_gives_no_numbers(quartet, unknown):
    image = bytearray(go_program(quartet, "go_incidents").read_bytes())
    if unknown == "release":
        at = re.search(rb"\xff Go buildinf:.{19}go1\.", image, re.DOTALL).end()
        image[at : at + 2] = b"99"
    else:
        # The runtime checks its table's magic number, but not the name of the section that Quartet finds it by.
        image = image.replace(b".gopclntab\0", b".gonewtabl\0")
    program = quartet.processes.folder / "from_the_future"
    program.write_bytes(image)
    program.chmod(0o755)
    batches, _ = record(quartet, "convoy", "block", "mutex", program=program)
    assert gaps(batches, "alloc", "this release of Go", state="none")
    assert gaps(batches, "lock", "this release of Go", state="none")
    assert bool(gaps(batches, "cpu", "function table", state="partial")) == (unknown == "table")
    assert batches.samples("alloc").total("alloc_space") == 0
    assert not batches.samples("lock").under("[waiting goroutines]")
