"""Allocations that come all at once, from code whose unwind rules are not loaded yet."""

import contextlib

import pytest

from support.allocation import with_sampler
from support.garbage import perform
from support.paths import workload

pytestmark = pytest.mark.root


def assert_whole(batches, figures, assert_close):
    samples = batches.samples("alloc").labelled(source="malloc")
    assert batches.counter("alloc", "lost") == batches.counter("alloc", "unwind_failures") == 0
    for caller in ("for_left", "for_right"):
        found = samples.rooted_at("_start").under("main", caller, "take_block").total("alloc_space")
        assert_close(caller, found, figures[caller], 0.001)


@pytest.mark.parametrize(
    ("blocks", "is_frozen"),
    [
        pytest.param(600, True, id="while Quartet has no CPU"),
        pytest.param(5000, False, id="long", marks=pytest.mark.alone),
    ],
)
def test_a_burst_in_new_code_keeps_its_callers(quartet, processes, assert_close, blocks, is_frozen):
    # Below the default interval the sampler leaves no block out.
    target = processes.start_ready(workload("burst"), blocks, env=with_sampler("128KiB"))
    recorder = quartet.attach(target, "--profiles", "alloc")
    with recorder.frozen() if is_frozen else contextlib.nullcontext():
        perform(target, "")
    batches = recorder.stop()
    assert batches.counter("alloc", "unwound_on_host") > 0
    assert_whole(batches, target.figures, assert_close)
