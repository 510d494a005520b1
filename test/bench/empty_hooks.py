"""BPF programs that do nothing, on tracepoints: the least that any profiler with those hooks can cost."""

import contextlib
import ctypes
import os
import struct
from collections.abc import Iterator, Sequence

from support.resources import bpf_call

PROG_LOAD, RAW_TRACEPOINT_OPEN = 5, 17
TYPE_RAW_TRACEPOINT = 17
RETURN_ZERO = struct.pack("B7xB7x", 0xB7, 0x95)


@contextlib.contextmanager
def empty_hooks(tracepoints: Sequence[str]) -> Iterator[None]:
    """Leaves out a tracepoint that this kernel lacks."""
    code, licence = ctypes.create_string_buffer(RETURN_ZERO), ctypes.create_string_buffer(b"GPL")
    program = struct.pack("IIQQ", TYPE_RAW_TRACEPOINT, 2, ctypes.addressof(code), ctypes.addressof(licence))
    with contextlib.ExitStack() as stack:
        for tracepoint in tracepoints:
            program_fd = bpf_call(PROG_LOAD, program)
            stack.callback(os.close, program_fd)
            name = ctypes.create_string_buffer(tracepoint.encode())
            with contextlib.suppress(FileNotFoundError):
                link_fd = bpf_call(RAW_TRACEPOINT_OPEN, struct.pack("QI", ctypes.addressof(name), program_fd))
                stack.callback(os.close, link_fd)
        yield
