"""What the allocation tests share."""

import sysconfig
from pathlib import Path

from support.paths import SHIM, Unavailable

_LIBRARIES = {"jemalloc": "libjemalloc.so.2", "tcmalloc": "libtcmalloc_minimal.so.4"}
ALLOCATORS = ["glibc", *_LIBRARIES]
SAMPLE_TYPES = ["alloc_objects", "alloc_space", "inuse_objects", "inuse_space"]


def allocator_libraries(allocator: str) -> list[str]:
    """What to preload so that a program uses this allocator."""
    if allocator == "glibc":
        return []
    path = Path("/usr/lib", sysconfig.get_config_var("MULTIARCH") or "", _LIBRARIES[allocator])
    if not path.exists():
        raise Unavailable(f"needs {path}")
    return [str(path)]


def with_sampler(interval: object = "512KiB", allocator: str = "glibc", shim: Path = SHIM) -> dict[str, object]:
    """The environment of a process that preloads the sampler by itself."""
    return {"LD_PRELOAD": ":".join([str(shim), *allocator_libraries(allocator)]), "QUARTET_ALLOC_INTERVAL": interval}


def without_sampler(allocator: str) -> dict[str, object]:
    return {"LD_PRELOAD": ":".join(allocator_libraries(allocator))}


def usage_by_function(figures: dict[str, int]) -> dict[str, dict[str, int]]:
    """A workload's "FUNCTION.FIGURE NUMBER" lines."""
    usage: dict[str, dict[str, int]] = {}
    for name, value in figures.items():
        function, _, figure = name.rpartition(".")
        if function:
            usage.setdefault(function, {})[figure] = value
    assert usage, "the workload printed no usage"
    return usage
