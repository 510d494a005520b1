"""What the allocation profile says that it lacks."""

import shutil
import sys
from pathlib import Path

import pytest

from support.allocation import allocator_libraries, with_sampler, without_sampler
from support.garbage import perform
from support.paths import QUARTET, SHIM, workload

pytestmark = pytest.mark.root

ALLOC_ONLY = ["--profiles", "alloc"]
WAITING_PYTHON = ["-c", "print('ready', flush=True); input()"]
WAITING_JAVA = """class Waits {
    public static void main(String[] a) throws Exception { System.out.println("ready"); System.in.read(); }
}"""
RUNTIMES = [
    pytest.param(["java", "Waits.java"], "the Java heap", marks=pytest.mark.tools("java", "javac"), id="java"),
    pytest.param(
        ["node", "-e", "console.log('ready'); process.stdin.resume()"],
        "V8's heap",
        marks=pytest.mark.tools("node"),
        id="node",
    ),
    pytest.param([sys.executable, "-X", "dev", *WAITING_PYTHON], "Python's pools", id="python"),
    pytest.param(
        ["ruby", "-e", "puts 'ready'; $stdout.flush; gets"], "Ruby's heap", marks=pytest.mark.tools("ruby"), id="ruby"
    ),
    pytest.param(
        ["php", "-r", 'echo "ready\\n"; fgets(STDIN);'], "PHP's heap", marks=pytest.mark.tools("php"), id="php"
    ),
]


def gaps(batches, about):
    """Those of the first batch, which `doctor -p` shows. Others may tell of a runtime's frames."""
    return [gap for gap in batches[0].manifest["coverage"] if gap["profile"] == "alloc" and about in gap["reason"]]


def attached(quartet, processes, *command, env=None):
    target = processes.start_ready(*command, env=env or {})
    return quartet.attach(target, *ALLOC_ONLY).stop()


def test_a_leak_without_the_sampler_is_not_measured_in_any_window(quartet, processes):
    target = processes.start_ready(workload("alloc_steps"))
    recorder = quartet.attach(target, *ALLOC_ONLY)
    target.send("first 20000 4000")
    target.wait_until(lambda: target.figures.get("done"), "the leak")
    batches = recorder.stop()

    for batch in batches:
        (gap,) = batch.manifest["coverage"]
        assert (gap["pid"], gap["profile"], gap["state"]) == (target.pid, "alloc", "none")
        assert "without the allocation sampler" in gap["reason"]
        assert f"LD_PRELOAD={SHIM.resolve()}" in gap["remedy"]
    samples = batches.samples("alloc")
    assert samples.total("alloc_space") == samples.total("inuse_space") == 0
    assert samples.under("first").total("touched_space") > 0.9 * samples.total("touched_space") > 0


def test_a_c_program_with_the_sampler_has_no_gap(quartet):
    batches, _ = quartet.record([workload("alloc_functions")], *ALLOC_ONLY, env=without_sampler("jemalloc"))
    assert not batches.coverage(profile="alloc")


@pytest.mark.parametrize(
    ("program", "env", "reason"),
    [
        ("alloc_touch_static", lambda: {}, "statically linked"),
        ("alloc_touch_own_allocator", lambda: {}, "allocator of its own"),
        ("alloc_touch_own_allocator", with_sampler, "allocator of its own"),
        ("alloc_touch", lambda: {"LD_PRELOAD": f"{allocator_libraries('jemalloc')[0]}:{SHIM}"}, "comes before"),
    ],
)
def test_a_program_that_preloading_would_not_help_is_told_why(quartet, processes, program, env, reason):
    (gap,) = gaps(attached(quartet, processes, workload(program), env=env()), "")
    assert gap["state"] == "none"
    assert reason in gap["reason"]
    assert "LD_PRELOAD" not in gap["remedy"]


@pytest.mark.parametrize(("suffix", "state"), [("", "none"), ("_stripped", "partial")])
def test_an_allocator_in_the_executable_is_named_and_its_pages_are_shown(quartet, processes, suffix, state):
    target = processes.start_ready(workload(f"built_in_allocator{suffix}"), env=with_sampler())
    recorder = quartet.attach(target, *ALLOC_ONLY)
    perform(target, "")
    batches = recorder.stop()
    assert [gap["state"] for gap in gaps(batches, "allocator of its own, mimalloc")] == [state]
    assert 0.8 < batches.samples("alloc").total("touched_space") / (64 << 20) < 1.2


def test_quartets_own_file_is_not_taken_for_an_allocator(quartet):
    batches, _ = quartet.record([QUARTET, "--version"], *ALLOC_ONLY)
    assert not gaps(batches, "allocator of its own")


def test_a_real_stripped_rust_program_with_jemallocator_is_named(quartet, processes):
    ruff = Path(sys.executable).with_name("ruff")
    if not ruff.exists() or b"_RJEM_MALLOC_CONF" not in ruff.read_bytes():
        pytest.skip("needs a ruff that was built with jemallocator")
    target = processes.start(ruff, "check", "--no-cache", "-")
    assert gaps(quartet.attach(target, *ALLOC_ONLY).stop(), "allocator of its own, jemalloc")


def test_a_program_that_ends_long_before_its_window_keeps_its_gap(quartet):
    script = f"{workload('alloc_touch_static')} </dev/null; sleep 3.5"
    batches, _ = quartet.record(["sh", "-c", script], *ALLOC_ONLY, "--period", "60s")
    assert len(gaps(batches, "statically linked")) == 1


@pytest.mark.parametrize(("command", "heap"), RUNTIMES)
def test_a_runtimes_own_heap_is_said_to_be_missing(quartet, processes, tmp_path, command, heap):
    (tmp_path / "Waits.java").write_text(WAITING_JAVA)
    sampled, plain = (processes.start_ready(*command, env=env) for env in (with_sampler(), {}))
    recorder = quartet.attach([sampled, plain], *ALLOC_ONLY)
    batches = recorder.stop()
    # Of these heaps only the live objects are missing.
    alone = "partial" if command[0] in ("java", "node") else "none"
    assert {gap["pid"]: gap["state"] for gap in gaps(batches, heap)} == {sampled.pid: "partial", plain.pid: alone}
    advice = recorder.process.stderr + "".join(gap["remedy"] or "" for gap in gaps(batches, ""))
    assert ("LD_PRELOAD" in advice) == (command[0] not in ("java", "node"))


@pytest.mark.parametrize(("options", "has_pools"), [([], False), (["-X", "dev", "-uE"], True)])
def test_python_has_no_pools_when_it_heeds_pythonmalloc(quartet, processes, options, has_pools):
    env = with_sampler() | {"PYTHONMALLOC": "malloc"}
    batches = attached(quartet, processes, sys.executable, *options, *WAITING_PYTHON, env=env)
    assert bool(gaps(batches, "Python's pools")) == has_pools


def test_calls_of_mallocx_are_said_to_be_missing(quartet):
    batches, _ = quartet.record([workload("alloc_calls_mallocx")], *ALLOC_ONLY, env=without_sampler("jemalloc"))
    assert [gap["state"] for gap in gaps(batches, "mallocx")] == ["partial"]


def test_a_full_table_is_a_gap(quartet, processes):
    target = processes.start_ready(workload("alloc_steps"), env=with_sampler(1))
    target.send("first 140000 16")
    target.wait_until(lambda: target.figures.get("done") == 1, "a full table")
    recorder = quartet.attach(target, *ALLOC_ONLY)
    target.send("second 10 16")
    target.wait_until(lambda: target.figures.get("done") == 2, "more blocks")
    assert any("table is full" in gap["reason"] for gap in recorder.stop().coverage(profile="alloc", state="partial"))


@pytest.mark.parametrize("engine", ["bpf", "perf"])
def test_the_moments_before_a_sampler_is_watched_are_a_gap(quartet, tmp_path, engine):
    preload = f"LD_PRELOAD={shutil.copy(SHIM, tmp_path) if engine == 'bpf' else SHIM}"
    recorder = quartet.start_recorder(
        *ALLOC_ONLY, "--engine", engine, command=["env", preload, workload("alloc_steps")]
    )
    first, second = recorder.wait_for_batches(2)[:2]
    assert [gap["state"] for gap in gaps([first], "first milliseconds")] == ["partial"]
    assert not gaps([second], "first milliseconds")
