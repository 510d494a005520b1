"""The allocation profile of programs whose malloc the sampler does not see."""

import mmap

import pytest

from support.paths import workload

pytestmark = pytest.mark.root


def assert_pages_were_counted(batches, process, assert_close):
    samples = batches.samples("alloc")
    for name in ("touch_more", "touch_less"):
        measured = samples.under("main", name).total("touched_space")
        assert_close(name, measured, process.figures[name], 0.05, samples.describe("touched_space"))
    assert {sample.labels["source"] for sample in samples} == {"pagefault"}
    assert samples.total("touched_space") == samples.total("touched_pages") * mmap.PAGESIZE
    assert not any(samples.total(name) for name in ("alloc_objects", "alloc_space", "inuse_objects", "inuse_space"))


def test_a_process_without_the_sampler_shows_page_faults_and_how_to_get_more(quartet, processes, assert_close):
    target = processes.start_ready(workload("alloc_touch"))
    recorder = quartet.attach(target, "--profiles", "alloc")
    target.send()
    target.finish()
    assert_pages_were_counted(recorder.finish(), target, assert_close)
    assert "page faults" in recorder.process.stderr
    assert "LD_PRELOAD" in recorder.process.stderr


@pytest.mark.parametrize("program", ["alloc_touch_static", "alloc_touch_own_allocator"])
def test_a_command_that_the_sampler_cannot_enter_shows_page_faults_and_says_so(quartet, assert_close, program):
    recorder = quartet.start_recorder("--profiles", "alloc", command=[workload(program)])
    recorder.process.send()
    assert_pages_were_counted(recorder.finish(), recorder.process, assert_close)
    assert "page faults" in recorder.process.stderr
