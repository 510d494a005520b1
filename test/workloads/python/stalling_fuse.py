"""stalling_fuse.py FOLDER FILE REQUEST: mounts a FUSE file system that holds FILE as `app`. It serves everyone, but
never answers Quartet's requests of that kind."""

import ctypes
import errno
import os
import struct
import sys
from pathlib import Path

REQUESTS = {1: "lookup", 2: "forget", 3: "getattr", 14: "open", 15: "read", 17: "statfs", 18: "release", 25: "flush"}
REQUESTS |= {26: "init", 36: "interrupt", 42: "forget"}
ROOT, APP = 1, 2
DIRECT_IO, KEEP_CACHE = 1, 2
HOUR_S = 3600


def attributes(node: int, size: int) -> bytes:
    mode = 0o40755 if node == ROOT else 0o100755
    return struct.pack("6Q10I", node, size, 0, 0, 0, 0, 0, 0, 0, mode, 1, 0, 0, 0, 4096, 0)


def answer(request: str, node: int, body: bytes, content: bytes, is_quartet: bool) -> bytes | int:
    """The reply, or an error number."""
    if request == "init":
        return struct.pack("4I2H2I", 7, 23, 1 << 17, 0, 16, 12, 1 << 17, 1).ljust(64, b"\0")
    if request == "lookup":
        entry = struct.pack("4Q2I", APP, 0, HOUR_S, 0, 0, 0) + attributes(APP, len(content))
        return entry if body == b"app\0" else errno.ENOENT
    if request == "getattr":
        return struct.pack("Q2I", 0, 0, 0) + attributes(node, len(content))
    if request == "open":
        # Quartet's reads must come here, and not be served from what the program has paged in.
        return struct.pack("Q2I", 0, KEEP_CACHE | (DIRECT_IO if is_quartet else 0), 0)
    if request == "read":
        _, offset, size = struct.unpack_from("2QI", body)
        return content[offset : offset + size]
    return {"statfs": bytes(80), "flush": b"", "release": b""}.get(request, errno.ENOSYS)


def comes_from_quartet(tid: int) -> bool:
    try:
        return Path(f"/proc/{tid}/comm").read_bytes().startswith(b"quartet")
    except OSError:
        return False


def main(folder: str, file: str, ignored: str) -> None:
    content = Path(file).read_bytes()
    fd = os.open("/dev/fuse", os.O_RDWR)
    options = f"fd={fd},rootmode=40000,user_id=0,group_id=0,allow_other"
    if ctypes.CDLL(None).mount(b"stalling", folder.encode(), b"fuse", ctypes.c_ulong(0), options.encode()):
        sys.exit("cannot mount")
    print("ready", flush=True)
    while True:
        message = os.read(fd, 1 << 18)
        _, opcode, unique, node, _, _, tid = struct.unpack_from("2I2Q3I", message)
        request, is_quartet = REQUESTS.get(opcode, ""), comes_from_quartet(tid)
        if is_quartet and request == ignored:
            print("ignored 1", flush=True)
        elif request not in ("forget", "interrupt"):
            reply = answer(request, node, message[40:], content, is_quartet)
            code, data = (-reply, b"") if isinstance(reply, int) else (0, reply)
            os.write(fd, struct.pack("IiQ", 16 + len(data), code, unique) + data)


main(*sys.argv[1:])
