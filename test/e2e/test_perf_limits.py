"""Where the perf engine meets the limits of events that belong to threads."""

import os
import re
import resource
import signal
import subprocess

import pytest

from support.isolation import only_child
from support.ordinary_user import NOBODY

CPUS = os.sysconf("SC_NPROCESSORS_ONLN")
SMALL = ["--max-memory", "48MiB"]
AT_ONCE = {"stdin": subprocess.DEVNULL}
AS_NOBODY = ["setpriv", f"--reuid={NOBODY}", f"--regid={NOBODY}", "--clear-groups"]
NO_BREAKPOINT = "cannot keep a breakpoint on the allocation sampler of hard_to_follow"
LEFT_OUT = re.compile(r"hard_to_follow \(\d+\) is left out.*sudo")


def wait_for_message(recorder, words):
    recorder.process.wait_until(lambda: re.search(words, recorder.process.stderr), f"the message {words}")


def start_crowd(user, threads):
    target = user.processes.start_ready(
        user.workload("hard_to_follow"), "crowd", threads, env={"LD_PRELOAD": user.shim}
    )
    target.send()
    target.wait_for_output("crowded\n")
    return target


def assert_page_faults_took_over(batches, figures, assert_close):
    samples = batches.samples("alloc").labelled(source="pagefault").under("touch")
    assert_close("touch", samples.total("touched_space"), figures["touch"], 0.15)
    # The last window may begin after the program has ended.
    last = [batch for batch in batches if batch.samples("alloc").under("touch")][-1]
    (gap,) = (gap for gap in last.manifest["coverage"] if (gap["profile"], gap["state"]) == ("alloc", "none"))
    assert "cannot keep a breakpoint" in gap["reason"]


def test_a_program_that_starts_too_many_threads_loses_its_breakpoints(user, assert_close):
    command = [user.workload("hard_to_follow"), "crowd", 1800 // CPUS]
    recorder = user.start_recorder(*SMALL, "--profiles", "alloc", command=command)
    recorder.wait_for_batches(1)
    assert NO_BREAKPOINT not in recorder.process.stderr
    recorder.process.send()
    wait_for_message(recorder, NO_BREAKPOINT)
    recorder.process.send()
    assert_page_faults_took_over(recorder.finish(), recorder.process.figures, assert_close)


def test_a_program_with_too_many_threads_gets_no_breakpoints(user, assert_close):
    target = start_crowd(user, 1800 // CPUS)
    recorder = user.attach(target, *SMALL, "--profiles", "alloc")
    assert NO_BREAKPOINT in recorder.process.stderr
    target.send()
    assert_page_faults_took_over(recorder.finish(), target.figures, assert_close)


def test_events_beyond_max_memory_are_refused_with_a_size_that_will_do(user):
    target = start_crowd(user, 1800 // CPUS)
    refused = user.run("record", "-p", target.pid, *SMALL)
    advice = re.search(r"of the kernel's memory.*Give --max-memory (\d+MiB)", refused.stderr)
    assert (refused.returncode, bool(advice)) == (1, True), refused.stderr
    assert user.attach(target, "--max-memory", advice[1]).stop()


def test_events_that_new_threads_inherit_count_towards_max_memory(user):
    """They alone take more than all that is allowed, while the threads take little of Quartet's own memory."""
    recorder = user.start_recorder(*SMALL, command=[user.workload("hard_to_follow"), "crowd", 7000 // CPUS])
    recorder.process.wait_for_output("ready\n")
    recorder.process.send()
    wait_for_message(recorder, "of the kernel's memory")
    wait_for_message(recorder, "close to --max-memory")
    recorder.process.send()
    recorder.finish()


@pytest.fixture
def setgid_server(user):
    """The group is one that owns nothing."""
    program = user.workload("hard_to_follow")
    if os.statvfs(program).f_flag & os.ST_NOSUID:
        pytest.skip("the temporary folder is mounted nosuid")
    os.chown(program, 0, NOBODY - 1)
    program.chmod(0o2755)
    return [program, "serve", 20]


def assert_server_was_followed(batches, figures, assert_close):
    assert figures["dumpable"] != 1
    computed = batches.samples("cpu").under("compute").total("cpu")
    assert_close("compute", computed, figures["compute"], 0.15, stolen=figures["compute.blocked"])
    assert_close("nap", batches.samples("offcpu").under("nap").total("off_cpu"), figures["nap"], 0.15)


@pytest.mark.root
@pytest.mark.tools("setpriv")
def test_root_follows_a_command_through_a_privileged_exec(quartet, setgid_server, assert_close):
    recorder = quartet.start_recorder("--engine", "perf", "-F", 499, command=[*AS_NOBODY, *setgid_server])
    recorder.wait_for_batches(1)
    recorder.process.send()
    assert_server_was_followed(recorder.finish(), recorder.process.figures, assert_close)


@pytest.mark.root
@pytest.mark.tools("setpriv")
def test_the_whole_node_keeps_the_first_thread_of_a_privileged_exec(
    quartet, processes, pid_namespace, setgid_server, assert_close
):
    recorder = quartet.start_recorder("--all", "--engine", "perf", "-F", 499, prefix=pid_namespace.prefix)
    recorder.wait_for_batches(1)
    server = processes.start(*pid_namespace.prefix, *AS_NOBODY, *setgid_server, **AT_ONCE)
    server.finish()
    os.kill(only_child(recorder.process.pid), signal.SIGTERM)
    assert_server_was_followed(recorder.finish(), server.figures, assert_close)


@pytest.mark.root
@pytest.mark.parametrize("rounds", [0, 30], ids=["brief", "lasting"])
def test_an_ordinary_user_is_told_of_a_privileged_exec(user, setgid_server, rounds):
    recorder = user.start_recorder(command=[*setgid_server[:2], rounds], **AT_ONCE)
    recorder.finish()
    assert len(LEFT_OUT.findall(recorder.process.stderr)) == 1, recorder.process.stderr


def test_a_process_that_stops_being_dumpable_is_not_dropped_in_silence(user):
    control = f"unix:{user.processes.folder}/control"
    recorder = user.start_recorder("--control", control, command=[user.workload("hard_to_follow"), "private", 0])
    recorder.process.wait_for_output("ready\n")
    recorder.process.send()
    wait_for_message(recorder, r"hard_to_follow \(\d+\) is not dumpable.*lock profile is empty")
    assert not LEFT_OUT.search(recorder.process.stderr)
    user.run("ctl", "--control", control, "set_rate", 200).finish()
    wait_for_message(recorder, LEFT_OUT)
    recorder.process.send()
    recorder.finish()


def test_the_page_faults_of_short_processes_add_up(user, assert_close):
    command = ["env", "-u", "LD_PRELOAD", user.workload("hard_to_follow"), "forks", 200]
    recorder = user.start_recorder("--profiles", "alloc", command=command, **AT_ONCE)
    samples, figures = recorder.finish().samples("alloc"), recorder.process.figures
    assert not re.search("is left out|not dumpable", recorder.process.stderr)
    if "short-lived processes are undercounted" in recorder.process.stderr:
        assert not samples.at("[unsampled]")
        pytest.skip("this kernel gives no counts at a thread's exit, and Quartet says so")
    children = samples.total("touched_pages") - samples.labelled(pid=figures["parent"]).total("touched_pages")
    assert_close("faults", children, figures["faults"], 0.15, samples.describe("touched_pages"))


# The allowance is shared by all of the user's processes.
@pytest.mark.alone
def test_a_second_profiler_shrinks_its_buffers_to_what_is_left(user):
    def limit_locking():
        resource.setrlimit(resource.RLIMIT_MEMLOCK, (200 * 1024 * CPUS,) * 2)

    first = user.start_recorder(command=[user.workload("hard_to_follow"), "serve", 0])
    first.process.wait_for_output("ready\n")
    batches, _ = user.record([user.workload("hard_to_follow"), "serve", 10], preexec_fn=limit_locking, **AT_ONCE)
    assert batches.samples("cpu").under("main", "compute")
