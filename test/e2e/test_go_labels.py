"""Go's pprof labels, and the trace ids among them."""

import pytest

from support.context import FIRST, SECOND, STUCK, assert_agrees_with_clocks, record_turns
from support.go import go_program

pytestmark = [pytest.mark.root, pytest.mark.tools("go")]


def test_two_goroutines_on_one_processor_agree_with_their_clocks(quartet, assert_close):
    recorder, (target,) = record_turns(quartet, [[go_program(quartet, "go_turns"), 5, 100]], "--label", "zone=ours")
    batches = recorder.batches
    for name, trace_id in (("first", FIRST), ("second", SECOND)):
        assert_agrees_with_clocks(assert_close, batches, target.figures, name, trace_id)
    expected = {
        FIRST: {"span_id": f"{0xA2:016x}", "tenant": "north", "go_pid": "odd", "go_zone": "own", "zone": "ours"},
        SECOND: {"span_id": f"{178:016x}", "local_root_span_id": "f" * 16, "tenant": "south", "go_pid": None},
    }
    for trace_id, labels in expected.items():
        for kind in ("cpu", "offcpu"):
            own = batches.samples(kind).labelled(trace_id=trace_id)
            assert own == own.labelled(**labels, pid=target.pid)
    after = batches.samples("cpu").under("main.main", "main.compute")
    assert after
    assert after == after.labelled(trace_id=None, tenant=None)


def test_each_way_of_linking_keeps_the_id_of_a_goroutine_with_too_many_labels(quartet):
    programs = [go_program(quartet, name) for name in ("go_turns", "go_turns_pie", "go_turns_external")]
    recorder, targets = record_turns(quartet, [[program, 1, 20] for program in programs])
    batches = recorder.batches
    for program, target in zip(programs, targets, strict=True):
        running = batches.samples("cpu").labelled(pid=target.pid).under("main.serve")
        # A stack that is lent to a thread without samples has no context.
        running = running.where(lambda sample: sample.values["samples"])
        assert set(running.totals_by("trace_id", "cpu")) == {FIRST, SECOND}, program
        blocked = batches.samples("offcpu").labelled(pid=target.pid, trace_id=STUCK).under("main.block")
        assert blocked, program
        own = {key: value for key, value in blocked[0].labels.items() if len(key) == 1}
        assert own == dict.fromkeys("abcdefgh", "line\ufffdbreak")
    assert [gap for gap in batches.coverage(profile="offcpu") if "first 8 keys" in gap["reason"]]


def test_only_a_program_that_can_set_labels_gets_bpf_code(quartet):
    for name, arguments, is_loaded in (("go_tasks", ["waits", 100, 0, ""], False), ("go_turns", [1, 1], True)):
        target = quartet.processes.start(go_program(quartet, name), *arguments)
        recorder = quartet.attach(target, "--log-level", "debug")
        recorder.stop()
        assert ("loaded the BPF programs for go" in recorder.process.stderr) == is_loaded
