"""The main job: the distribution's stripped Redis under load, recorded to a folder and to a server."""

import re
import time
from itertools import pairwise
from types import SimpleNamespace

import pytest

from support.batches import KINDS, PROFILE_FILES, SAMPLE_TYPES, Batches
from support.processes import GO_TIMEOUT_S
from support.redis import Redis
from support.server import Server

pytestmark = [pytest.mark.root, pytest.mark.tools("redis-server", "redis-benchmark")]

OUTSIDE_THE_PROGRAM = re.compile(r"^(bprm_execve|do_exit|_dl_start|_dl_init|ld-linux.*\+0x.*)$")


@pytest.fixture(scope="module")
def run(shared_quartet):
    processes = shared_quartet.processes
    redis = Redis(processes.folder)
    with Server() as server:
        start_ns = time.time_ns()
        recorder = shared_quartet.start_recorder("-F", 997, "--upload", server.url, command=redis.server_command)
        redis.wait_until_listening(recorder.process)
        load = processes.start(*redis.benchmark_command("-q", "-l", "-P", 16, "-n", 10_000, "-r", 100_000, "-d", 100))
        recorder.wait_for_batches(5)
        while recorder.batches.counter("cpu", "samples") < 2500:
            recorder.wait_for_batches(len(recorder.batches) + 1)
        load.kill()
        pid = int(re.search(r"process_id:(\d+)", processes.output(*redis.client_command("info", "server")))[1])
        processes.run(*redis.client_command("shutdown", "nosave"))
        batches = recorder.finish()
    return SimpleNamespace(batches=batches, requests=server.requests, pid=pid, start_ns=start_ns, end_ns=time.time_ns())


def test_cpu_stacks_reach_start(run, assert_share):
    # Only the main thread has _start, and only from the dynamic linker's end until the exit.
    samples = run.batches.samples("cpu").labelled(tid=run.pid).not_under(OUTSIDE_THE_PROGRAM)
    assert_share("stacks that reach _start", samples.rooted_at("_start"), samples, "samples", 0.995)


def test_the_service_has_the_name_that_it_was_started_by(run):
    assert set(run.batches[1].samples("cpu").totals_by("service_name", "samples")) == {"redis-server"}


def test_first_samples_keep_their_stacks(run, assert_share):
    samples = run.batches[0].samples("cpu").labelled(comm="redis-server")
    assert_share("unwound", samples.not_under(re.compile(r"^\[(unwind failed|lost)")), samples, "samples", 0.98)


def test_after_warm_up_stacks_are_finished_in_the_kernel(run, note):
    warm = Batches(run.batches[1:])
    share = warm.counter("cpu", "unwound_in_kernel") / warm.samples("cpu").total("samples")
    note(f"{share:.2%} (at least 95%)")
    assert 0.95 <= share <= 1


def test_the_profiles_show_what_redis_does(run):
    assert run.batches.samples("cpu").under("main", "aeMain", "readQueryFromClient", "processCommand")
    assert run.batches.samples("alloc").labelled(source="malloc").under("main", "aeMain", "processCommand")
    assert run.batches.samples("offcpu").labelled(wait="poll").under("main", "aeMain")
    assert run.batches.samples("offcpu").labelled(wait="condition").under("bioProcessBackgroundJobs")


def test_each_profile_has_its_sample_types_and_labels(run):
    batch = run.batches[2]
    assert {kind: batch.profile(kind).sample_types for kind in KINDS} == SAMPLE_TYPES
    for kind in KINDS:
        for sample in batch.samples(kind):
            assert (sample.labels["pid"], sample.labels["comm"]) == (run.pid, "redis-server")
            assert {"tid", "thread_name", "service_name"} <= sample.labels.keys()


def test_the_four_profiles_share_one_window(run):
    for batch in run.batches:
        assert batch.manifest["profiles"] == PROFILE_FILES
        windows = {(batch.profile(kind).time_nanos, batch.profile(kind).duration_nanos) for kind in KINDS}
        assert windows == {(batch.start_ns, batch.duration_ns)}


def test_windows_follow_each_other_without_a_gap(run):
    assert run.start_ns <= run.batches[0].start_ns < run.batches[-1].end_ns <= run.end_ns
    for earlier, later in pairwise(run.batches):
        assert (later.seq, later.start_ns) == (earlier.seq + 1, earlier.end_ns)


def test_every_request_holds_one_whole_batch_in_order(run, note):
    assert [request.event["seq"] for request in run.requests] == [batch.seq for batch in run.batches]
    for request, batch in zip(run.requests, run.batches, strict=True):
        assert [part.name for part in request.parts] == ["event", *PROFILE_FILES]
        assert request.event["attachments"] == PROFILE_FILES
        for part in request.parts[1:]:
            assert part.data == (batch.folder / part.name).read_bytes()
    note(f"{len(run.requests)} of {len(run.batches)}")


def parse_pprof_top(text):
    """Each function's own and cumulative value."""
    rows = re.findall(r"^ *(\d+)[a-zA-Z]* +\S+% +\S+% +(\d+)[a-zA-Z]* +\S+% +(.+)$", text, re.MULTILINE)
    return {re.sub(r" \((partial-)?inline\)$", "", name): (int(flat), int(total)) for flat, total, name in rows}


@pytest.mark.tools("go")
@pytest.mark.parametrize(
    ("kind", "sample_type"),
    [("cpu", "samples"), ("alloc", "alloc_objects"), ("lock", "contentions"), ("offcpu", "switches")],
)
def test_go_tool_pprof_reads_the_same_as_these_tests(run, processes, kind, sample_type):
    batch = run.batches[2]
    options = ["-top", "-nodefraction=0", "-symbolize=none", f"-sample_index={sample_type}"]
    top = processes.output("go", "tool", "pprof", *options, batch.folder / f"{kind}.pb.gz", timeout_s=GO_TIMEOUT_S)

    samples = batch.samples(kind).where(lambda sample: sample.values[sample_type])
    assert f" of {samples.total(sample_type)} total" in top
    expected = {}
    for sample in samples:
        value = sample.values[sample_type]
        for name in set(sample.names):
            flat, total = expected.get(name, (0, 0))
            expected[name] = (flat + value * (name == sample.names[0]), total + value)
    assert parse_pprof_top(top) == expected
