"""Stacks are whole, though nothing here has frame pointers."""

import re
from bisect import bisect
from collections import defaultdict
from pathlib import Path

import pytest

from support.paths import ROOT, workload
from support.samples import KERNEL_MAPPING

pytestmark = pytest.mark.root


@pytest.fixture(scope="module")
def recording(shared_quartet):
    return shared_quartet.record([workload("awkward_stacks"), 200], "--profiles", "cpu", "-F", 1999)


@pytest.fixture
def samples_of(recording):
    """A case's samples, chosen by its pid and so whatever became of their stacks."""
    batches, pids = recording

    def select(case):
        samples = batches.samples("cpu").labelled(pid=pids[case])
        assert samples.total("samples") > 200
        # A child's first and last instants are spent in the kernel, outside its case.
        ends = re.compile(r"^(do_exit|ret_from_fork|_Fork|_*(libc_)?fork|_dl_runtime_resolve.*)$")
        return samples.not_under(ends)

    return select


@pytest.mark.parametrize(
    ("case", "callees"),
    [
        ("through_qsort", [re.compile("qsort"), "compare", "work"]),
        ("through_memcpy", []),
        ("through_plt", []),
        ("through_vdso", []),
        ("through_kernel", []),
        ("deep", ["recurse"] * 300 + ["work"]),
        ("large_frame", ["work"]),
        ("with_alloca", ["work"]),
        ("realigned", ["work"]),
        ("in_handler", ["handler", "work"]),
        ("on_signal_stack", ["handler", "work"]),
        ("ends_in_call", ["never_returns", "work"]),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_the_chain_is_whole(samples_of, assert_share, case, callees):
    samples = samples_of(case)
    whole = samples.rooted_at("_start").under("main", case, *callees)
    assert_share("whole chains", whole, samples, "samples", 0.99)


@pytest.mark.parametrize("mode", ["deep", "signal_stack"])
def test_stacks_are_whole_before_any_rule_is_loaded(quartet, processes, mode):
    """Whole copies of these stacks would fill the buffer three times."""
    target = processes.start_ready(workload("first_stacks"), mode, 400)
    recorder = quartet.attach(target, "--engine", "bpf", "--profiles", "cpu", "-F", 199)
    with recorder.frozen():
        target.send()
        target.wait_for_output("done")
    batches = recorder.stop()
    samples = batches.samples("cpu")
    assert batches.counter("cpu", "unwound_on_host") > 50
    assert not samples.under(re.compile(r"^\[unwind failed")), samples.describe("samples")
    for side in ("left", "right"):
        inner = samples.under(f"for_{side}")
        assert inner
        assert inner == inner.rooted_at("_start").under("main", "take_turns", side, "large_frame")


def test_recursion_has_exactly_its_own_depth(samples_of):
    assert {sample.names.count("recurse") for sample in samples_of("deep").under("main", "work")} == {300}


@pytest.mark.parametrize(
    ("case", "mapping"),
    [("through_memcpy", "libc.so.6"), ("through_plt", "awkward_stacks"), ("through_vdso", "[vdso]")],
)
def test_samples_do_land_in_libc_the_plt_and_the_vdso(samples_of, case, mapping):
    def ends_there(sample):
        frames = [frame for frame in sample.user_frames if not frame.inlined]
        return frames[0].mapping.endswith(mapping) and frames[0].name != case

    assert samples_of(case).under("main", case).where(ends_there).total("samples") >= 5


def test_a_stack_past_the_depth_limit_is_marked_and_counted(recording, samples_of, assert_share):
    samples = samples_of("too_deep")
    cut = samples.rooted_at("[truncated]").under(*["recurse"] * 500, "work")
    assert_share("cut stacks", cut, samples, "samples", 0.99)
    batches, _ = recording
    assert batches.counter("cpu", "truncated") == batches.samples("cpu").under("[truncated]").total("samples")


def test_kernel_frames_lie_above_the_system_call(samples_of, assert_share):
    samples = samples_of("through_kernel")
    in_read = samples.under("main", "through_kernel", re.compile("read"), "vfs_read")
    assert_share("in vfs_read", in_read, samples, "samples", 0.8)
    assert {frame.mapping for sample in in_read for frame in sample.frames if frame.name == "vfs_read"} == {
        KERNEL_MAPPING
    }


def test_kernel_frames_have_the_names_that_kallsyms_gives(samples_of):
    names = defaultdict(set)
    for address, kind, name, *_ in map(str.split, Path("/proc/kallsyms").read_text().splitlines()):
        if kind in "tTwW":
            names[int(address, 16)].add(name)
    starts = sorted(names)
    frames = {frame for sample in samples_of("through_kernel") for frame in sample.frames}
    # The code of other programs' BPF hooks comes and goes.
    image = range(*(next(start for start in starts if end in names[start]) for end in ("_stext", "_etext")))
    frames = {frame for frame in frames if frame.mapping == KERNEL_MAPPING and frame.address in image}
    assert len(frames) > 3
    for frame in frames:
        assert (frame.system_name or frame.name) in names[starts[bisect(starts, frame.address) - 1]], frame


def test_an_inlined_function_is_a_frame_with_its_file_and_line(samples_of):
    source = (ROOT / "test/workloads/awkward_stacks.c").read_text().splitlines()
    samples = samples_of("with_inlining").under("with_inlining", "inlined_inner", "work")
    assert samples
    for sample in samples:
        inner, outer = sample.frames[sample.names.index("inlined_inner") :][:2]
        assert inner.inlined
        assert not outer.inlined
        assert inner.file.endswith("awkward_stacks.c")
        assert "the inner call" in source[inner.line - 1]
        assert "the outer call" in source[outer.line - 1]


@pytest.mark.parametrize(
    "build",
    [
        *(f"{linker}_{kind}" for linker in ("bfd", "lld", "mold") for kind in ("pie", "fixed", "static")),
        "musl_dynamic",
        "musl_static",
        "no_build_id",
    ],
)
def test_every_way_to_link_gives_the_same_names(quartet, assert_share, build):
    batches, _ = quartet.record([workload(build), 150], "--profiles", "cpu", "-F", 1999)
    samples = batches.samples("cpu")
    chain = ["inner", "middle", "outer", "main"]
    named = samples.where(lambda sample: [f.name for f in sample.user_frames if not f.inlined][:4] == chain)
    # The rest is the program's start and exit.
    assert_share("main, outer, middle, inner", named, samples, "samples", 0.9)
    assert_share("whole chains", named, samples.under("inner"), "samples", 0.99)
    if not build.startswith("musl"):
        assert named == named.rooted_at("_start")
