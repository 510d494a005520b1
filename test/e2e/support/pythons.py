"""The Pythons to profile: the distribution's, or the executables that QUARTET_TEST_PYTHONS lists with colons."""

import os
import subprocess
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from support.paths import Unavailable

PYTHONS = os.environ.get("QUARTET_TEST_PYTHONS", "/usr/bin/python3").split(":")


@dataclass(frozen=True)
class PythonBuild:
    minor: int
    has_gil: bool
    prefix: Path
    include: Path
    library: Path  # the shared one, which may be missing


@cache
def describe_python(python: str) -> PythonBuild:
    if not Path(python).exists():
        raise Unavailable(f"needs {python}")
    program = (
        "import sys, sysconfig as s;"
        "print(sys.version_info[1], sys.abiflags, sys.base_prefix, s.get_path('include'), s.get_config_var('LIBDIR'),"
        "sep='\\n')"
    )
    minor, flags, prefix, include, libraries = subprocess.check_output([python, "-c", program], text=True).splitlines()
    library = Path(libraries, f"libpython3.{minor}{flags}.so")
    return PythonBuild(int(minor), "t" not in flags, Path(prefix), Path(include), library)
