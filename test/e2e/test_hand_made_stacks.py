"""Stacks are whole in assembly, in generated code, on fibers and where a runtime switches them."""

import re

import pytest

from support.paths import workload

pytestmark = pytest.mark.root

FAILED = re.compile(r"^\[(unwind failed|unknown|truncated)")
GENERATED = "[generated code]"


@pytest.fixture(
    scope="module",
    params=[("hand_made", "bpf"), ("hand_made_frame_pointers", "bpf"), ("hand_made", "perf")],
    ids="-".join,
)
def recording(request, shared_quartet):
    program, engine = request.param
    return shared_quartet.record([workload(program), 100], "--engine", engine, "--profiles", "cpu", "-F", 1999)


def called_by_drive(recording, case):
    """The stacks of a case's child that end in the code under test, as lists of names from the root."""
    batches, pids = recording
    stacks = []
    for sample in batches.samples("cpu").labelled(pid=pids[case]):
        frames = [frame for frame in sample.user_frames if not frame.inlined]
        in_case = frames and (frames[0].mapping == "[anon]" or frames[0].name in (case, "plain_leaf", "callback"))
        if in_case:
            stacks += [[frame.name for frame in reversed(frames)]] * sample.values["samples"]
    assert len(stacks) > 50
    return stacks


@pytest.mark.parametrize(
    ("case", "callees"),
    [
        ("frame_in_rax", ["frame_in_rax", "plain_leaf"]),
        ("frame_after_array", ["frame_after_array"]),
        ("realigned_without_rules", ["realigned_without_rules"]),
        ("with_empty_rules", ["with_empty_rules"]),
        ("with_wrong_rules", ["with_wrong_rules"]),
        ("after_a_switch", ["after_a_switch", "spilling", "plain_leaf"]),
        ("roomy", [GENERATED]),
        ("calling", [GENERATED, "callback"]),
        ("threaded", [GENERATED]),
        ("framed", [GENERATED]),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_the_callers_are_exactly_the_true_ones(recording, case, callees):
    """The frames hold old return addresses into `litter`, and one build has a frame pointer that would skip `drive`."""
    for stack in called_by_drive(recording, case):
        assert stack[0] == "_start", stack
        assert stack[stack.index("main") :] in (["main", "drive", *callees], ["main", "drive", callees[0]]), stack


@pytest.mark.parametrize(
    ("case", "root"),
    [
        ("zero", []),
        ("poison", []),
        ("planted", ["start_fiber"]),
        ("trampoline", ["fiber_trampoline"]),
        ("ucontext", None),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_fibers_stack_ends_at_its_entry(recording, case, root):
    for stack in called_by_drive(recording, case):
        assert stack[-3:] == ["fiber_entry", "drive", "callback"], stack
        if root is None:
            assert len(stack) == 4, stack
            assert re.match(r"__start_context$|libc\.so\.6\+", stack[0]), stack
        else:
            assert stack[:-3] == root, stack


def test_guesses_are_counted(recording):
    batches, _ = recording
    scanned = len(called_by_drive(recording, "threaded"))
    guessed = sum(len(called_by_drive(recording, case)) for case in ("roomy", "calling", "threaded", "framed"))
    fibers = sum(len(called_by_drive(recording, case)) for case in ("zero", "poison", "planted", "ucontext"))
    assert 0.9 * scanned <= batches.counter("cpu", "unwind_scans") <= 1.1 * scanned
    assert guessed <= batches.counter("cpu", "unwind_guesses") <= batches.counter("cpu", "samples") - fibers


def test_the_kernel_learns_what_the_host_worked_out(quartet):
    batches, _ = quartet.record([workload("hand_made"), 200], "--engine", "bpf", "--profiles", "cpu", "-F", 499)
    assert batches.counter("cpu", "unwound_on_host") < batches.counter("cpu", "samples") / 2


@pytest.mark.parametrize("chain", [["huge_frame", "between_huge_frames", "huge_frame"], ["vast_frame"]], ids="-".join)
def test_a_copy_has_the_callers_of_a_huge_frame(quartet, processes, chain):
    target = processes.start_ready(workload("first_stacks"), chain[0], 800)
    recorder = quartet.attach(target, "--engine", "bpf", "--profiles", "cpu", "-F", 99)
    with recorder.frozen():
        target.send()
        target.wait_for_output("done")
    samples = recorder.stop().samples("cpu").under("for_left")
    assert samples.total("samples") > 3
    assert samples == samples.rooted_at("_start").under("main", *chain), samples.describe("samples")


def test_boost_fibers_are_whole(quartet):
    batches, _ = quartet.record([workload("boost_fibers")], "--profiles", "cpu", "-F", 999)
    samples = batches.samples("cpu").under("fiber_work")
    assert samples.total("samples") > 150
    assert not samples.under(FAILED), samples.describe("samples")
    assert samples == samples.under(re.compile("fiber_entry"), "take_turns", "fiber_work").not_under("main")


@pytest.mark.parametrize("build", ["new_threads", "new_threads_musl"])
def test_a_new_threads_first_wait_has_no_caller(quartet, build):
    batches, _ = quartet.record([workload(build)], "--engine", "bpf", "--profiles", "offcpu", "-F", 999)
    waits = batches.samples("offcpu")
    assert not waits.under(FAILED), waits.describe("off_cpu")
    new = waits.where(lambda sample: sample.labels.get("tid") != sample.labels["pid"])
    assert new.where(lambda sample: len(sample.user_names) == 1 and sample.user_names[0][0] != "[")
    assert not new.under("main"), new.describe("off_cpu")


@pytest.mark.parametrize("algorithm", ["aes-128-gcm", "chacha20-poly1305", "aes-128-cbc-hmac-sha256"])
@pytest.mark.tools("openssl")
def test_openssls_ciphers_are_whole(quartet, assert_share, algorithm):
    command = ["openssl", "speed", "-seconds", 1, "-bytes", 16384, "-evp", algorithm]
    recorder = quartet.start_recorder("--profiles", "cpu", "-F", 499, command=command)
    samples = recorder.finish().samples("cpu").where(lambda s: any("libcrypto" in f.mapping for f in s.frames))
    whole = samples.under(re.compile("^__libc_start_main|^_dl_")).not_under(FAILED)
    assert_share("whole stacks", whole, samples, "samples", 0.99)
