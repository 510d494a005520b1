"""What `record` does to a command, and how it ends."""

import fcntl
import itertools
import os
import pty
import resource
import signal
import socket
import subprocess
import sys
import termios
import time
from pathlib import Path

import pytest

from support.batches import PROFILE_FILES
from support.control import SocketClient
from support.isolation import only_child
from support.paths import SHIM, workload
from support.processes import wait_until
from support.resources import assert_all_exist, bpf_objects, wait_until_freed

pytestmark = pytest.mark.root

CPU_ONLY = ["--profiles", "cpu"]

COUNT_SIGNALS = """
import signal, sys
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT, signal.SIGUSR1])
print("ready", flush=True)
while (info := signal.sigwaitinfo([signal.SIGINT, signal.SIGUSR1])).si_signo == signal.SIGINT:
    print("interrupted by", info.si_pid, flush=True)
sys.exit(5)
"""


def test_streams_and_status_pass_through_also_after_the_duration(quartet):
    script = "read line; echo out $line; echo err >&2; exit 7"
    recorder = quartet.start_recorder("-d", "2s", "--label", "zone=a", command=["sh", "-c", script])
    recorder.process.wait_for_output("wrote 2 batches")
    wait_until(lambda: not bpf_objects(recorder.process.pid), "the engine to be freed")
    recorder.process.send("hello")
    assert recorder.process.wait() == 7
    assert recorder.process.stdout == "out hello\n"
    assert "err\n" in recorder.process.stderr

    first, second = recorder.batches
    assert (first.duration_ns, second.duration_ns, second.start_ns) == (10**9, 10**9, first.end_ns)
    assert second.manifest["profiles"] == PROFILE_FILES


def test_the_command_gets_what_quartet_was_given(quartet, processes):
    def arrange():
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR2])
        signal.signal(signal.SIGCHLD, signal.SIG_IGN)
        signal.signal(signal.SIGHUP, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_NOFILE, (300, 2000))
        os.close(0)

    probe = ["grep", "-hE", "^(SigBlk|SigIgn|Max open files)", "/proc/self/status", "/proc/self/limits"]
    for command in (probe, ["ls", "/proc/self/fd"]):
        recorded = quartet.run("record", *CPU_ONLY, "--", *command, preexec_fn=arrange)
        assert (recorded.returncode, recorded.stdout) == (0, processes.output(*command, preexec_fn=arrange))


def test_the_sampler_is_preloaded_only_for_the_alloc_profile(quartet):
    show = ["--", "sh", "-c", "echo $LD_PRELOAD $QUARTET_ALLOC_INTERVAL"]
    env = {"LD_PRELOAD": "libm.so.6"}
    with_alloc = quartet.run("record", "--profiles", "alloc", "--alloc-interval", "64k", *show, env=env)
    assert with_alloc.stdout == f"{SHIM}:libm.so.6 65536\n"
    assert quartet.run("record", *CPU_ONLY, *show, env=env).stdout == "libm.so.6\n"


def test_a_forwarded_signal_kills_the_command_and_then_quartet(quartet):
    recorder = quartet.start_recorder(*CPU_ONLY, command=[workload("scripted_a"), "work", 100, "wait"])
    recorder.process.wait_for_output("ready")
    recorder.process.signal(signal.SIGTERM)
    assert recorder.process.wait() == -signal.SIGTERM
    assert recorder.batches.samples("cpu").under("work_a")


def test_a_terminal_shows_a_status_line_and_its_interrupt_arrives_once(quartet):
    terminal, device = pty.openpty()
    recorder = quartet.start_recorder(
        *CPU_ONLY,
        command=[sys.executable, "-c", COUNT_SIGNALS],
        stderr=device,
        env={"TERM": "xterm"},
        preexec_fn=lambda: fcntl.ioctl(2, termios.TIOCSCTTY, 0),
    )
    os.close(device)
    recorder.process.wait_for_output("ready")
    assert b"quartet: recording 0:0" in os.read(terminal, 4096)
    os.write(terminal, b"\x03")
    recorder.process.wait_for_output("interrupted")
    recorder.process.signal(signal.SIGUSR1)
    assert recorder.process.wait() == 5
    assert recorder.process.stdout == "ready\ninterrupted by 0\n"
    os.close(terminal)


def test_descendants_are_recorded_until_the_last_one_ends(quartet):
    batches, figures = quartet.record([workload("scripted_a"), "orphan", "sleep", 300, "work", 200], *CPU_ONLY)
    assert batches.samples("cpu").under("work_a").labelled(pid=figures["orphan"])


def test_an_interrupt_delivers_the_partial_window_and_spares_the_target(quartet, processes, server, tmp_path):
    target = processes.start_ready(workload("scripted_a"), "wait")
    url = f"http://127.0.0.1:{server.server_port}/"
    recorder = quartet.start_recorder("-p", target.pid, "--upload", url, "--control", "unix:ready", period="1h")
    SocketClient(tmp_path / "ready", recorder.process).do("ping")
    recorder.process.signal(signal.SIGINT)
    (batch,) = recorder.finish()
    (request,) = server.wait_for_requests(1)
    assert request.event["seq"] == batch.seq
    assert target.returncode is None


def test_a_second_interrupt_gives_up_on_a_backend_that_never_answers(quartet, processes, tmp_path):
    target = processes.start_ready(workload("scripted_a"), "wait")
    with socket.create_server(("127.0.0.1", 0)) as silent:
        url = f"http://127.0.0.1:{silent.getsockname()[1]}/"
        options = ["--upload", url, "--flush-timeout", "1h", "--control", "unix:ready"]
        recorder = quartet.start_recorder("-p", target.pid, *CPU_ONLY, *options, period="1h")
        SocketClient(tmp_path / "ready", recorder.process).do("ping")
        recorder.process.signal(signal.SIGINT)
        recorder.wait_for_batches(1)
        recorder.process.signal(signal.SIGINT)
        assert recorder.process.wait() == 1


def test_a_stopped_quartet_leaves_no_gap(quartet, processes):
    target = processes.start_ready(workload("scripted_a"), "wait")
    recorder = quartet.attach(target, "--profiles", "offcpu")
    recorder.process.signal(signal.SIGSTOP)
    time.sleep(2.2)
    recorder.process.signal(signal.SIGCONT)
    batches = recorder.stop()
    assert all(a.end_ns == b.start_ns for a, b in itertools.pairwise(batches))
    for batch in batches:
        assert batch.samples("offcpu").total("off_cpu") == pytest.approx(batch.duration_ns, rel=0.02)


def test_killing_quartet_harms_no_target_and_leaves_nothing(quartet, tmp_path):
    command = [workload("phases")]
    recorder = quartet.start_recorder("--alloc-interval", "1", "--control", "unix:socket", command=command)
    recorder.process.wait_for_output("ready")
    target = only_child(recorder.process.pid)
    objects = bpf_objects(recorder.process.pid)
    assert_all_exist(objects)
    recorder.process.signal(signal.SIGKILL)
    recorder.process.wait()
    wait_until_freed(objects)
    recorder.process.send("wanted 1")
    wait_until(lambda: "worked" in recorder.process.stdout, "the target's answer")
    assert not Path(f"/proc/{target}/task/{target}/children").read_text()

    assert (tmp_path / "socket").is_socket()
    again = quartet.start_recorder("-p", target, "--exclusive", "-d", "100ms", "--control", "unix:socket")
    assert again.finish().samples("offcpu").labelled(pid=target)


def test_a_broken_standard_error_does_not_kill_quartet(quartet):
    recorder = quartet.start_recorder(*CPU_ONLY, command=["true"], stderr=subprocess.PIPE)
    recorder.process.popen.stderr.close()
    recorder.finish()


def test_a_disk_that_fills_up_is_reported_with_nothing_half_written(quartet):
    script = 'mkdir out; mount -t tmpfs -o size=64k none out; "$@"; status=$?; ls -A out; exit $status'
    fill = "cat /dev/zero > out/filler 2> /dev/null; echo survived"
    process = quartet.run(
        "record", *CPU_ONLY, "-o", "out", "--", "sh", "-c", fill, prefix=["unshare", "--mount", "sh", "-c", script, "-"]
    )
    assert (process.returncode, process.stdout) == (1, "survived\nfiller\n")
    assert "no space left on device" in process.stderr


@pytest.mark.root
def test_the_command_does_not_inherit_upload_secrets(quartet):
    result = quartet.run("record", "--", "env", env={"QUARTET_UPLOAD_TOKEN": "hunter2", "KEPT": "yes"})
    assert "KEPT=yes" in result.stdout
    assert "hunter2" not in result.stdout
