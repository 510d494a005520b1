"""A file that takes seconds to search costs the other targets nothing."""

import shutil
import struct

import pytest

from support.paths import workload

pytestmark = pytest.mark.root

SYMBOL_TABLE = 2
HUGE_BYTES = 1000 << 20


def copy_with_huge_strings(source, path):
    """Its symbols' names are said to fill a sparse tail of the file."""
    image = bytearray(source.read_bytes())
    (sections,) = struct.unpack_from("<Q", image, 0x28)
    (count,) = struct.unpack_from("<H", image, 0x3C)
    for header in range(sections, sections + 64 * count, 64):
        if struct.unpack_from("<I", image, header + 4) == (SYMBOL_TABLE,):
            strings = sections + 64 * struct.unpack_from("<I", image, header + 40)[0]
            struct.pack_into("<QQ", image, strings + 24, len(image), HUGE_BYTES)
    with path.open("wb") as file:
        file.write(image)
        file.truncate(len(image) + HUGE_BYTES)
    shutil.copymode(source, path)
    return path


def test_a_huge_symbol_table_holds_up_neither_the_tracker_nor_a_window(quartet, processes, tmp_path, assert_close):
    # The name has it searched for an interpreter's symbols.
    huge = copy_with_huge_strings(workload("stuck"), tmp_path / "python-huge")
    script = 'echo ready; read _; sleep 60 | "$1" & "$0" 1500; echo done; read _'
    shell = processes.start_ready("sh", "-c", script, workload("cpu_split"), huge)
    recorder = quartet.attach(shell)
    shell.send()
    shell.wait_for_output("done")
    batches = recorder.stop()

    assert batches.samples("offcpu").labelled(comm="python-huge")
    assert batches[-1].counter("profiler", "tracker_timeouts") == 0
    assert {batch.duration_ns for batch in batches[:-1]} == {10**9}
    small = batches.samples("cpu").labelled(comm="cpu_split")
    truth = sum(shell.figures[f"burn_{size}.cpu"] for size in ("large", "medium", "small"))
    assert_close("the small one", small.under("main").total("cpu"), truth, 0.03, small.describe("cpu"))
