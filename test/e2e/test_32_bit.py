"""A 32-bit program's waits are told by its own call numbers and registers."""

import pytest

from support.paths import Unavailable, workload

pytestmark = pytest.mark.root

KINDS = {
    "nanosleep": "timer",
    "sleep_time64": "timer",
    "poll": "poll",
    "empty_poll": "timer",
    "ppoll_time64": "poll",
    "select": "poll",
    "socketcall": "network",
    "read_socket": "network",
    "futex": "condition",
    "futex_time64": "condition",
    "ipc": "condition",
    "flock": "lock",
    "waitpid": "other",
    "pause": "other",
}


@pytest.mark.parametrize("engine", ["bpf", "perf"])
def test_each_wait_has_its_own_kind(quartet, processes, engine):
    program = workload("waits_i386")
    # The shell's status for a file that the kernel will not run.
    if processes.run("unshare", "--ipc", "sh", "-c", program, cwd=processes.folder).returncode == 126:
        raise Unavailable("needs a kernel that runs 32-bit programs")
    recorder = quartet.start_recorder("--engine", engine, command=["unshare", "--ipc", program], cwd=processes.folder)
    recorder.process.wait_for_output("ready\n")
    recorder.wait_for_batches(1)
    recorder.process.send()
    waits = recorder.finish().samples("offcpu")
    longest = {name: waits.labelled(thread_name=name).totals_by("wait", "off_cpu").most_common(1) for name in KINDS}
    assert {name: kinds[0][0] for name, kinds in longest.items() if kinds} == KINDS
