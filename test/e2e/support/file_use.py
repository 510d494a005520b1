"""What the kernel says of a process's use of files."""

from pathlib import Path


def read_bytes(pid: int) -> int:
    """All that it has read, from any file."""
    return int(Path(f"/proc/{pid}/io").read_text().split()[1])
