"""Whether a stack is whole, judged the same way for every tool: by the machine code of its outermost frame."""

import re
import struct
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from support.samples import Sample

MISSING = re.compile(r"\[(lost|overflow|truncated|totals only|unwind failed.*|unknown)\]")
WITHOUT_USER_STACK = re.compile(r"^do_exit$|sys_execve")
# Go's and a fiber's first functions, and the dynamic linker's call of constructors.
FIRST_FUNCTIONS = re.compile(
    r"runtime\.(goexit|mstart|mcall|rt0_go|clone)(\.abi0)?|_rt0_amd64|fiber_entry|_dl_start_user"
)
# A thread's first code follows the system call that made it.
AFTER_CLONE = re.compile(
    rb"\x0f\x05\x48?\x85\xc0(\x7c.\x74.\xc3|\x75.)\x31\xed|\x0f\x05\x48?\x85\xc0[\x7c\x75]", re.DOTALL
)
ENTRY_BYTES = 96
PT_LOAD = 1


@dataclass(frozen=True)
class Place:
    name: str
    path: str
    offset: int  # in the file


@cache
def layout(path: str) -> tuple[int, list[tuple[int, int, int]]]:
    """The entry point, and each segment's address, offset and size."""
    with Path(path).open("rb") as file:
        head = file.read(64)
        if not head.startswith(b"\x7fELF"):
            return 0, []
        entry, table = struct.unpack_from("<QQ", head, 24)
        file.seek(table)
        headers = [struct.unpack_from("<IIQQQQ", file.read(56)) for _ in range(head[56])]
    return entry, [(address, offset, size) for kind, _, offset, address, _, size in headers if kind == PT_LOAD]


def offset_of(path: str, address: int) -> int:
    segments = layout(path)[1] if Path(path).is_file() else []
    return next((address - start + offset for start, offset, size in segments if 0 <= address - start < size), address)


@cache
def is_first_frame(place: Place) -> bool:
    if FIRST_FUNCTIONS.fullmatch(place.name):
        return True
    if not Path(place.path).is_file():
        return False
    if 0 <= place.offset - offset_of(place.path, layout(place.path)[0]) < ENTRY_BYTES:
        return True
    with Path(place.path).open("rb") as file:
        file.seek(max(place.offset - 24, 0))
        return AFTER_CLONE.search(file.read(32)) is not None


def places_of(sample: Sample) -> list[Place]:
    """The user frames, from the leaf."""
    frames = (frame for frame in sample.user_frames if not frame.inlined)
    return [Place(frame.name, frame.mapping, offset_of(frame.mapping, frame.address)) for frame in frames]


def fault_of(sample: Sample, fiber_entries: set[tuple[str, int]]) -> str | None:
    places = places_of(sample)
    if missing := [name for name in sample.names if MISSING.fullmatch(name)]:
        return f"{missing[-1]} after {places[-2].name if len(places) > 1 else 'nothing'}"
    if not places:
        return None if sample.has(WITHOUT_USER_STACK) else "no user frames"
    # A goroutine that was preempted on its way through runtime.morestack has left the thread.
    if sample.has("runtime.morestack", "runtime.schedule") or (places[-1].path, places[-1].offset + 1) in fiber_entries:
        return None
    return None if is_first_frame(places[-1]) else f"ends at {places[-1].name}"
