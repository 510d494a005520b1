"""The other tests trust these helpers, so they are checked against the kernel and other programs."""

from pathlib import Path

import pytest

from support.isolation import inner_pid, only_child
from support.processes import Processes, wait_until


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except OSError:
        return False


def test_children_of_a_started_process_end_with_the_test(tmp_path):
    with Processes(tmp_path) as processes:
        orphan = processes.run("sh", "-c", "sleep 600 & echo orphan $!").figures["orphan"]
        assert is_running(orphan)
    wait_until(lambda: not is_running(orphan), "the orphan's end")


def test_a_pid_namespace_shows_only_its_own_processes(processes, pid_namespace):
    inside = processes.start_ready(*pid_namespace.prefix, "sh", "-c", "echo pid $$; echo ready; read line")
    assert inner_pid(only_child(inside.pid)) == inside.figures["pid"]
    listing = processes.output(*pid_namespace.prefix, "ls", "/proc").split()
    assert sum(name.isdigit() for name in listing) == 4


@pytest.mark.parametrize("controller", [None, "cpu"])
def test_a_command_runs_inside_its_cgroup(processes, make_cgroup, controller):
    cgroup = make_cgroup(controller).child("a/b")
    assert f":{cgroup.name}\n" in processes.output(*cgroup.prefix, "cat", "/proc/self/cgroup")


@pytest.mark.tools("curl")
def test_the_server_keeps_binary_parts_whole_and_in_order(processes, server, tmp_path):
    data = bytes(range(256)) * 8 + b"\r\n\n\r--\r\n"
    (tmp_path / "b.bin").write_bytes(data)
    processes.output("curl", "--silent", "--fail", "-F", 'event={"seq":3}', "-F", "b=@b.bin", server.url)
    (request,) = server.requests
    assert [part.name for part in request.parts] == ["event", "b"]
    assert request.parts[1].data == data
    assert request.event == {"seq": 3}


def test_stolen_time_excuses_only_a_little(assert_close):
    assert_close("a little", 1055, 1000, 0.05, stolen=500)
    with pytest.raises(AssertionError):
        assert_close("much", 1100, 1000, 0.05, stolen=500)


@pytest.mark.root
def test_the_other_tests_run_on_the_bpf_engine(quartet):
    """Where BPF is not allowed, most of them would pass on the perf engine."""
    batches, _ = quartet.record(["true"])
    assert batches[0].manifest["engine"] == "bpf"
