"""A short form of the accuracy tests, in the guest that scripts/test-guests describes in the environment."""

import os
import re
import statistics
from itertools import pairwise

import pytest
from guest import Guest, Recording

from support.paths import ROOT
from support.samples import KERNEL_MAPPING

ARCHITECTURE = os.environ["GUEST_ARCHITECTURE"]
SECOND = 1_000_000_000
STEP_NS = 3600 * SECOND
ENGINE = os.environ["GUEST_ENGINE"]
PROFILE_SCENARIOS = ["profiles", *["profiles_by_perf"] * (ENGINE == "bpf"), "profiles_as_user"]
# The guest gets this machine's Python.
HAS_PYTHON = ARCHITECTURE == "amd64"
STACK_SCENARIOS = ["stacks", "signed_stacks"] if ARCHITECTURE == "arm64" else ["stacks"]
LEAF_SCENARIOS = ["leaf", "signed_leaf"] if ARCHITECTURE == "arm64" else ["leaf"]

CHAINS = {
    "through_qsort": [re.compile("qsort"), "compare", "work"],
    "through_memcpy": [],
    "through_plt": [],
    "through_vdso": [],
    "through_kernel": [],
    "deep": ["recurse"] * 300 + ["work"],
    "large_frame": ["work"],
    "with_alloca": ["work"],
    "realigned": ["work"],
    "in_handler": ["handler", "work"],
    "on_signal_stack": ["handler", "work"],
    "ends_in_call": ["never_returns", "work"],
}
# These need more than the one bounded copy of the stack that perf takes.
BEYOND_A_COPY = {"large_frame", "on_signal_stack"}


def hooked_share(recording):
    """Of its last windows. In this slow machine one look can last most of a window."""
    return statistics.mean(batch.manifest["cost"]["rates"]["scheduler_hooks"] for batch in recording.batches[-4:])


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    scenarios = [*PROFILE_SCENARIOS, *STACK_SCENARIOS, *["python"] * HAS_PYTHON, *["wakers"] * (ENGINE == "bpf")]
    # From here on both CPUs are online, and the kernel's symbols are hidden.
    scenarios += ["machine", "return"]
    scenarios += [*LEAF_SCENARIOS, "forks", "crowd"]
    scenarios += ["runtimes", "quota", "quota_woken", "quota_moved", "rests", "quota_in_rests"] * (ENGINE == "bpf")
    scenarios += ["polls"] * (ENGINE == "perf")
    scenarios = os.environ.get("GUEST_SCENARIOS", "").split() or scenarios
    return Guest.from_environment().run(scenarios, tmp_path_factory.mktemp("guest"))


@pytest.fixture(scope="module", params=PROFILE_SCENARIOS)
def profiles(results, request):
    return Recording(results / request.param)


@pytest.fixture(scope="module", params=STACK_SCENARIOS)
def stacks(results, request):
    recording = Recording(results / request.param)
    if request.param == "signed_stacks":
        assert recording.text("authentication"), "the guest's processor does not sign return addresses"
    return recording


@pytest.fixture(scope="module")
def machine(results):
    return Recording(results / "machine")


def test_the_best_engine_for_this_kernel_loads(results, note):
    note((results / "release").read_text().strip())
    profiles = Recording(results / "profiles")
    assert {batch.manifest["engine"] for batch in profiles.batches} == {ENGINE}, profiles.log
    assert ("using the perf engine" in profiles.log) == (ENGINE == "perf")


@pytest.mark.skipif(ENGINE != "bpf", reason="the perf engine loads no BPF programs")
def test_every_runtime_loads(results):
    log = Recording(results / "runtimes").log
    runtimes = {header.parent.name for header in ROOT.glob("src/runtime/*/walk.bpf.h")}
    assert runtimes
    assert set(re.findall(r"loaded the BPF programs for (\w+)", log)) == runtimes | {"heaps"}, log


def test_debians_default_is_refused_with_a_remedy_that_works(results):
    profiles = Recording(results / "profiles_as_user")
    assert "forbidden by kernel.perf_event_paranoid=3" in profiles.text("refusal")
    assert {batch.manifest["engine"] for batch in profiles.batches} == {"perf"}


def test_the_kernel_has_no_complaint(results):
    assert not re.findall(r".*(?:BUG:|WARNING: CPU|Oops).*", (results / "dmesg").read_text())


@pytest.mark.parametrize(
    ("kind", "function", "sample_type", "labels"),
    [
        ("cpu", "compute", "cpu", {}),
        ("alloc", "allocate", "alloc_space", {"source": "malloc"}),
        ("lock", "contend", "delay", {"lock": "shared_mutex"}),
        ("offcpu", "nap", "off_cpu", {}),
    ],
    ids=["cpu", "alloc", "lock", "offcpu"],
)
def test_each_profile_finds_its_planted_function(profiles, assert_close, kind, function, sample_type, labels):
    samples = profiles.batches.samples(kind)
    measured = samples.labelled(thread_name="worker", **labels).under("work", function).total(sample_type)
    assert_close(function, measured, profiles.figures[function], 0.15, samples.describe(sample_type))


def test_a_threads_time_adds_up(profiles, assert_close):
    on_cpu, off_cpu = (profiles.batches.samples(kind).labelled(thread_name="worker") for kind in ("cpu", "offcpu"))
    assert_close("on + off", on_cpu.total("cpu") + off_cpu.total("off_cpu"), profiles.figures["worker.wall"], 0.05)


@pytest.mark.parametrize("case", CHAINS)
def test_the_chain_is_whole(stacks, case):
    if ENGINE == "perf" and case in BEYOND_A_COPY:
        pytest.skip("the perf engine copies only the top of one stack")
    # A child's first and last instants lie outside its case.
    ends = re.compile(r"^(do_exit|ret_from_fork|_Fork|_*(libc_)?fork|_dl_runtime_resolve.*|\[kernel or unsampled\])$")
    samples = stacks.batches.samples("cpu").labelled(pid=stacks.figures[case]).not_under(ends)
    whole = samples.rooted_at("_start").under("main", case, *CHAINS[case])
    assert whole.total("samples") >= max(30, 0.95 * samples.total("samples")), samples.describe("samples")


@pytest.mark.parametrize("scenario", LEAF_SCENARIOS)
def test_a_wait_in_a_leaf_without_a_frame_has_its_callers(results, scenario):
    samples = Recording(results / scenario).batches.samples("offcpu").labelled(wait="timer").not_under("[unsampled]")
    caller = "[unknown]" if ARCHITECTURE == "arm64" else "call_leaf"
    stacks = {tuple(frame.name for frame in sample.frames) for sample in samples}
    assert {(*stack[:5], stack[-1]) for stack in stacks} == {
        ("syscall", caller, "above_leaf", "with_alloca", "main", "_start")
    }


def test_the_page_faults_of_short_processes_add_up(results, assert_close):
    forks = Recording(results / "forks")
    samples = forks.batches.samples("alloc")
    if "short-lived processes are undercounted" in forks.log:
        assert not samples.at("[unsampled]")
        pytest.skip("this kernel gives no counts at a thread's exit, and Quartet says so")
    children = samples.total("touched_pages") - samples.labelled(pid=forks.figures["parent"]).total("touched_pages")
    assert_close("faults", children, forks.figures["faults"], 0.15, samples.describe("touched_pages"))


def test_breakpoints_are_few_where_the_kernel_keeps_them_in_a_list(results):
    log = Recording(results / "crowd").log
    is_old = (results / "release").read_text().startswith("5.")
    assert ("the limit is 2048; showing page faults" in log) == is_old, log
    assert ("cannot keep a breakpoint" in log) == is_old, log
    assert ("below several others" in Recording(results / "profiles_as_user").log) == is_old


def test_kernel_frames_have_names(stacks):
    assert stacks.batches.samples("cpu").under("main", "through_kernel", "vfs_read").total("samples") >= 30


def test_a_cpu_that_comes_online_is_sampled(machine):
    assert machine.text("cpus_at_start") == "0"
    assert machine.batches.samples("cpu").under("main", "with_alloca", "work").total("samples") >= 3, machine.log


def test_a_cpu_that_comes_back_is_sampled_with_the_whole_node(results, assert_close):
    node = Recording(results / "return")
    samples = node.batches.samples("cpu")
    measured = samples.labelled(thread_name="worker").under("work", "compute").total("cpu")
    assert_close("compute", measured, node.figures["compute"], 0.15, samples.describe("cpu"))


@pytest.mark.skipif(not HAS_PYTHON, reason="this guest has no Python")
def test_python_has_whole_stacks_on_and_off_the_cpu(results, assert_share):
    batches = Recording(results / "python").batches
    if ENGINE == "bpf":
        spinning = batches.samples("cpu").under("spin")
        whole = spinning.under("_start", "main", "chain", "Till.checkout", "Basket.total", "spin")
    else:  # The perf engine has Python frames only of blocked threads.
        spinning = batches.samples("cpu").under("_PyEval_EvalFrameDefault")
        whole = spinning.under("_start", "Py_BytesMain", "_PyEval_EvalFrameDefault")
    assert whole.total("cpu") > 0.5 * SECOND, batches.samples("cpu").describe("cpu")
    assert_share("whole", whole, spinning, "cpu", 0.95)
    assert batches.samples("lock").under("timed", "take_lock")
    assert batches.samples("offcpu").labelled(wait="timer").under("contend", "timed", "nap")


@pytest.mark.skipif(ENGINE != "bpf", reason="only the BPF engine sees wakers")
def test_a_wait_has_its_waker_through_loopback_and_none_from_a_timer(results, assert_share):
    waits = Recording(results / "wakers").batches.samples("offcpu")
    calls = waits.under("call_compressor").labelled(wait="network")
    assert_share("answered", calls.labelled(waker="send_result"), calls, "off_cpu", 0.9)
    assert not waits.labelled(wait="timer").where(lambda sample: "waker" in sample.labels)


@pytest.mark.skipif(ENGINE != "bpf", reason="only the BPF engine sees throttling")
@pytest.mark.parametrize("scenario", ["quota", "quota_in_rests"])
def test_a_parents_quota_on_cgroup_v2_is_the_cause(results, assert_close, scenario):
    recording = Recording(results / scenario)
    counted_ns = 1000 * int(re.search(r"throttled_usec (\d+)", recording.text("cpu.stat"))[1])
    throttled = recording.batches.samples("offcpu").labelled(cause="throttled")
    assert_close("throttled", throttled.total("off_cpu"), counted_ns, 0.05)
    quotas = [quota for batch in recording.batches for quota in batch.manifest["cpu_quotas"]]
    assert {(quota["cgroup"], quota["quota_ns"]) for quota in quotas} == {(f"/{scenario}", SECOND // 100)}
    assert (hooked_share(recording) < 0.9) == (scenario == "quota_in_rests")


@pytest.mark.skipif(ENGINE != "bpf", reason="only the BPF engine sees throttling")
def test_a_thread_that_wakes_or_moves_into_a_throttled_queue_is_throttled(results, assert_share):
    waits = Recording(results / "quota_woken").batches.samples("offcpu").labelled(wait="cpu")
    for role in "hog", "napper", "mover":
        own = waits.labelled(thread_name=role)
        assert_share(role, own.labelled(cause="throttled"), own, "off_cpu", 0.85)


@pytest.mark.skipif(ENGINE != "bpf", reason="only the BPF engine sees throttling")
def test_a_thread_takes_its_throttled_time_to_a_queue_that_has_none(results, assert_share):
    recording = Recording(results / "quota_moved")
    waits = recording.batches.samples("offcpu").labelled(wait="cpu")
    assert waits.total("off_cpu") > SECOND // 2
    assert_share("throttled", waits.labelled(cause="throttled"), waits, "off_cpu", 0.85)


def test_totals_and_a_long_wait_survive_the_hooks_rests(results, assert_close):
    recording = Recording(results / ("rests" if ENGINE == "bpf" else "polls"))
    assert hooked_share(recording) < 0.6
    for thread in ("stalled", "crunching", "slow"):
        waits = recording.batches.samples("offcpu").labelled(thread_name=thread)
        assert_close(thread, waits.total("off_cpu"), recording.figures[f"{thread}.off_cpu"], 0.03)
        blocked = waits.where(lambda sample: sample.labels["wait"] != "cpu")
        assert_close(f"{thread}, blocked", blocked.total("off_cpu"), recording.figures[f"{thread}.blocked"], 0.05)
    stall = recording.batches.samples("offcpu").under("stall_once")
    assert_close("stall", stall.total("off_cpu"), recording.figures["stalled.once"], 0.25)


def test_hidden_kernel_symbols_cost_only_their_names(machine):
    assert "kptr_restrict" in machine.log
    samples = machine.batches.samples("cpu").under("main", "through_kernel")
    assert samples
    names = {frame.name for sample in samples for frame in sample.frames if frame.mapping == KERNEL_MAPPING}
    assert not [name for name in names if name.isidentifier()]


def test_a_stepped_clock_moves_the_start_and_keeps_the_length(machine):
    batches = machine.batches
    [(before, after)] = [(before, after) for before, after in pairwise(batches) if after.start_ns != before.end_ns]
    assert before.duration_ns == after.duration_ns == SECOND
    # `date` sets whole seconds.
    assert after.start_ns - before.end_ns == pytest.approx(STEP_NS, abs=2 * SECOND)
    assert batches[-1].start_ns - 5 * SECOND < int(machine.text("clock")) * SECOND < batches[-1].end_ns
