"""The Rubies to profile: the distribution's, or the executables that QUARTET_TEST_RUBIES lists with colons."""

import json
import os
import subprocess
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from support.paths import ROOT, Unavailable
from support.samples import Frame, Sample

RUBIES = os.environ.get("QUARTET_TEST_RUBIES", "/usr/bin/ruby").split(":")
WORKLOADS = ROOT / "test/workloads/ruby"
UNKNOWN = "[unknown Ruby method]"


@dataclass(frozen=True)
class RubyBuild:
    version: tuple[int, int]
    library: Path
    has_yjit: bool


@cache
def describe_ruby(ruby: str) -> RubyBuild:
    if not Path(ruby).exists():
        raise Unavailable(f"needs {ruby}")
    program = "puts JSON.dump([RUBY_VERSION, File.read('/proc/self/maps')[%r{/.*libruby.*}], RUBY_DESCRIPTION])"
    output = subprocess.check_output([ruby, "--yjit", "-rjson", "-e", program], stderr=subprocess.DEVNULL)
    version, library, description = json.loads(output)
    major, minor = map(int, version.split(".")[:2])
    return RubyBuild((major, minor), Path(library), "+YJIT" in description)


def ruby_command(ruby: str, mode: str) -> list[str]:
    """`mode` is "interpreter" or "yjit"."""
    if not describe_ruby(ruby).has_yjit and mode == "yjit":
        raise Unavailable(f"{ruby} is built without YJIT")
    return [ruby, "--yjit"] if mode == "yjit" else [ruby]


def ruby_frames(sample: Sample) -> list[Frame]:
    """Callers first."""
    return [frame for frame in reversed(sample.frames) if frame.mapping == "[ruby]"]


def ruby_names(sample: Sample) -> list[str]:
    return [frame.name for frame in ruby_frames(sample)]
