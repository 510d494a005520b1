"""Python frames in all four profiles."""

import os
import re
import signal
from itertools import product

import pytest

from support.paths import ROOT, Unavailable, line_with
from support.pythons import PYTHONS, describe_python

pytestmark = pytest.mark.root

WORKLOADS = ROOT / "test/workloads/python"
SHOP = WORKLOADS / "shop.py"
ACTS = ["compress", "allocate", "contend", "share_gil", "churn", "fork", "recurse", "in_thread", "call_backend"]
CHAIN = [
    "<module>",
    "main",
    "chain",
    "logged.<locals>.wrapper",
    "Till.checkout",
    "Basket.__init__",
    "Basket.total",
    "Basket.items",
    "Basket.total.<locals>.größe",
    "spin",
]
# Some builds carry all their debug information, which takes a busy machine long to read.
SAMPLING = ["-F", 499, "--flush-timeout", "80s"]
IDLE_FUNCTIONS = ["await_event", "await_condition", "await_queue", "await_simple_queue", "await_thread", "_worker"]


def python_frames(sample):
    """Callers first."""
    return [frame for frame in reversed(sample.frames) if frame.mapping == "[python]"]


def python_names(sample):
    return [frame.name for frame in python_frames(sample)]


class Attached:
    """One run of every act, in processes that were there before Quartet. One of them runs only the chain."""

    def __init__(self, quartet, python):
        self.has_gil = describe_python(python).has_gil
        chain, shop = (quartet.processes.start_ready(python, SHOP) for _ in range(2))
        recorder = quartet.attach([chain, shop], *SAMPLING)
        for process, act in [
            (chain, "chain"),
            *((shop, act) for act in ACTS + ["stop_the_world"] * (not self.has_gil)),
        ]:
            process.send(act)
            process.wait_for_output(f"finished {act}\n")
        self.batches = recorder.stop()
        self.figures = shop.figures
        self.chain_pid, self.pid = chain.pid, shop.pid
        chain.kill()
        shop.kill()

    def samples(self, kind):
        return self.batches.samples(kind)


@pytest.fixture(scope="module", params=PYTHONS)
def attached(request, shared_quartet):
    return Attached(shared_quartet, request.param)


@pytest.fixture(scope="module", params=list(product(PYTHONS, ["executable", "library"])), ids="-".join)
def launched(request, shared_quartet):
    """The batches of a short run, by the executable or from the shared library."""
    python, linkage = request.param
    build = describe_python(python)
    if linkage == "library":
        if not build.library.exists():
            raise Unavailable(f"needs {build.library}")
        python = shared_quartet.processes.folder / "embedder"
        rpath = f"-Wl,-rpath,{build.library.parent}"
        shared_quartet.processes.output("cc", WORKLOADS / "embedder.c", build.library, rpath, "-o", python)
    command = [python, SHOP, "allocate", "chain"]
    return shared_quartet.record(command, *SAMPLING, "--alloc-interval", "64k", env={"PYTHONHOME": build.prefix})[0]


def test_cpu_samples_hold_the_whole_chain(attached, assert_share):
    samples = attached.samples("cpu").labelled(pid=attached.chain_pid)
    exact = samples.where(lambda sample: python_names(sample) == CHAIN).rooted_at("_start")
    assert_share("chain", exact, samples, "cpu", 0.95)


def test_frames_have_their_file_and_line(attached):
    expected = {"Till.checkout": "calls Basket", "Basket.__init__": "calls total", CHAIN[-2]: "calls spin"}
    frames = {frame for sample in attached.samples("cpu").under(*CHAIN) for frame in python_frames(sample)}
    assert {frame.file for frame in frames} == {str(SHOP)}
    for name, comment in expected.items():
        assert {frame.line for frame in frames if frame.name == name} == {line_with(SHOP, comment)}
    first = line_with(SHOP, "def spin")
    assert {frame.line for frame in frames if frame.name == "spin"} <= set(range(first, first + 5)) | {0}


def test_another_thread_has_the_same_lines(attached, assert_share):
    lines = [line_with(SHOP, comment) for comment in ("calls Basket", "calls total")]
    samples = attached.samples("cpu").under("Thread.run", *CHAIN[3:])
    exact = samples.where(lambda sample: [frame.line for frame in python_frames(sample)[-6:-4]] == lines)
    assert_share("lines", exact, samples, "cpu", 0.99)


def test_native_frames_lie_between_the_python_frames_that_they_connect(attached, assert_share):
    def is_interleaved(sample):
        names = sample.names
        through_sorted = sample.frames[names.index("Basket.items") + 1 : names.index("Basket.total")]
        return through_sorted and "_PyEval_EvalFrameDefault" not in names and sample.has("Py_BytesMain", "<module>")

    samples = attached.samples("cpu").under(*CHAIN)
    assert_share("interleaved", samples.where(is_interleaved), samples, "cpu", 0.99)


def test_zlib_is_under_the_function_that_called_it(attached, assert_share):
    in_zlib = attached.samples("cpu").under("deflate")
    assert in_zlib.total("cpu") > 0.1e9
    assert_share("zlib", in_zlib.under("main", "compress", "deflate"), in_zlib, "cpu", 0.99)


@pytest.mark.parametrize("function", ["take_lock", "take_rlock"])
def test_lock_delay_matches_the_programs_own_timing(attached, assert_close, function):
    samples = attached.samples("lock").under("timed", function)
    details = attached.samples("offcpu").describe("off_cpu")
    assert_close(function, samples.total("delay"), attached.figures[function], 0.10, details)
    assert samples.under("[Python lock]").total("delay") > samples.total("delay") / 2


@pytest.mark.parametrize("python", PYTHONS)
def test_without_the_gil_the_yields_before_a_wait_are_lock_time_too(quartet, processes, assert_close, python):
    if describe_python(python).has_gil:
        pytest.skip("needs a free-threaded build")
    on_one_cpu = ["taskset", "-c", min(os.sched_getaffinity(0))]
    shop = processes.start_ready(*on_one_cpu, python, SHOP)
    recorder = quartet.attach(shop)
    rival = processes.start(*on_one_cpu, "sh", "-c", "while :; do :; done")
    shop.send("contend")
    shop.wait_for_output("finished contend\n")
    rival.kill()
    batches = recorder.stop()
    waits, details = batches.samples("lock").under("timed", "take_lock"), batches.samples("offcpu").describe("off_cpu")
    assert_close("take_lock", waits.total("delay"), shop.figures["take_lock"], 0.10, details)
    assert not batches.samples("lock").under("Event.wait", "Condition.wait", "[Python lock]")


def test_a_sleep_matches_the_programs_own_timing(attached, assert_close):
    samples = attached.samples("offcpu").under("contend", "timed", "nap")
    assert_close("nap", samples.total("off_cpu"), attached.figures["nap"], 0.10)
    assert samples.totals_by("wait", "off_cpu").most_common(1)[0][0] == "timer"
    assert not attached.samples("lock").under("nap", "[Python lock]")


def test_a_slow_reply_matches_the_programs_own_timing(attached, assert_close):
    samples = attached.samples("offcpu").under("call_backend", "timed", "ask")
    assert_close("ask", samples.total("off_cpu"), attached.figures["ask"], 0.03, samples.describe("off_cpu"))
    assert samples.totals_by("wait", "off_cpu").most_common(1)[0][0] == "network"


def test_without_the_gil_a_collection_stops_the_other_threads(attached, assert_share, note):
    if attached.has_gil:
        pytest.skip("needs a free-threaded build")
    assert not attached.samples("lock").under("[Python GIL]")
    waits = attached.samples("lock").under("work_through_collections")
    stopped = waits.under("[Python stop-the-world]")
    assert_share("stopped", stopped, waits, "delay", 0.99)
    # A collection also frees, while the others run again.
    note(f"{stopped.total('delay'):,} of collections that took {attached.figures['collect']:,}")
    assert 0.5 < stopped.total("delay") / attached.figures["collect"] < 1.5


def test_waits_for_the_gil_are_lock_time(attached, note):
    if not attached.has_gil:
        pytest.skip("this build has no GIL")
    # The kernel's run delay has both preemptions, which are not lock time, and wake-ups after the GIL, which are.
    most = attached.figures["gil_off_cpu"]
    least = most - attached.figures["gil_runnable"]
    delay = attached.samples("lock").under("compete", "[Python GIL]").total("delay")
    note(f"{delay:,} (the program measured between {least:,} and {most:,})")
    assert 0 < 0.9 * least <= delay <= 1.1 * most


@pytest.mark.parametrize("function", IDLE_FUNCTIONS)
def test_idle_threads_are_off_cpu_only(attached, assert_close, function):
    waits = attached.samples("offcpu").under("Thread.run", function).labelled(pid=attached.pid, wait="condition")
    assert_close(function, waits.total("off_cpu"), sum(batch.duration_ns for batch in attached.batches), 0.10)
    assert not attached.samples("lock").under(function, "[Python lock]")


def test_a_thread_stuck_since_before_the_start_is_lock_time(attached, assert_close):
    delay = attached.samples("lock").labelled(pid=attached.pid).under("stuck_on_lock", "[Python lock]").total("delay")
    assert_close("stuck", delay, sum(batch.duration_ns for batch in attached.batches), 0.10)


def test_page_faults_are_under_the_function_that_allocated(attached):
    samples = attached.samples("alloc").labelled(source="pagefault").under("main", "allocate")
    assert samples.total("touched_space") > 0, attached.samples("alloc").describe("touched_space")


def test_code_at_a_reused_address_never_gets_the_earlier_name(attached):
    samples = attached.samples("cpu").under("churn", "spin")
    assert samples.total("samples") > 50
    assert not samples.under("ask_ann", "made_for_bob")
    assert not samples.under("ask_bob", "made_for_ann")


def test_code_that_is_freed_at_once_keeps_its_name(attached, assert_share):
    samples = attached.samples("cpu").under("churn", "spin")
    assert_share("named", samples.under(re.compile("^made_for_(ann|bob)$")), samples, "cpu", 0.95)


def test_a_forked_child_has_python_frames(attached, assert_share):
    child = attached.samples("cpu").where(lambda sample: sample.labels["pid"] not in (attached.pid, attached.chain_pid))
    assert_share("child", child.under("main", "fork", "in_child", "spin"), child, "cpu", 0.5)


def test_a_chain_that_does_not_fit_is_marked(attached, assert_share):
    samples = attached.samples("cpu").under("descend", "descend", "spin")
    assert_share("marked", samples.rooted_at(re.compile(r"^\[(truncated|unwind failed)")), samples, "cpu", 1)


def test_a_launched_program_has_the_chain(launched, assert_share):
    samples = launched.samples("cpu").under("chain")
    assert samples.total("cpu") > 0.5e9
    assert_share("chain", samples.where(lambda sample: python_names(sample) == CHAIN), samples, "cpu", 0.95)


def test_objects_are_under_the_function_that_allocated(launched, assert_close):
    samples = launched.samples("alloc").labelled(source="python").under("main", "allocate")
    assert_close("allocate", samples.total("alloc_space"), 100 << 20, 0.10)


@pytest.mark.parametrize("python", PYTHONS)
def test_a_process_that_ended_before_its_samples_were_read_keeps_its_names(quartet, processes, assert_share, python):
    describe_python(python)
    shop = processes.start_ready(python, SHOP)
    recorder = quartet.attach(shop, *SAMPLING, "--profiles", "cpu")
    recorder.process.signal(signal.SIGSTOP)
    shop.send("in_child")
    shop.wait_for_output("finished in_child")
    shop.kill()
    recorder.process.signal(signal.SIGCONT)
    samples = recorder.finish().samples("cpu")
    assert_share("named", samples.under("main", "in_child", "spin"), samples, "cpu", 0.8)


@pytest.mark.tools("cc")
def test_an_unknown_version_gives_native_frames_and_one_message(quartet, processes, tmp_path):
    processes.output("cc", "-O1", "-rdynamic", WORKLOADS / "future.c", "-o", "future")
    recorder = quartet.start_recorder(command=["sh", "-c", "./future; until [ -e seen ]; do ./future; done; ./future"])
    recorder.process.wait_for_output("quartet: the Python in")
    (tmp_path / "seen").touch()
    samples = recorder.finish().samples("cpu")
    assert samples.under("main", "PyEval_EvalCode")
    assert not samples.where(python_frames)
    # The summary has it as well, among the gaps.
    logged = [line for line in recorder.process.stderr.splitlines() if line.startswith("quartet: the Python in")]
    assert len(logged) == 1
    assert "is not a version from 3.8 to 3.15" in logged[0]
