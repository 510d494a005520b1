"""Whatever Quartet gives up on is in batch.json's coverage and in `doctor -p`; nothing else is."""

import json
import os
import shutil
import sys
from pathlib import Path

import pytest

from support.batches import KINDS
from support.javas import JAVAS
from support.ordinary_user import require_no_yama
from support.paths import ROOT, SHIM, Unavailable, workload

pytestmark = pytest.mark.root

LUA_LOOP = "print('ready') io.stdout:flush() while true do end"
ERLANG_LOOP = 'io:format("ready~n"), timer:sleep(infinity)'

# The command, a word of the reason, and a word of the remedy.
INTERPRETERS = {
    "perl": (["perl", "-e", '$| = 1; print "ready\\n"; 1 while 1'], "Perl", ""),
    "lua": (["lua5.4", "-e", LUA_LOOP], "Lua's", ""),
    "luajit": (["luajit", "-e", LUA_LOOP], "LuaJIT", ""),
    "pypy": (["pypy3", "-uc", "print('ready')\nwhile True: pass"], "PyPy", ""),
    "erlang": (["erl", "-noshell", "-eval", ERLANG_LOOP], "Erlang", "+JPperf"),
}


def start(processes, *command, **options):
    if not shutil.which(command[0]):
        raise Unavailable(f"needs {command[0]}")
    return processes.start_ready(*command, **options)


def record(quartet, target, *arguments, duration="500ms"):
    return quartet.start_recorder("-p", target.pid, "-d", duration, *arguments).finish()


def gaps(batch, **fields):
    return [entry for entry in batch.manifest.get("coverage", []) if fields.items() <= entry.items()]


def reasons(batch, **fields):
    return " ".join(entry["reason"] for entry in gaps(batch, **fields))


def remove_perf_files(target):
    for name in (f"perf-{target.pid}.map", f"jit-{target.pid}.dump"):
        Path("/tmp", name).unlink(missing_ok=True)


def test_a_process_that_is_fully_measured_has_no_gap(quartet, processes):
    target = processes.start_ready(workload("plain_spinner"), env={"LD_PRELOAD": SHIM})
    (batch,) = record(quartet, target, "--engine", "bpf")
    assert batch.manifest["coverage"] == []


@pytest.mark.parametrize("name", INTERPRETERS)
def test_an_interpreter_whose_frames_are_not_read_has_one_gap_with_the_right_advice(quartet, processes, name):
    command, word, advice = INTERPRETERS[name]
    target = start(processes, *command)
    (batch,) = record(quartet, target)
    (gap,) = gaps(batch, pid=target.pid, profile="cpu")
    assert word in gap["reason"]
    assert gap["state"] == "partial"
    assert advice in gap["remedy"] if advice else gap["remedy"] == ""
    assert word in reasons(batch, pid=target.pid, profile="lock")


@pytest.mark.parametrize("name", ["erlang"])
def test_following_the_advice_closes_the_gap(quartet, processes, name):
    command = INTERPRETERS[name][0]
    first = start(processes, *command)
    (gap,) = record(quartet, first).coverage(pid=first.pid, profile="cpu")
    first.kill()
    variable, value = gap["remedy"].removeprefix("start it with ").split("=", 1)
    second = start(processes, *command, env={variable: value.split("'")[1]}, cwd=processes.folder)
    try:
        batches = record(quartet, second)
    finally:
        remove_perf_files(second)
    assert not batches.coverage(pid=second.pid, profile="cpu")


@pytest.mark.tools("perl")
def test_a_gap_is_in_each_window_of_its_process_and_in_no_other(quartet, processes):
    shell = processes.start_ready("sh", "-c", "echo ready; read a; perl -e 'print qq(up\\n); $|=1; <STDIN>'; read a")
    recorder = quartet.attach(shell)
    before = len(recorder.batches)
    shell.send()
    shell.wait_for_output("up")
    during = len(recorder.batches) + 2
    recorder.wait_for_batches(during + 1)
    shell.send()
    after = len(recorder.batches) + 3
    recorder.wait_for_batches(after + 1)
    has_gap = ["Perl" in reasons(batch, comm="perl", profile="cpu") for batch in recorder.stop()]
    assert not any(has_gap[:before])
    assert has_gap[during - 1]
    assert has_gap[during]
    assert not any(has_gap[after:])


@pytest.mark.tools("perl")
def test_a_process_that_ended_long_before_its_window_keeps_its_gap(quartet):
    command = ["sh", "-c", "perl -e '1 while (times)[0] < 0.2'; sleep 4.5"]
    (batch,) = quartet.record(command, period="60s")[0]
    assert "Perl" in reasons(batch, comm="perl", profile="cpu")


@pytest.mark.parametrize(("arguments", "word"), [([], "generated"), (["code.bin"], "ELF file")])
def test_running_code_without_names_is_a_gap(quartet, processes, arguments, word):
    target = processes.start_ready(workload("nameless_code"), *arguments, cwd=processes.folder)
    (gap,) = record(quartet, target).coverage(pid=target.pid, profile="cpu")
    assert word in gap["reason"]


def test_a_32_bit_program_has_that_gap_alone(quartet, processes):
    target = processes.start(workload("spinner_32_bit"))
    (gap,) = record(quartet, target).coverage(pid=target.pid, profile="cpu")
    assert "32-bit" in gap["reason"]


def test_an_unknown_python_is_a_gap_of_each_of_its_processes(quartet, processes):
    targets = [processes.start_ready(workload("old_python")) for _ in range(2)]
    batches = quartet.start_recorder("-p", ",".join(str(target.pid) for target in targets), "-d", "300ms").finish()
    (gap,) = batches.coverage(comm="old_python", profile="cpu")
    assert "not a version from 3.8" in gap["reason"]
    assert sorted(gap["pids"]) == sorted(target.pid for target in targets)


@pytest.mark.parametrize("java", JAVAS)
@pytest.mark.parametrize("arguments", [[], ["virtual"]])
def test_a_jvm_has_a_gap_in_its_waits_only_with_virtual_threads(quartet, processes, java, arguments):
    if not shutil.which(java) or int(processes.output(java, "--version").split()[1].split(".")[0]) < 21:
        raise Unavailable("needs Java 21 or later in QUARTET_TEST_JAVAS")
    target = processes.start_ready(java, ROOT / "test/workloads/coverage/VirtualSpinner.java", *arguments)
    (batch,) = record(quartet, target, "--engine", "bpf")
    assert not gaps(batch, profile="cpu")
    assert ("virtual thread" in reasons(batch, pid=target.pid, profile="lock")) == bool(arguments)


def test_the_perf_engine_says_what_it_lacks(quartet, processes):
    python = processes.start_ready(sys.executable, "-uc", "print('ready'); input()")
    (perf,) = record(quartet, python, "--engine", "perf")
    assert "an interpreter's frames" in reasons(perf, pid=python.pid, profile="cpu")
    assert "holder" in reasons(perf, pid=0, profile="lock")
    assert not gaps(perf, pid=0, profile="cpu")
    (bpf,) = record(quartet, python, "--engine", "bpf")
    assert not gaps(bpf, profile="cpu")
    assert not gaps(bpf, pid=0)


def test_an_ordinary_user_lacks_kernel_stacks_and_a_private_processes_waits(user):
    require_no_yama()
    target = user.processes.start_ready(user.workload("plain_spinner"), "private")
    recorder = user.attach(target)
    first = recorder.batches[0]
    assert "kernel" in reasons(first, pid=0, profile="cpu")
    assert not gaps(first, pid=target.pid, profile="lock")
    target.send()
    recorder.process.wait_until(lambda: recorder.batches.coverage(pid=target.pid, profile="lock", state="none"), "gap")
    assert "sudo" in gaps(recorder.stop()[-1], pid=target.pid, profile="lock", state="none")[0]["remedy"]


def test_a_setuid_child_is_a_gap_for_as_long_as_it_runs(user):
    program = user.workload("plain_spinner")
    os.chown(program, 65533, 65533)
    program.chmod(0o4755)
    shell = user.processes.start_ready("sh", "-c", f"echo ready; read a; timeout 20 {program}")
    recorder = user.attach(shell)
    shell.send()
    recorder.process.wait_until(lambda: recorder.batches.coverage(comm="plain_spinner", state="none"), "a gap")
    later = recorder.wait_for_batches(len(recorder.batches) + 2)[-1]
    assert {gap["profile"] for gap in gaps(later, comm="plain_spinner") if "setuid" in gap["reason"]} == set(KINDS)


def test_a_process_that_another_quartet_holds_is_a_gap_in_each_window(quartet, processes):
    target = processes.start_ready(workload("plain_spinner"))
    quartet.attach(target)
    batches = record(quartet, target, "--exclusive", duration="1500ms")
    assert len(batches) == 2
    for batch in batches:
        assert "--exclusive" in reasons(batch, pid=target.pid, comm="plain_spinner", profile="cpu", state="none")


def test_a_profile_that_fails_is_a_gap_in_each_window(quartet, processes):
    target = processes.start_ready(workload("plain_spinner"))
    arguments = ["-p", target.pid, "-d", "1500ms", "--engine", "bpf"]
    batches = quartet.start_recorder(*arguments, prefix=[workload("forbid_bpf_on_events")]).finish()
    assert len(batches) == 2
    for batch in batches:
        (gap,) = gaps(batch, profile="cpu")
        assert (gap["pid"], gap["state"]) == (0, "none")
        assert "input/output error" in gap["reason"]


@pytest.mark.tools("setpriv")
def test_another_users_process_is_a_gap_without_the_right_to_trace(quartet, processes):
    target = processes.start("sleep", 600, user=65534)
    prefix = ["setpriv", "--bounding-set", "-sys_ptrace"]
    (batch,) = quartet.start_recorder("-p", target.pid, "-d", "300ms", prefix=prefix).finish()
    assert "its memory may not be read" in reasons(batch, pid=target.pid, profile="offcpu")
    assert all("CAP_SYS_PTRACE" in gap["remedy"] for gap in gaps(batch, pid=target.pid, profile="offcpu"))


def test_totals_without_stacks_are_a_gap(quartet, processes):
    pids = ",".join(str(processes.start_ready(workload("plain_spinner")).pid) for _ in range(2))
    batches = quartet.start_recorder("-p", pids, "--top", 1, "-d", "500ms").finish()
    assert "--top" in reasons(batches[-1], pid=0, profile="cpu")


@pytest.mark.tools("perl")
def test_doctor_gives_the_gaps_of_a_recording(quartet, processes):
    target = processes.start_ready(*INTERPRETERS["perl"][0])
    (process,) = json.loads(quartet.run("doctor", "-p", target.pid, "--format", "json").stdout)["processes"]
    recorded = record(quartet, target).coverage()
    assert recorded
    assert sorted(map(str, process["coverage"])) == sorted(map(str, recorded))
    assert process["runtime"] == "perl"
    assert "cpu, alloc, lock, offcpu partly not measured: Quartet cannot read Perl" in (
        quartet.run("doctor", "-p", target.pid).stdout
    )
