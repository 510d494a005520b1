"""The allocation profile of programs that run behind the sampler."""

import re
import shutil
import signal
import time

import pytest

from support.allocation import ALLOCATORS, SAMPLE_TYPES, usage_by_function, with_sampler, without_sampler
from support.paths import SHIM, workload
from support.redis import Redis

pytestmark = pytest.mark.root

ALLOC_ONLY = ["--profiles", "alloc"]
# The memory is for a buffer that holds a whole workload's burst of stacks, however late Quartet gets a CPU.
LARGE_BUFFER = ["--max-memory", "1GiB"]
EVERY_CALL = ["--alloc-interval", 1, *LARGE_BUFFER]
EVERYTHING = [*ALLOC_ONLY, *EVERY_CALL]


def measured_usage(batches, function):
    """What was allocated in all the windows, and what is in use at the end of the last."""
    every, last = batches.samples("alloc").under(function), batches[-1].samples("alloc").under(function)
    return {kind: (last if kind.startswith("inuse") else every).total(kind) for kind in SAMPLE_TYPES}


def assert_exact(batches, figures):
    usage = usage_by_function(figures)
    expected = {name: {kind: used[kind] for kind in SAMPLE_TYPES} for name, used in usage.items()}
    assert {name: measured_usage(batches, name) for name in usage} == expected
    assert {sample.labels["source"] for sample in batches.samples("alloc").under(re.compile("^use_"))} == {"malloc"}


def order(target, *lines):
    """Has alloc_steps carry out these lines."""
    wanted = target.figures.get("done", 0) + len(lines)
    for line in lines:
        target.send(line)
    target.wait_until(lambda: target.figures.get("done") == wanted, "the workload's answers")


def test_bytes_and_live_heap_per_function_match_the_workloads_own(quartet, assert_close):
    # 8 GiB a function is 16,000 samples or more at the default interval: a standard error under 0.8%.
    batches, figures = quartet.record([workload("alloc_split"), 8192])
    assert len(batches) > 1
    assert batches.counter("alloc", "lost") == 0
    for name, used in usage_by_function(figures).items():
        measured = measured_usage(batches, name)
        for kind in SAMPLE_TYPES:
            if used[kind]:
                assert_close(f"{name} {kind}", measured[kind], used[kind], 0.08 if kind.startswith("inuse") else 0.05)
            else:
                assert measured[kind] == 0


@pytest.mark.parametrize("allocator", ALLOCATORS)
@pytest.mark.parametrize("program", ["alloc_functions", "alloc_operators"])
def test_each_form_of_allocation_is_counted_once(quartet, program, allocator):
    # The preload that the command inherits from the user must end up behind the sampler.
    assert_exact(*quartet.record([workload(program)], *EVERYTHING, env=without_sampler(allocator)))


@pytest.mark.parametrize(
    "command",
    [
        "alloc_functions_musl",
        "alloc_rust",
        "alloc_operators_static_runtime",
        "alloc_host alloc_operators.so",
        "alloc_jemalloc_functions",
    ],
)
def test_other_runtimes_are_counted_once(quartet, command):
    assert_exact(*quartet.record([workload(name) for name in command.split()], *EVERYTHING))


def test_a_stack_runs_from_the_start_of_the_program_to_the_function_that_it_called(quartet):
    batches, _ = quartet.record([workload("alloc_functions")], *EVERYTHING)
    for function in ("malloc", "calloc", "realloc", "posix_memalign", "aligned_alloc", "memalign", "valloc"):
        samples = batches.samples("alloc").under(f"use_{function}")
        assert {(sample.names[-1], sample.names[0]) for sample in samples} == {("_start", function)}
        assert all(sum(SHIM.name in frame.mapping for frame in sample.frames) == 1 for sample in samples)

    batches, _ = quartet.record([workload("alloc_operators")], *EVERYTHING, env=without_sampler("tcmalloc"))
    leaves = {sample.names[0].partition("(")[0] for sample in batches.samples("alloc").under("use_new")}
    assert leaves == {"operator new"}


def test_threads_plugins_and_forks_survive_having_everything_recorded(quartet):
    command = [workload("alloc_stress"), workload("alloc_tls.so"), 700]
    recorder = quartet.start_recorder("--alloc-interval", 1, command=command)
    recorder.process.send()
    assert recorder.process.wait() == 42, recorder.process.stderr
    assert recorder.batches.samples("alloc").under("short_thread", re.compile("pthread_getattr_np"))


def test_killing_quartet_while_everything_is_sampled_leaves_the_target_working(quartet, processes):
    target = processes.start_ready(workload("alloc_stress"), workload("alloc_tls.so"), 0, env=with_sampler(1))
    target.send()
    recorder = quartet.attach(target)
    assert recorder.batches.samples("alloc").under("allocate_keeping_errno")
    recorder.process.signal(signal.SIGKILL)
    recorder.process.wait()
    target.send()  # each of its threads must now take 20 more steps
    assert target.wait() == 42, target.stderr


def test_blocks_from_before_the_attach_are_in_the_live_heap_until_they_are_freed(quartet, processes):
    target = processes.start_ready(workload("alloc_steps"), env=with_sampler(1))
    order(target, "first 300 1000")
    recorder = quartet.attach(target, *ALLOC_ONLY)
    order(target, "second 200 5000", "free 100")
    batches = recorder.stop()

    assert batches[0].samples("alloc").under("[before attach]").total("inuse_space") == 300 * 1000
    last = batches[-1].samples("alloc")
    assert last.under("[before attach]").total("inuse_space") == 200 * 1000
    assert last.under("second").total("inuse_space") == 200 * 5000
    assert last.total("inuse_objects") == 400
    assert batches.samples("alloc").total("alloc_space") == 200 * 5000


def test_a_forked_child_has_a_live_heap_of_its_own(quartet, processes):
    target = processes.start_ready(workload("alloc_steps"), env=with_sampler(1))
    recorder = quartet.attach(target, *ALLOC_ONLY)
    order(target, "first 100 1000", "fork 30")
    order(target, "free 90")
    batches = recorder.stop()

    live = batches[-1].samples("alloc").under("first").totals_by("pid", "inuse_objects")
    assert live == {target.pid: 10, target.figures["child"]: 70}
    assert batches.samples("alloc").under("first").total("alloc_objects") == 100


def test_blocks_that_the_samplers_table_has_no_room_for_are_counted(quartet, processes):
    target = processes.start_ready(workload("alloc_steps"), env=with_sampler(1))
    order(target, "first 140000 16")
    recorder = quartet.attach(target, *ALLOC_ONLY)
    order(target, "second 100 16")
    batches = recorder.stop()

    assert batches.samples("alloc").under("second").total("alloc_objects") == 100
    assert batches.counter("alloc", "overflow") == 100
    assert batches[-1].samples("alloc").total("inuse_objects") == 131_072


@pytest.mark.parametrize("path", ["known", "new"])
def test_blocks_freed_while_events_are_lost_leave_no_phantom_leak(quartet, processes, path):
    target = processes.start_ready(workload("alloc_steps"), env=with_sampler(1))
    recorder = quartet.attach(target, *ALLOC_ONLY)
    if path == "known":
        order(target, "first 1 1000")
        recorder.wait_for_batches(len(recorder.batches) + 2)
    recorder.process.signal(signal.SIGSTOP)
    order(target, f"first {499 if path == 'known' else 500} 1000", "churn 100000 100", "free 450", "second 30 7000")
    recorder.process.signal(signal.SIGCONT)
    batches = recorder.stop()

    assert batches.counter("alloc", "lost") > 0
    last = batches[-1].samples("alloc")
    assert last.total("inuse_space") == 50 * 1000 + 30 * 7000
    assert last.under("first").total("inuse_space") == 50 * 1000, last.describe("inuse_space")
    assert batches.samples("alloc").total("alloc_space") == 500 * 1000 + 100000 * 100 + 30 * 7000


def test_the_heap_at_exit_is_in_the_last_window_when_a_window_ends_just_after_the_exit(quartet):
    recorder = quartet.start_recorder(*EVERYTHING, command=[workload("alloc_steps")])
    order(recorder.process, "first 50 1000")
    (batch, *_) = recorder.wait_for_batches(1)
    order(recorder.process, "second 30 1000", "free 10")
    # Quartet is to learn of the exit and of the window's end together.
    recorder.process.signal(signal.SIGSTOP)
    window_end_ns = batch.end_ns + batch.duration_ns
    time.sleep(max(0, window_end_ns - time.time_ns() - 200_000_000) / 1e9)
    recorder.process.popen.stdin.close()
    time.sleep(0.25)
    recorder.process.signal(signal.SIGCONT)
    last = recorder.finish()[-1].samples("alloc")
    assert last.under("first").total("inuse_objects") == 40
    assert last.under("second").total("inuse_objects") == 30


def test_only_the_leak_is_in_use_after_thirty_threads(quartet, assert_close):
    # The leak is 1 GiB: at this interval about 8,000 samples, and a standard error of 1%.
    batches, figures = quartet.record([workload("alloc_leak")], *ALLOC_ONLY, *LARGE_BUFFER, "--alloc-interval", "128k")
    assert batches.counter("alloc", "lost") == 0
    last = batches[-1].samples("alloc")
    assert_close("leak", last.under("leak").total("inuse_space"), figures["leak"], 0.08, last.describe("inuse_space"))
    for balanced in ("balanced_pair", "hand_over"):
        assert_close(balanced, batches.samples("alloc").under(balanced).total("alloc_space"), figures["balanced"], 0.08)
        assert last.under(balanced).total("inuse_space") == 0
    # The C library keeps a few small blocks for its threads, and one may be sampled.
    assert last.not_under("leak").total("inuse_space") < figures["leak"] / 500


def test_a_target_with_a_seccomp_allow_list_lives_and_is_profiled(quartet):
    assert_exact(*quartet.record([workload("alloc_seccomp")], *EVERY_CALL))


def test_two_quartets_each_see_every_allocation_of_one_target(quartet, processes):
    target = processes.start_ready(workload("alloc_steps"), env=with_sampler(1))
    leaves_early, stays = (quartet.start_recorder("-p", target.pid, *ALLOC_ONLY) for _ in range(2))
    leaves_early.wait_for_batches(1)
    stays.wait_for_batches(1)
    order(target, "first 300 1000", "free 100")
    early = leaves_early.stop()
    order(target, "second 50 2000")
    late = stays.stop()

    first = {"alloc_objects": 300, "alloc_space": 300_000, "inuse_objects": 200, "inuse_space": 200_000}
    assert measured_usage(early, "first") == measured_usage(late, "first") == first
    assert measured_usage(late, "second")["alloc_space"] == 100_000


@pytest.mark.tools("unshare", "mount")
def test_one_sampler_in_two_overlay_mounts_counts_each_allocation_once(quartet, processes, tmp_path):
    (tmp_path / "layer").mkdir()
    shutil.copy(SHIM, tmp_path / "layer")
    targets = []
    for name in ("one", "two"):
        (tmp_path / name).mkdir()
        script = (
            f"mount -t tmpfs none {name} && mkdir {name}/upper {name}/work {name}/root && "
            f"mount -t overlay overlay -o lowerdir=layer,upperdir={name}/upper,workdir={name}/work {name}/root && "
            f'QUARTET_ALLOC_INTERVAL=1 LD_PRELOAD="$PWD/{name}/root/{SHIM.name}" exec "$0"'
        )
        targets.append(processes.start_ready("unshare", "--mount", "sh", "-c", script, workload("alloc_steps")))
    recorder = quartet.attach(targets, *ALLOC_ONLY)
    order(targets[0], "first 300 1000", "free 100")
    order(targets[1], "first 70 1000")
    batches = recorder.stop()

    allocated = batches.samples("alloc").under("first").totals_by("pid", "alloc_objects")
    assert allocated == {targets[0].pid: 300, targets[1].pid: 70}
    live = batches[-1].samples("alloc").under("first").totals_by("pid", "inuse_objects")
    assert live == {targets[0].pid: 200, targets[1].pid: 70}


@pytest.mark.tools("redis-server", "redis-benchmark", "redis-cli")
def test_the_live_heap_of_redis_matches_its_own_count(quartet, processes, tmp_path, assert_close):
    redis = Redis(tmp_path)
    recorder = quartet.start_recorder(*ALLOC_ONLY, "--alloc-interval", "16k", command=redis.server_command)
    redis.wait_until_listening(recorder.process)
    # With its header, each value nearly fills one of jemalloc's sizes, which is what Redis counts.
    load = ["-t", "set", "-n", 30000, "-r", 100_000_000, "-d", 4080, "-P", 16, "-c", 4, "-q"]
    processes.output(*redis.benchmark_command(*load))
    info = processes.output(*redis.client_command("info", "memory"))
    used = int(re.search(r"^used_memory:(\d+)", info, re.MULTILINE)[1])
    written = len(recorder.batches)
    live = recorder.wait_for_batches(written + 2)[-1].samples("alloc")
    processes.run(*redis.client_command("shutdown", "nosave"))
    recorder.finish()

    assert_close("used_memory", live.total("inuse_space"), used, 0.08, live.describe("inuse_space"))
    assert live.under("_start", "aeMain", "readQueryFromClient").total("inuse_space") > 0.9 * used
