"""What Quartet gives up, what it can do without, and how it is built."""

import os
import platform
import re
import signal
import sys
from pathlib import Path

import pytest

from support.control import SocketClient
from support.paths import BUILD, QUARTET, SHIM, workload
from support.resources import thread_files

# From capabilities(7).
NEEDED = {
    "dac_override": 1,
    "dac_read_search": 2,
    "kill": 5,
    "setgid": 6,
    "setuid": 7,
    "ipc_lock": 14,
    "sys_ptrace": 19,
    "sys_admin": 21,
    "syslog": 34,
    "perfmon": 38,
    "bpf": 39,
    "checkpoint_restore": 40,
}
NOBODY = 65534


def privileges(status):
    fields = re.findall(r"^(Cap\w+|NoNewPrivs):\t(\w+)$", status, re.M)
    return {name: int(value, 16) for name, value in fields}


def assert_every_thread_has_only(pid, capabilities):
    own = privileges(Path("/proc/self/status").read_text())
    mask = sum(1 << number for number in capabilities)
    wanted = {name: own[name] & mask for name in ("CapPrm", "CapEff", "CapBnd")}
    statuses = thread_files(pid, "status")
    assert len(statuses) > 5
    for status in statuses:
        assert privileges(status) == wanted | {"CapInh": 0, "CapAmb": 0, "NoNewPrivs": 1}


@pytest.mark.root
def test_an_agent_keeps_only_what_it_needs_and_still_restarts_and_writes(quartet, processes, tmp_path):
    # Only the capability lets root into this folder.
    os.chown(tmp_path, NOBODY, NOBODY)
    target = processes.start_ready(workload("node_load"), "busy", 20)
    agent = quartet.attach(target, "--control", "unix:ctl", subcommand="agent")
    client = SocketClient(tmp_path / "ctl", agent.process)
    client.do("restart")
    assert Path(client.do(f"snapshot {tmp_path}/now")["path"], "batch.json").exists()
    status = client.do("status")
    assert (status["engine"], status["failed_profiles"]) == ("bpf", [])
    assert_every_thread_has_only(agent.process.pid, NEEDED.values())
    agent.process.wait_until(lambda: agent.batches[-1].seq >= status["next_seq"], "a batch since the restart")
    assert agent.stop().samples("offcpu").under("main", "serve")


@pytest.mark.root
def test_a_launched_command_keeps_its_privileges_and_gets_signals_as_another_user(quartet):
    script = f"cat /proc/self/status; exec setpriv --reuid={NOBODY} sh -c 'echo ready; exec sleep 1000'"
    recorder = quartet.start_recorder("--profiles", "cpu", command=["sh", "-c", script])
    recorder.process.wait_for_output("ready\n")
    assert privileges(recorder.process.stdout) == privileges(Path("/proc/self/status").read_text())
    assert_every_thread_has_only(recorder.process.pid, NEEDED.values())
    recorder.process.signal(signal.SIGTERM)
    assert recorder.process.wait() == -signal.SIGTERM


@pytest.mark.root
def test_the_library_leaves_its_hosts_privileges_alone(processes):
    script = (
        f"import ctypes; library = ctypes.CDLL('{BUILD}/libquartet.so'); "
        "library.quartet_new.restype = ctypes.c_void_p; quartet = ctypes.c_void_p(library.quartet_new());"
        "assert library.quartet_set(quartet, b'output', b'out', None) == 0;"
        "assert library.quartet_start(quartet, None) == 0;"
        "print(open('/proc/self/status').read()); library.quartet_free(quartet)"
    )
    status = processes.output(sys.executable, "-c", script)
    assert privileges(status) == privileges(Path("/proc/self/status").read_text())


@pytest.mark.root
def test_a_client_outside_the_pid_namespace_cannot_name_a_folder(node, tmp_path):
    node.start_agent("--all", "--profiles", "cpu")
    snapshot = ["ctl", "--control", "unix:control", "snapshot", tmp_path / "now"]
    assert "outside Quartet's PID namespace" in node.quartet.run(*snapshot).stderr
    assert not (tmp_path / "now").exists()
    assert Path(node.control("snapshot")["path"]).parent == node.agent.output / "snapshots"
    node.quartet.run(*snapshot, prefix=node.namespace.prefix).finish()
    assert (tmp_path / "now").exists()


def built_with(processes, path):
    return processes.output("readelf", "--wide", "--file-header", "--segments", "--dynamic", "--dyn-syms", path)


@pytest.mark.tools("readelf")
@pytest.mark.parametrize("path", [QUARTET, BUILD / "libquartet.so", SHIM], ids=lambda path: path.name)
def test_everything_is_relocatable_with_full_relro_and_no_executable_stack(processes, path):
    description = built_with(processes, path)
    assert re.search(r"Type: +DYN", description)
    assert "GNU_RELRO" in description
    assert "BIND_NOW" in description
    assert "TEXTREL" not in description
    assert re.search(r"GNU_STACK .* RW  ", description)
    assert not re.search(r"LOAD .* RWE ", description)


@pytest.mark.tools("readelf", "objdump")
@pytest.mark.parametrize("path", [QUARTET, BUILD / "libquartet.so"], ids=lambda path: path.name)
def test_the_code_guards_its_stack_its_buffers_and_its_branches(processes, path):
    description = built_with(processes, path)
    assert "__stack_chk_fail" in description
    assert "__snprintf_chk" in description
    # Its frame takes more than a page.
    code = processes.output("objdump", "--disassemble=debug_files_verify", "--no-show-raw-insn", path)
    is_x86 = platform.machine() == "x86_64"
    assert re.search("endbr64" if is_x86 else "paciasp|bti", code)
    # arm64 probes only frames of over 64 KiB.
    assert not is_x86 or re.search(r"sub +\$0x1000,%rsp\n.*\torq?", code)


@pytest.mark.tools("readelf")
def test_the_sampler_needs_no_library_and_keeps_a_targets_shadow_stack(processes):
    assert not re.search("NEEDED|VERNEED|_chk", built_with(processes, SHIM))
    assert platform.machine() != "x86_64" or "SHSTK" in processes.output("readelf", "--notes", SHIM)
