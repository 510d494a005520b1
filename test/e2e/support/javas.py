"""The JVMs to profile: the distribution's, or the executables that QUARTET_TEST_JAVAS lists with colons."""

import os
import re
import shutil
from pathlib import Path

from support.paths import ROOT, Unavailable
from support.processes import Processes

JAVAS = os.environ.get("QUARTET_TEST_JAVAS", "java").split(":")
WORKLOADS = ROOT / "test/workloads/java"
# An unpacked C library has no symbol for it. A stack that ends early has a marker as its root instead.
THREAD_ROOT = re.compile(r"clone3?$|^libc\.so\.6\+0x")


def compile_java(processes: Processes, java: str, *sources: Path) -> Path:
    """Compiles into the processes' folder with that JVM's own javac. Returns the JVM's path."""
    path = Path(shutil.which(java) or java).resolve()
    javac = path.with_name("javac")
    if not javac.exists():
        raise Unavailable(f"needs {java} with its javac")
    processes.output(javac, "-J-XX:TieredStopAtLevel=1", "-encoding", "UTF-8", "-d", processes.folder, *sources)
    return path


def java_version(processes: Processes, java: str) -> int:
    if not shutil.which(java):
        raise Unavailable(f"needs {java}")
    return int(processes.output(java, "--version").split()[1].split(".")[0])
