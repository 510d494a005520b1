"""Python's waits in the builds that have no symbols for them, and between processes."""

import json
import subprocess

import pytest

from support.paths import ROOT, Unavailable, workload
from support.pythons import PYTHONS, describe_python

pytestmark = pytest.mark.root

WORKLOADS = ROOT / "test/workloads/locks"
# The perf engine has to catch a thread while it is blocked.
TOLERANCES = {"bpf": 0.02, "perf": 0.15}
IDLERS = [
    *["await_queue", "await_queue_for_a_while", "await_room", "await_semaphore"],
    *["await_event", "await_condition", "await_barrier", "worker", "_process_worker"],
]


@pytest.fixture(
    scope="module", params=[(python, engine) for python in PYTHONS for engine in ["bpf", "perf"]], ids="-".join
)
def processes_recording(request, shared_quartet):
    python, engine = request.param
    describe_python(python)
    recorder = shared_quartet.start_recorder("--engine", engine, command=[python, WORKLOADS / "processes.py"])
    recorder.process.wait_for_output("ready\n")
    # The workers do contend while they start.
    idle = recorder.fresh_batch()
    recorder.process.send()
    recorder.process.wait_for_output("finished\n")
    recorder.process.send()
    return recorder.finish(), recorder.process.figures, idle


@pytest.mark.parametrize("function", ["with_lock", "with_rlock", "with_condition"])
def test_processes_that_fight_over_a_lock_have_lock_time(processes_recording, assert_close, function):
    batches, figures, _ = processes_recording
    delay = batches.samples("lock").under(function, "[Python lock]").total("delay")
    details = batches.samples("offcpu").under(function).describe("off_cpu")
    assert_close(function, delay, figures[function], TOLERANCES[batches[0].manifest["engine"]], details)


def test_a_lock_that_is_taken_by_acquire_is_told_from_a_semaphore(processes_recording, assert_close):
    batches, figures, _ = processes_recording
    delay = batches.samples("lock").under("acquire_lock", "[Python lock]").total("delay")
    # Quartet has to find a process in the wait once, which on a busy machine may take longer than a window.
    unsure = batches.samples("offcpu").under("acquire_lock", "[Python lock or semaphore]").total("off_cpu")
    assert_close("delay", delay + unsure, figures["acquire_lock"], TOLERANCES[batches[0].manifest["engine"]])
    assert delay > 0
    assert unsure < 0.02 * delay or batches.coverage(profile="lock", state="partial")


@pytest.mark.parametrize("function", IDLERS)
def test_processes_that_wait_for_work_have_none(processes_recording, function):
    _, _, batch = processes_recording
    waits = batch.samples("offcpu").under(function).labelled(wait="condition")
    locks = batch.samples("lock").under(function, "[Python lock]")
    assert waits.total("off_cpu") > 0.5e9, batch.samples("offcpu").under(function).describe("off_cpu")
    assert locks.total("delay") < 0.001 * waits.total("off_cpu"), locks.describe("delay")
    assert not waits.under("[Python lock or semaphore]")


def record_threads(quartet, python, queue_module, **options):
    target = quartet.processes.start_ready(python, WORKLOADS / "threads.py", queue_module, **options)
    recorder = quartet.attach(target)
    return recorder.stop()


@pytest.mark.parametrize("python", PYTHONS)
def test_the_gil_is_known_where_conditions_sleep_on_the_stack_as_in_musl(quartet, assert_share, python):
    describe_python(python)
    # A free-threaded build then takes the GIL too, as it does for an extension that needs it.
    environment = {"LD_PRELOAD": workload("ld-musl-like.so"), "PYTHON_GIL": "1"}
    batches = record_threads(quartet, python, "queue", env=environment)
    waits = batches.samples("lock").under("compete")
    assert waits.under("pthread_cond_timedwait").total("delay") > 0.2 * batches[0].duration_ns
    assert_share("GIL", waits.under("[Python GIL]"), waits, "delay", 0.99)


@pytest.mark.parametrize("python", PYTHONS)
@pytest.mark.parametrize("linker", ["bfd", "lld"])
@pytest.mark.tools("ld.lld")
def test_a_queue_that_is_linked_into_a_stripped_interpreter_is_a_condition(quartet, processes, python, linker):
    build = describe_python(python)
    question = (
        "import queue, sysconfig; get = queue.SimpleQueue.get; print(sysconfig.get_config_var('LIBPL'));"
        "print(f'get{get.__text_signature__}\\n--\\n\\n{get.__doc__}')"
    )
    folder, doc = subprocess.check_output([python, "-c", question], text=True).split("\n", 1)
    archive = ROOT / folder / f"libpython3.{build.minor}-pic.a"
    if not archive.exists():
        raise Unavailable(f"needs {archive}")
    linked = processes.folder / "linked"
    flags = [f"-DGET_DOC={json.dumps(doc)}", f"-fuse-ld={linker}", "-O2", "-s", "-rdynamic"]
    processes.output("cc", *flags, WORKLOADS / "linked_queue.c", archive, "-lm", "-lz", "-lexpat", "-o", linked)

    batches = record_threads(quartet, linked, "linked_queue", env={"PYTHONHOME": build.prefix})
    assert not batches.samples("lock").under("await_job", "[Python lock]")
    idle = batches.samples("offcpu").under("await_job").labelled(wait="condition")
    assert idle.total("off_cpu") > 0.9 * batches[0].duration_ns
