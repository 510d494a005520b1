"""What a container can put in the place of a file that Quartet reads."""

import contextlib
import ctypes
import fcntl
import os
import re
import shutil
import signal
import stat
import struct
import sys
from pathlib import Path

import pytest

from support.file_use import read_bytes
from support.isolation import only_child
from support.node import memory_bytes
from support.paths import ROOT, SHIM, Unavailable, workload

pytestmark = [pytest.mark.root, pytest.mark.tools("objcopy", "readelf")]

TERABYTE = 1 << 40


class OpenWatch:
    """The kernel's word on whether a file was opened."""

    def __init__(self, path):
        in_open = 0x20
        libc = ctypes.CDLL(None)
        self.events = os.fdopen(libc.inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC), "rb", buffering=0)
        assert libc.inotify_add_watch(self.events.fileno(), bytes(path), in_open) > 0
        os.close(os.open(path, os.O_PATH))
        if self.events.read(4096):
            raise Unavailable("this kernel's inotify reports O_PATH as an open")
        with contextlib.suppress(OSError):
            os.close(os.open(path, os.O_RDONLY | os.O_NONBLOCK))
        if not self.events.read(4096):
            raise Unavailable(f"inotify does not report opens of {path}")

    def has_fired(self):
        with self.events:
            return bool(self.events.read(4096))


def copy_apart(source, destination):
    """With an end of its own, so that it passes for no other copy."""
    destination.write_bytes(source.read_bytes() + bytes(destination))
    destination.chmod(0o755)
    return destination


@pytest.fixture
def stripped(processes, tmp_path):
    """A static program. Its links name app.debug beside it, and a supplement by its whole path out here."""
    program = workload("node_load_static")
    processes.output("objcopy", "--only-keep-debug", program, "app.debug")
    (tmp_path / "link").write_bytes(bytes(tmp_path / "app.debug") + b"\0" + b"\x11" * 20)
    links = ["--add-gnu-debuglink=app.debug", "--add-section=.gnu_debugaltlink=link"]
    processes.output("objcopy", "--strip-all", program, "app")
    processes.output("objcopy", *links, "app")
    return tmp_path / "app"


def places_in(root, pid, processes):
    """Every path at which Quartet looks for something about the program."""
    build_id = re.search(r"Build ID: (\w+)", processes.output("readelf", "-n", root / "app"))[1]
    paths = [f"tmp/perf-{pid}.map", "app.debug", ".debug/app.debug", "usr/lib/debug/app.debug"]
    paths += [f"usr/lib/debug/.build-id/{name[:2]}/{name[2:]}.debug" for name in (build_id, "11" * 20)]
    paths += [(processes.folder / "app.debug").relative_to("/")]
    for path in paths:
        (root / path).parent.mkdir(parents=True, exist_ok=True)
    return [root / path for path in paths]


def test_no_trap_in_a_container_is_opened_followed_or_waited_for(quartet, processes, stripped, tmp_path):
    outside = tmp_path / "app.debug"
    os.mkfifo(tmp_path / "fifo")
    os.mknod(tmp_path / "device", stat.S_IFCHR | 0o600, os.makedev(1, 5))
    shutil.copy(outside, tmp_path / "leased")
    shutil.copy(outside, tmp_path / "honest")
    (tmp_path / "sparse").write_bytes(outside.read_bytes()[:64])
    os.truncate(tmp_path / "sparse", TERABYTE)
    links = {"absolute": outside, "relative": "../" * 20 + str(outside)}

    targets = {}
    for trap in ["fifo", "device", "leased", "sparse", "honest", *links]:
        root = tmp_path / f"root-{trap}"
        root.mkdir()
        copy_apart(stripped, root / "app")
        target = targets[trap] = processes.start_ready("chroot", root, "/app", "mappings", 4)
        target.signal(signal.SIGSTOP)
        for place in places_in(root, target.pid, processes):
            place.symlink_to(links[trap]) if trap in links else place.hardlink_to(tmp_path / trap)
    with (tmp_path / "sparse").open("a") as perf_map:
        for line in Path(f"/proc/{targets['sparse'].pid}/maps").read_text().splitlines():
            if found := re.fullmatch(r"(\w+)-(\w+) r.xp \w+ 00:00 0 *", line):
                perf_map.write(f"\n{found[1]} {int(found[2], 16) - int(found[1], 16):x} past the hole\n")
    os.utime(tmp_path / "leased")
    watches = {name: OpenWatch(tmp_path / name) for name in ("fifo", "device", "app.debug")}

    with (tmp_path / "leased").open("r+b") as leased:
        fcntl.fcntl(leased, fcntl.F_SETLEASE, fcntl.F_WRLCK)
        fcntl.fcntl(leased, fcntl.F_SETOWN, 0)
        for target in targets.values():
            target.signal(signal.SIGCONT)
        recorder = quartet.attach(list(targets.values()), "--profiles", "cpu", "-F", 499)
        recorder.wait_for_batches(2)
        assert read_bytes(recorder.process.pid) < 200 << 20
        samples = recorder.stop().samples("cpu")
        # An open that waits ends only when the kernel has taken the lease away.
        assert re.search(rf"LEASE +BREAKING .*:{os.fstat(leased.fileno()).st_ino} ", Path("/proc/locks").read_text())

    assert [name for name, watch in watches.items() if watch.has_fired()] == []
    assert set(samples.totals_by("pid", "samples")) == {target.pid for target in targets.values()}
    assert set(samples.under("run_generated_code").totals_by("pid", "samples")) == {targets["honest"].pid}
    assert samples.labelled(pid=targets["sparse"].pid).under("past the hole")


def test_a_file_system_that_never_answers_costs_only_its_own_names(node, stripped, tmp_path):
    if not os.path.exists("/dev/fuse"):
        pytest.skip("needs /dev/fuse")
    inside = node.namespace.prefix

    def run_from_fuse(ignored, program):
        folder = tmp_path / ignored
        folder.mkdir()
        server = node.processes.start_ready(
            *inside, sys.executable, ROOT / "test/workloads/python/stalling_fuse.py", folder, program, ignored
        )
        node.processes.start_ready(*inside, folder / "app", "busy", 2)
        return server

    node.start_agent("--comm", "app", "--comm", "healthy", "--profiles", "cpu,offcpu")
    # Quartet looks for the first one's debug file.
    servers = [run_from_fuse(request, stripped) for request in ("lookup", "flush", "open", "read")]
    # From another root the second is opened again, and closed at once because it is the same file.
    node.processes.start_ready(*inside, "unshare", "--mount", tmp_path / "flush/app", "busy", 2)
    # Attributes are never asked for.
    answering = run_from_fuse("getattr", workload("node_load"))
    node.run("healthy")
    for server in servers:
        server.wait_for_output("ignored")
    node.fresh_batch()
    waits = node.fresh_batch().samples("offcpu")
    assert len(waits.totals_by("pid", "off_cpu")) == 7
    assert sorted(sample.labels["comm"] for sample in {s.labels["pid"]: s for s in waits.under("serve")}.values()) == [
        "app",
        "healthy",
    ]
    assert [server.figures for server in [*servers, answering]] == [{"ignored": 1}] * 4 + [{}]
    assert "its file system does not answer" in node.agent.process.stderr
    assert node.agent.batches.counter("profiler", "tracker_timeouts") > 0
    assert any("does not answer" in gap["reason"] for gap in node.agent.batches.coverage(comm="app"))

    for server in servers:
        server.kill()
    os.kill(only_child(node.agent.process.pid), signal.SIGTERM)
    node.agent.finish()


def test_names_come_once_a_stalled_file_system_answers(node, tmp_path):
    if not os.path.exists("/dev/fuse"):
        pytest.skip("needs /dev/fuse")
    inside = node.namespace.prefix
    (tmp_path / "fuse").mkdir()
    script = ROOT / "test/workloads/python/stalling_fuse.py"
    server = node.processes.start_ready(
        *inside, sys.executable, script, tmp_path / "fuse", workload("node_load"), "nothing"
    )
    node.processes.start_ready(*inside, tmp_path / "fuse/app", "busy", 2)
    os.kill(only_child(server.pid), signal.SIGSTOP)
    node.start_agent("--comm", "app", "--profiles", "offcpu")
    node.agent.process.wait_for_output("its file system does not answer")
    os.kill(only_child(server.pid), signal.SIGCONT)
    node.wait_for_batch(lambda batch: batch.samples("offcpu").rooted_at("_start").under("main", "serve"), "the names")


def test_a_forged_sampler_does_not_move_the_probe_in_a_real_one(quartet, processes, tmp_path):
    # The padding gives both the same first and last pages, besides their size and build id.
    real = SHIM.read_bytes() + bytes(8192)
    symbols = processes.output("readelf", "--dyn-syms", "--wide", SHIM)
    marker, other = (
        re.search(rf"(\w{{16}}) +(\d+) FUNC .* {name}$", symbols, re.M) for name in (r"quartet_\w+", "valloc")
    )
    entry = struct.pack("QQ", int(marker[1], 16), int(marker[2]))
    forged = real.replace(entry, struct.pack("QQ", int(other[1], 16), int(marker[2])))
    assert forged != real
    assert (forged[:4096], forged[-4096:]) == (real[:4096], real[-4096:])
    (tmp_path / "forged.so").write_bytes(forged)
    (tmp_path / "real.so").write_bytes(real)

    forger, victim = (
        processes.start_ready(
            workload("node_load"), "trickle", env={"LD_PRELOAD": tmp_path / name, "QUARTET_ALLOC_INTERVAL": 1}
        )
        for name in ("forged.so", "real.so")
    )
    recorder = quartet.attach([forger, victim], "--profiles", "alloc")
    victim.send()
    victim.finish()
    assert recorder.stop().samples("alloc").labelled(pid=victim.pid).under("malloc").total("alloc_objects") >= 20


def allocation_sources(batches, process):
    return {sample.labels["source"] for sample in batches.samples("alloc").labelled(pid=process.pid)}


TOUCH_PAGES = """
import mmap, sys
print("ready", flush=True)
sys.stdin.readline()
mmap.mmap(-1, 32 << 20).write(bytes(32 << 20))
"""


def assert_only_this_sampler_falls_back(quartet, processes, sampler):
    """Returns the messages."""
    unprobed = processes.start_ready(sys.executable, "-c", TOUCH_PAGES, env={"LD_PRELOAD": sampler})
    healthy = processes.start_ready(
        workload("node_load"), "trickle", env={"LD_PRELOAD": SHIM, "QUARTET_ALLOC_INTERVAL": 1}
    )
    recorder = quartet.attach([unprobed, healthy], "--profiles", "alloc")
    for process in (unprobed, healthy):
        process.send()
        process.finish()
    batches = recorder.finish()
    assert allocation_sources(batches, unprobed) == {"pagefault"}
    assert batches.samples("alloc").labelled(pid=healthy.pid).under("malloc").total("alloc_objects") >= 20
    assert "CAP_SYS_ADMIN" not in recorder.process.stderr
    assert "runs without the allocation sampler" not in recorder.process.stderr
    return recorder.process.stderr


def test_a_marker_that_cannot_be_probed_costs_only_its_own_users_their_allocations(quartet, processes, tmp_path):
    symbols = processes.output("readelf", "--dyn-syms", "--wide", SHIM)
    address = int(re.search(r"(\w{16}) +\d+ FUNC .* quartet_\w+$", symbols, re.M)[1], 16)
    segments = processes.output("readelf", "--segments", "--wide", SHIM)
    offset, start = (int(field, 16) for field in re.search(r"LOAD +(\w+) (\w+) .* R E", segments).groups())
    # The kernel probes neither a return with a segment prefix nor a yield, but both run.
    instruction = {"x86_64": "2ec3", "aarch64": "3f2003d5c0035fd6"}[os.uname().machine]
    sampler = copy_apart(SHIM, tmp_path / "odd.so")
    with sampler.open("r+b") as file:
        file.seek(address - start + offset)
        file.write(bytes.fromhex(instruction))
    assert f"cannot probe the allocation sampler in {sampler}" in assert_only_this_sampler_falls_back(
        quartet, processes, sampler
    )


def test_a_sampler_on_fuse_gives_way_to_page_faults(quartet, processes, tmp_path):
    if not os.path.exists("/dev/fuse"):
        pytest.skip("needs /dev/fuse")
    (tmp_path / "fuse").mkdir()
    script = ROOT / "test/workloads/python/stalling_fuse.py"
    server = processes.start_ready("unshare", "--mount", sys.executable, script, tmp_path / "fuse", SHIM, "nothing")
    sampler = f"/proc/{server.pid}/root{tmp_path}/fuse/app"
    assert "FUSE" in assert_only_this_sampler_falls_back(quartet, processes, sampler)


MAP_AS_CODE = """
import ctypes, os, sys
for name in os.listdir("many"):
    with open(f"many/{name}", "rb") as file:
        ctypes.CDLL(None).mmap(None, 4096, 5, 2, file.fileno(), 0)
print("ready", flush=True)
sys.stdin.read()
"""


def map_many_programs(processes, count, sections, name_bytes):
    """Each is a sparse file with one segment, and with that many sections and bytes of their names."""
    (processes.folder / "many").mkdir()
    start = workload("node_load").read_bytes()[:24]
    for index in range(count):
        header = start + struct.pack("3QI6H", index, 64, 120, 0, 64, 56, 1, 64, sections, 0)
        segment = struct.pack("2I6Q", 1, 5, 0, 0, 0, 4096, 4096, 4096)
        names = struct.pack("2I4Q2I2Q", 0, 3, 0, 0, 4096, name_bytes, 0, 0, 1, 0)
        path = processes.folder / f"many/{index}"
        path.write_bytes(header + segment + names)
        os.truncate(path, 1 << 20)
    return processes.start_ready(sys.executable, "-c", MAP_AS_CODE)


def test_files_with_swollen_headers_leave_memory_for_other_programs(quartet, processes):
    hoarder = map_many_programs(processes, 600, 4096, 256 << 10)
    healthy = processes.start_ready(workload("node_load"), "busy", 20)
    recorder = quartet.attach([hoarder, healthy], "--max-memory", "96M")
    assert memory_bytes(recorder.process.pid) < 96 << 20
    batches = recorder.stop()
    assert batches.samples("offcpu").under("main", "serve")
    assert batches[-1].counter("profiler", "processes_dropped") > 500
    assert "too many files are mapped" in recorder.process.stderr


MAP_ONE_OFTEN = """
import ctypes, os, shutil, sys
for _ in range(int(sys.argv[2])):
    os.mkdir("d" * 250)
    os.chdir("d" * 250)
with open(shutil.copy(sys.argv[1], "file"), "rb") as file:
    for _ in range(int(sys.argv[3])):
        ctypes.CDLL(None).mmap(None, 4096, 5, 2, file.fileno(), 0)
os.unlink("file")
print("ready", flush=True)
sys.stdin.read()
"""


def test_a_deleted_program_that_is_mapped_again_and_again_costs_one_look_at_the_mappings(quartet, processes):
    hoarder = processes.start_ready(sys.executable, "-c", MAP_ONE_OFTEN, workload("node_load"), 0, 2000)
    recorder = quartet.attach(hoarder, "--profiles", "cpu")
    # A look for each of the mappings would read 500 MB.
    assert read_bytes(recorder.process.pid) < 50 << 20
    recorder.stop()


def test_a_long_path_that_is_mapped_again_and_again_is_kept_once(quartet, processes):
    hoarder = processes.start_ready(sys.executable, "-c", MAP_ONE_OFTEN, __file__, 15, 8000)
    recorder = quartet.attach(hoarder, "--profiles", "cpu")
    # A copy for each of the mappings would take 30 MB.
    assert memory_bytes(recorder.process.pid, "RssAnon") < 30 << 20
    assert recorder.stop().counter("profiler", "processes_dropped") == 0


def test_more_files_than_descriptors_do_not_stop_the_batches(quartet, processes):
    limit = 256 + 32 * os.cpu_count()
    hoarder = map_many_programs(processes, limit, 1, 1)
    recorder = quartet.attach(hoarder, prefix=["prlimit", f"--nofile={limit}"])
    recorder.wait_for_batches(2)
    assert recorder.stop().counter("profiler", "files_unreadable") > 0
    assert "ulimit -n" in recorder.process.stderr
