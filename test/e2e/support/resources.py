"""What a process holds, as the kernel tells it."""

import contextlib
import ctypes
import os
import platform
import re
import time
from dataclasses import dataclass
from pathlib import Path

from support.processes import wait_until

_BPF_SYSCALL = {"x86_64": 321, "aarch64": 280}[platform.machine()]
_GET_NEXT_ID = {"prog": 11, "map": 12, "link": 31}

BpfObject = tuple[str, int]


def bpf_objects(pid: int) -> set[BpfObject]:
    """The programs, maps and links that it has open. The machine's totals would count other tests' too."""
    found = set()
    for path in Path(f"/proc/{pid}/fdinfo").iterdir():
        with contextlib.suppress(FileNotFoundError):
            text = path.read_text()
            found |= {(kind, int(number)) for kind, number in re.findall(r"^(prog|map|link)_id:\s+(\d+)", text, re.M)}
    return found


def _exists(kind: str, number: int) -> bool:
    attributes = (ctypes.c_uint32 * 3)(number - 1)
    status = ctypes.CDLL(None).syscall(_BPF_SYSCALL, _GET_NEXT_ID[kind], attributes, ctypes.sizeof(attributes))
    return status == 0 and attributes[1] == number


def bpf_call(command: int, attributes: bytes) -> int:
    result = ctypes.CDLL(None, use_errno=True).syscall(_BPF_SYSCALL, command, attributes, len(attributes))
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return result


def assert_all_exist(objects: set[BpfObject]) -> None:
    assert {kind for kind, _ in objects} == set(_GET_NEXT_ID)
    assert all(_exists(*item) for item in objects)


def wait_until_freed(objects: set[BpfObject]) -> None:
    """The kernel frees them a moment after their last descriptor closes."""
    wait_until(lambda: not any(_exists(*item) for item in objects), "the kernel to free the BPF objects")


@dataclass(frozen=True)
class Holdings:
    descriptors: int
    threads: int
    file_mappings: int
    bpf_objects: int


def holdings(pid: int) -> Holdings:
    return Holdings(
        descriptors=len(os.listdir(f"/proc/{pid}/fd")),
        threads=len(os.listdir(f"/proc/{pid}/task")),
        file_mappings=sum(line.split()[4] != "0" for line in _mappings(pid)),
        bpf_objects=len(bpf_objects(pid)),
    )


def steady_holdings(pid: int) -> Holdings:
    """Without what a running profiler holds for a moment, and with what it opens just after its start."""

    def read_several() -> Holdings | None:
        seen = set()
        for _ in range(10):
            seen.add(holdings(pid))
            time.sleep(0.05)
        return seen.pop() if len(seen) == 1 else None

    return wait_until(read_several, "steady holdings")


def open_files(pid: int) -> dict[int, str]:
    """What each descriptor leads to, less those that close meanwhile."""
    files = {}
    for link in Path(f"/proc/{pid}/fd").iterdir():
        with contextlib.suppress(OSError):
            files[int(link.name)] = os.readlink(link)
    return files


def thread_files(pid: int, name: str) -> list[str]:
    """The text of this file for each thread, less those that end meanwhile."""
    texts = []
    for thread in Path(f"/proc/{pid}/task").iterdir():
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):
            texts.append((thread / name).read_text())
    return texts


def all_threads_sleep(pid: int) -> bool:
    return {stat.rpartition(") ")[2][0] for stat in thread_files(pid, "stat")} == {"S"}


def _mappings(pid: int) -> list[str]:
    return Path(f"/proc/{pid}/maps").read_text().splitlines()


def mapping_count(pid: int) -> int:
    return len(_mappings(pid))


def resident_bytes(pid: int) -> int:
    return int(Path(f"/proc/{pid}/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")


def children(pid: int) -> list[int]:
    return [int(child) for listed in thread_files(pid, "children") for child in listed.split()]


def parser_pid(pid: int) -> int:
    """Quartet's child that parses files, or 0 while it has none."""
    for child in children(pid):
        with contextlib.suppress(OSError):
            if Path(f"/proc/{child}/comm").read_text() == "quartet-parser\n":
                return child
    return 0


def parser_bytes(pid: int, is_peak: bool = False) -> int:
    """The memory of that child, less the pages of files: it is the same program, and its parent has those."""
    try:
        lines = Path(f"/proc/{parser_pid(pid)}/status").read_text().splitlines()
    except OSError:
        return 0
    kib = {line.split(":")[0]: int(line.split()[1]) for line in lines if line.endswith(" kB")}
    return (kib.get("VmHWM" if is_peak else "VmRSS", 0) - kib.get("RssFile", 0)) * 1024
