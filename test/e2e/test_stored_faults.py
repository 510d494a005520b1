"""Page faults reach backends as touched pages, also from batches of release 0.1, which had them as allocations."""

import struct
import zlib
from collections import Counter

import pytest

from support.batches import PROFILE_FILES
from support.made_batches import Row, write_batch
from support.pprof import parse_profile
from support.stores import StrictParca, StrictPyroscope

KINDS = ["pyroscope", "pyroscope-ingest", "parca", "datadog", "multipart"]


def row(leaf, values, source, service="shop"):
    return Row([leaf, "serve", "main"], values, {"service_name": service, "source": source})


OLD_ROWS = [
    row("fault_a", [1, 4096, 0, 0], "pagefault"),
    row("malloc_a", [3, 300, 1, 100], "malloc"),
    row("fault_b", [2, 8192, 0, 0], "pagefault"),
    row("malloc_b", [5, 500, 2, 200], "malloc"),
]
ALL_BYTES = {
    ("touched_space", "fault_a"): 4096,
    ("alloc_space", "malloc_a"): 300,
    ("inuse_space", "malloc_a"): 100,
    ("touched_space", "fault_b"): 8192,
    ("alloc_space", "malloc_b"): 500,
    ("inuse_space", "malloc_b"): 200,
}


class Receiver:
    def __init__(self, server, kind):
        self.server = server
        self.option = ["--upload", f"{kind}={server.url}"]
        self.store = StrictParca() if kind == "parca" else StrictPyroscope() if "pyroscope" in kind else None
        if self.store:
            server.respond = self.store.respond

    def values(self):
        """A type, a leaf and a value for each that was sent, zeros too. An empty profile's types have no leaf."""
        if self.store:
            return [(row.type_id.split(":")[1], row.names[0], row.value) for row in self.store.rows]
        found = []
        for profile in (parse_profile(part.data) for request in self.server.requests for part in request.parts[1:]):
            found += [(name.split("/")[0], None, 0) for name in profile.sample_types]
            found += [(name, s.names[0], value) for s in profile.samples for name, value in s.values.items()]
        return [(name.replace("-", "_"), leaf, value) for name, leaf, value in found]

    def bytes_by_leaf(self):
        totals = Counter()
        for name, leaf, value in self.values():
            totals[name, leaf] += value if name.endswith("_space") else 0
        return +totals


def checked(data):
    return data + struct.pack("<I", zlib.crc32(data))


def spool_file(batch, settled=()):
    """Version 1, as the manual describes it."""
    paths = [batch.folder / name for name in ["batch.json", *PROFILE_FILES]]
    files = [path.read_bytes() if path.exists() else b"" for path in paths]
    numbers = [*map(len, files), batch.seq, batch.start_ns, batch.end_ns, zlib.crc32(b"".join(files))]
    header = checked(struct.pack("<8s6I3QI", b"QRTSPOOL", 1, *numbers))
    return header + b"".join(files) + b"".join(checked(struct.pack("<3I", *span, 0)) for span in settled)


def put_in_spool(quartet, receiver, tmp_path, content):
    quartet.run("upload", *receiver.option, "--spool", "spool").finish()
    (folder,) = (tmp_path / "spool").iterdir()
    (folder / "0000000000000001.batch").write_bytes(content)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("stored_in", ["folder", "spool"])
def test_an_old_batch_arrives_whole_with_its_faults_as_touched(quartet, server, tmp_path, kind, stored_in):
    receiver = Receiver(server, kind)
    batch = write_batch(tmp_path / "in", 0, {"alloc": OLD_ROWS})
    if stored_in == "spool":
        put_in_spool(quartet, receiver, tmp_path, spool_file(batch))
    quartet.run("upload", *receiver.option, *(["in"] if stored_in == "folder" else ["--spool", "spool"])).finish()
    assert receiver.bytes_by_leaf() == ALL_BYTES


@pytest.mark.parametrize("kind", ["pyroscope", "datadog", "parca"])
def test_an_old_journal_still_tells_what_has_arrived(quartet, server, tmp_path, kind):
    receiver = Receiver(server, kind)
    batch = write_batch(tmp_path / "in", 0, {"alloc": OLD_ROWS})
    put_in_spool(quartet, receiver, tmp_path, spool_file(batch, [(0, 2)]))
    quartet.run("upload", *receiver.option, "--spool", "spool").finish()
    # For Parca, the source is a label of the series.
    arrived = ["fault_a", "fault_b" if kind == "parca" else "malloc_a"]
    assert receiver.bytes_by_leaf() == {key: value for key, value in ALL_BYTES.items() if key[1] not in arrived}


@pytest.mark.parametrize("kind", KINDS[:-1])
@pytest.mark.parametrize("values", [[1, 4096, 0, 0], [0, 0, 0, 0, 1, 4096]], ids=["old", "new"])
def test_a_process_with_only_faults_gets_no_series_of_allocations(quartet, server, tmp_path, kind, values):
    receiver = Receiver(server, kind)
    write_batch(tmp_path / "in", 0, {"alloc": [row("grow", values, "pagefault")]})
    quartet.run("upload", *receiver.option, "in").finish()
    assert {name for name, _, _ in receiver.values()} == {"touched_pages", "touched_space"}
