"""Times inside a window, against a workload's own clock."""

import json

import pytest

from support.blips import BLIPS, record_blips, time_of_day
from support.paths import QUARTET
from support.traces import ReadTrace, profile_totals, worst_difference

pytestmark = pytest.mark.root


@pytest.fixture(
    scope="module",
    params=[[], ["--frequency", 19], ["--engine", "perf"]],
    ids=["record's defaults", "an agent's frequency", "perf"],
)
def recorded(shared_quartet, request):
    return record_blips(shared_quartet, *request.param)


@pytest.mark.parametrize("blip", BLIPS)
def test_a_blip_fills_the_range_of_its_own_times(processes, recorded, note, blip):
    batches, figures = recorded
    start, end = (time_of_day(figures[f"{blip} {edge}"]) for edge in ("start", "end"))
    options = ["--format", "json", "--thread", "worker", "--from", start, "--to", end]
    report = json.loads(processes.output(QUARTET, "report", *options, batches[0].folder.parent))
    types = [each for each in report["types"] if each["type"] in ("cpu", "off_cpu")]
    own_ns = {each["type"]: sum(f["cum"] for f in each["functions"] if f["name"] == blip) for each in types}
    (main,) = (each for each in types if (each["type"] == "cpu") == (blip == "rebuild_index"))
    share, of_thread = own_ns[main["type"]] / main["total"], sum(own_ns.values()) / report["duration_ns"]
    note(f"{share:.1%} of the range's {main['type']} (at least 90%), and {of_thread:.1%} of the thread's time")
    assert report["windows"] == 1
    assert report["duration_ns"] == pytest.approx(figures[f"{blip} end"] - figures[f"{blip} start"], abs=10**6)
    assert sum(each["total"] for each in types) == pytest.approx(report["duration_ns"], rel=0.01)
    assert share >= 0.9, types
    # At 19 Hz the number of drawn waits in a blip varies by a tenth, and the perf engine cannot place preemptions.
    if batches[0].manifest["engine"] == "bpf" and batches[0].manifest["frequency_hz"] == 99:
        assert of_thread >= 0.9, types


def test_a_trace_has_each_threads_totals_and_the_waker(quartet, recorded, tmp_path, note):
    batches, figures = recorded
    with (tmp_path / "trace").open("wb") as file:
        quartet.start("report", "--format", "perfetto", batches[0].folder.parent, stdout=file).finish()
    trace = ReadTrace(tmp_path / "trace")
    difference = worst_difference(trace.state_totals(), profile_totals(batches))
    note(f"the worst state differs by {difference:.4%} of its thread's time (limit 0.1%)")
    assert difference <= 0.001

    wait = max((each for each in trace.slices if each.function == "await_journal"), key=lambda each: each.length_ns)
    assert "work" in wait.stack
    assert wait.annotations["timing"] == "measured"
    assert (
        figures["await_journal start"] < wait.start_ns < wait.start_ns + wait.length_ns < figures["await_journal end"]
    )
    if batches[0].manifest["engine"] == "bpf":
        (journal,) = (track.thread.tid for track in trace.tracks.values() if track.thread.thread_name == "journal")
        assert (journal, wait.tid, wait.start_ns + wait.length_ns) in trace.wakes
