"""Python's own objects, with the sampler preloaded or injected."""

import pytest

from support.allocation import with_sampler
from support.injection import ALLOC_ONLY, INJECTS, LEAK_PY, leak_round
from support.pythons import PYTHONS

pytestmark = [pytest.mark.root, pytest.mark.parametrize("python", PYTHONS)]

# 2,000 samples, so a standard error of 2.3%.
LEAK_BYTES = 128_000_000
WAYS = ["preloaded", pytest.param("injected", marks=pytest.mark.skipif(not INJECTS, reason="needs x86-64"))]


def attached(quartet, python, way, *options):
    target = quartet.processes.start_ready(
        python, *options, LEAK_PY, env=with_sampler("64KiB") if way == "preloaded" else {}
    )
    inject = ["--inject", "--alloc-interval", "64KiB"] if way == "injected" else []
    return target, quartet.attach(target, *ALLOC_ONLY, *inject)


def python_gaps(batches):
    return [gap for gap in batches.coverage(profile="alloc") if "Python's" in gap["reason"]]


@pytest.mark.parametrize("way", WAYS)
def test_small_and_large_objects_count_once_under_python_frames(quartet, assert_close, python, way):
    target, recorder = attached(quartet, python, way)
    for how in ("threads", "large"):
        samples, leaked = leak_round(recorder, target, f"{how} {LEAK_BYTES}")
        found = samples.under("work", "leak").labelled(source="python").total("inuse_space")
        assert found >= 0.9 * samples.total("inuse_space"), samples.describe("inuse_space")
        assert_close(f"the leak of {how}", found, leaked, 0.1)
    batches = recorder.stop()
    assert_close("all allocation", batches.samples("alloc").total("alloc_space"), 11 * leaked, 0.05)
    assert not python_gaps(batches)
    target.popen.stdin.close()
    target.finish()


@pytest.mark.parametrize("way", WAYS)
def test_an_allocator_in_debug_mode_is_left_alone_and_said_to_be_missing(quartet, python, way):
    target, recorder = attached(quartet, python, way, "-X", "dev")
    samples, _ = leak_round(recorder, target, "plain 1000000")
    assert not samples.labelled(source="python")
    assert python_gaps(recorder.stop())
