"""What each backend holds after an upload equals what was sent."""

import re
import socket
import socketserver
import uuid
from collections import Counter
from datetime import datetime

import pytest

from support.batches import PROFILE_FILES
from support.made_batches import SECOND_NS, Row, usual_rows, write_batch
from support.pprof import parse_profile
from support.server import Server
from support.stores import RealParca, RealPyroscope, StrictParca, StrictPyroscope

# The id of a backend's profile type, for a profile and the index of one of its values.
PUSH_TYPES = {
    ("cpu", 0): "process_cpu:samples:count:cpu:nanoseconds",
    ("cpu", 1): "process_cpu:cpu:nanoseconds:cpu:nanoseconds",
    ("alloc", 0): "memory:alloc_objects:count:space:bytes",
    ("alloc", 1): "memory:alloc_space:bytes:space:bytes",
    ("alloc", 2): "memory:inuse_objects:count:space:bytes",
    ("alloc", 3): "memory:inuse_space:bytes:space:bytes",
    ("alloc", 4): "memory:touched_pages:count:space:bytes",
    ("alloc", 5): "memory:touched_space:bytes:space:bytes",
    ("lock", 0): "mutex:contentions:count:contentions:count",
    ("lock", 1): "mutex:delay:nanoseconds:contentions:count",
    ("offcpu", 0): "block:contentions:count:contentions:count",
    ("offcpu", 1): "block:delay:nanoseconds:contentions:count",
    ("offcpu", 2): "task_wait:task_wait:nanoseconds:task_wait:nanoseconds",
}
PARCA_TYPES = PUSH_TYPES | {
    ("offcpu", 0): "off_cpu:switches:count:off_cpu:nanoseconds",
    ("offcpu", 1): "off_cpu:off_cpu:nanoseconds:off_cpu:nanoseconds",
}
TYPES = {
    "pyroscope": PUSH_TYPES,
    "pyroscope-ingest": PUSH_TYPES,
    "parca": {key: name if "inuse" in name else f"{name}:delta" for key, name in PARCA_TYPES.items()},
}


class Backend:
    """One kind of upload to a store, which other tests may have written to."""

    def __init__(self, quartet, kind, store):
        self.quartet = quartet
        self.kind = kind
        self.store = store
        self.service = f"shop-{uuid.uuid4().hex[:8]}"

    def upload(self, *arguments):
        return self.quartet.run("upload", "--upload", f"{self.kind}={self.store.url}", *arguments)

    def by_leaf(self, batch, profile, index, **labels):
        span = batch.start_ns - SECOND_NS // 4, batch.end_ns - SECOND_NS // 1000
        return self.store.by_leaf(TYPES[self.kind][profile, index], {"service_name": self.service, **labels}, *span)


def strict_backend(quartet, server, kind):
    store = StrictParca() if kind == "parca" else StrictPyroscope()
    store.url = server.url
    server.respond = store.respond
    return Backend(quartet, kind, store)


@pytest.fixture(params=[f"{which} {kind}" for which in ("strict", "real") for kind in TYPES])
def backend(request, quartet, server):
    which, kind = request.param.split()
    if which == "strict":
        return strict_backend(quartet, server, kind)
    return Backend(quartet, kind, RealParca() if kind == "parca" else RealPyroscope())


def many_stacks(service, count, name_bytes=0):
    padding = "x" * name_bytes
    labels = {"service_name": service}
    return {"cpu": [Row([f"f{n}{padding}", "serve", "main"], [1, 1000 + n], labels) for n in range(count)]}


def test_every_value_arrives_under_its_function_service_and_time(backend, tmp_path):
    rows = usual_rows([backend.service, f"{backend.service}-other"], labels={"pod": "web-0"})
    batches = [write_batch(tmp_path / "in", seq, rows) for seq in range(2)]
    backend.upload(tmp_path / "in").finish()
    for batch in batches:
        for profile, index in PUSH_TYPES:
            sent = batch.by_leaf(profile, index, service_name=backend.service)
            assert backend.by_leaf(batch, profile, index, pod="web-0", hostname="node-7", comm="made") == sent
    batch = batches[0]
    for profile, labels in ("offcpu", {"wait": "disk"}), ("lock", {"lock": "table_mutex"}):
        sent = batch.by_leaf(profile, 1, service_name=backend.service, **labels)
        assert backend.by_leaf(batch, profile, 1, **labels) == sent


def test_labels_are_mapped_to_what_the_backend_takes(backend, tmp_path):
    backend.service += ' é="x"&y#%'
    labels = {"app.kubernetes.io/name": 'a,b}"c\\', "a.b": "dot", "a_b": "own", "__name__": "x", "1st": "é" * 2000}
    batch = write_batch(tmp_path / "in", 0, usual_rows([backend.service], labels=labels | {"line": "a\r\nB: c"}))
    backend.upload(batch.folder).finish()
    mapped = {"app_kubernetes_io_name": 'a,b}"c\\', "a_b": "own", "a_b_2": "dot", "_name__": "x", "_1st": "é" * 1024}
    assert backend.by_leaf(batch, "cpu", 1, **mapped, line="a__B: c") == batch.by_leaf("cpu", 1)


def test_a_service_name_cannot_break_out_of_the_ingest_query(quartet, server, tmp_path):
    backend = strict_backend(quartet, server, "pyroscope-ingest")
    batch = write_batch(tmp_path / "in", 0, usual_rows(["a,env=prod}"]))
    backend.upload(batch.folder).finish()
    assert backend.by_leaf(batch, "cpu", 1, service_name="a_env=prod_") == batch.by_leaf("cpu", 1)


def test_a_profile_over_the_default_limits_is_split(backend, tmp_path):
    batch = write_batch(tmp_path / "in", 0, many_stacks(backend.service, 16_500, name_bytes=100))
    backend.upload(batch.folder).finish()
    assert backend.by_leaf(batch, "cpu", 1) == batch.by_leaf("cpu", 1)


def test_a_size_that_the_server_refuses_is_halved(backend, tmp_path):
    batch = write_batch(tmp_path / "in", 0, many_stacks(backend.service, 500, name_bytes=9000))
    backend.upload(batch.folder, "--upload-max-size", "16MiB", "--flush-timeout", "60s").finish()
    assert backend.by_leaf(batch, "cpu", 1) == batch.by_leaf("cpu", 1)


def test_a_batch_too_old_for_the_server_is_set_aside_and_blocks_nothing(backend, tmp_path):
    old = write_batch(tmp_path / "in", 0, usual_rows([backend.service]), age_s=7200)
    new = write_batch(tmp_path / "in", 1, usual_rows([backend.service]))
    upload = backend.upload(tmp_path / "in", "--spool", tmp_path / "spool")
    assert backend.by_leaf(new, "cpu", 1) == new.by_leaf("cpu", 1)
    if backend.kind == "parca":
        assert backend.by_leaf(old, "cpu", 1) == old.by_leaf("cpu", 1)
    else:
        assert upload.returncode == 1
        assert "outside of ingestion window" in upload.stderr
        assert [path.suffix for path in tmp_path.glob("spool/*/*")] == [".expired"]


@pytest.mark.parametrize("kind", TYPES)
def test_413_splits_and_nothing_is_sent_twice(quartet, server, tmp_path, kind):
    backend = strict_backend(quartet, server, kind)
    server.respond = lambda r: (413, b"over 3000 bytes") if len(r.body) > 3000 else backend.store.respond(r)
    batch = write_batch(tmp_path / "in", 0, many_stacks(backend.service, 1000))
    upload = backend.upload(batch.folder)
    upload.finish()
    assert "over 3000 bytes" in upload.stderr
    assert backend.by_leaf(batch, "cpu", 1) == batch.by_leaf("cpu", 1)


@pytest.mark.parametrize("kind", TYPES)
def test_accepted_parts_are_not_sent_again_after_a_restart_with_another_size(quartet, server, tmp_path, kind):
    backend = strict_backend(quartet, server, kind)
    answers = iter([True, False, True])
    server.respond = lambda request: backend.store.respond(request) if next(answers, False) else (503, b"")
    batch = write_batch(tmp_path / "in", 0, many_stacks(backend.service, 1000))
    spool = ["--spool", tmp_path / "spool"]
    assert backend.upload(batch.folder, *spool, "--upload-max-size", "4k").returncode == 1
    assert 0 < len(backend.by_leaf(batch, "cpu", 1)) < 1000

    server.respond = backend.store.respond
    backend.upload(*spool, "--upload-max-size", "7k").finish()
    assert backend.by_leaf(batch, "cpu", 1) == batch.by_leaf("cpu", 1)
    assert not list(tmp_path.glob("spool/*/*"))


@pytest.mark.parametrize("kind", ["pyroscope", "pyroscope-ingest"])
def test_pyroscope_gets_nanoseconds_only_in_types_that_its_page_shows_as_time(quartet, server, tmp_path, kind):
    backend = strict_backend(quartet, server, kind)
    backend.upload(write_batch(tmp_path / "in", 0).folder).finish()
    assert {row.type_id for row in backend.store.rows if row.type_id.split(":")[2] == "nanoseconds"} == {
        "process_cpu:cpu:nanoseconds:cpu:nanoseconds",
        "mutex:delay:nanoseconds:contentions:count",
        "block:delay:nanoseconds:contentions:count",
        # The page knows no fourth, and in one of those it would be added to the threads' time.
        "task_wait:task_wait:nanoseconds:task_wait:nanoseconds",
    }


def test_ingest_retries_the_422_of_a_storage_failure(quartet, server, tmp_path):
    backend = strict_backend(quartet, server, "pyroscope-ingest")
    failures = iter([(422, b'{"message":"pushing IngestInput-pprof failed: service is unavailable"}')])
    server.respond = lambda request: next(failures, None) or backend.store.respond(request)
    batch = write_batch(tmp_path / "in", 0, many_stacks(backend.service, 3))
    backend.upload(batch.folder).finish()
    assert backend.by_leaf(batch, "cpu", 1) == batch.by_leaf("cpu", 1)


@pytest.mark.parametrize("kind", TYPES)
def test_series_have_no_label_for_each_thread(quartet, server, tmp_path, kind):
    backend = strict_backend(quartet, server, kind)
    backend.upload(write_batch(tmp_path / "in", 0).folder).finish()
    names = {name for row in backend.store.rows for name in row.labels if not name.startswith("__")}
    assert names == {"service_name", "comm", "hostname", "source", "lock", "wait"}


def as_ns(text):
    whole, fraction = re.fullmatch(r"(.*)\.(\d{9})Z", text).groups()
    return int(datetime.fromisoformat(f"{whole}+00:00").timestamp()) * SECOND_NS + int(fraction)


def test_multipart_posts_the_files_as_they_are_to_the_url_as_given(quartet, server, tmp_path):
    batch = write_batch(tmp_path / "in", 7)
    quartet.run("upload", "--upload", f"{server.url}/in?a=b", batch.folder).finish()
    (request,) = server.requests
    assert request.path == "/in?a=b"
    assert [part.name for part in request.parts] == ["event", *PROFILE_FILES]
    assert [part.data for part in request.parts[1:]] == [(batch.folder / name).read_bytes() for name in PROFILE_FILES]
    event = request.event
    assert (event["seq"], event["attachments"]) == (7, PROFILE_FILES)
    assert (as_ns(event["start"]), as_ns(event["end"])) == (batch.start_ns, batch.end_ns)


def test_datadog_gets_its_clients_form_for_each_service(quartet, server, tmp_path):
    batch = write_batch(tmp_path / "in", 3, usual_rows(["shop", "db"], labels={"env": "a,b:c"}))
    quartet.run("upload", "--upload", f"datadog={server.url}", batch.folder).finish()
    services = set()
    for request in server.requests:
        assert request.path == "/profiling/v1/input"
        assert request.headers["DD-EVP-ORIGIN"] == "quartet"
        assert "DD-API-KEY" not in request.headers
        event, (first, *attachments) = request.event, request.parts
        assert (first.filename, first.content_type) == ("event.json", "application/json")
        assert (event["version"], event["family"], as_ns(event["start"])) == ("4", "native", batch.start_ns)
        assert event["attachments"] == [part.name for part in attachments] == [part.filename for part in attachments]
        tags = dict(tag.split(":", 1) for tag in event["tags_profiler"].split(","))
        assert tags.items() >= {"language": "native", "profile_seq": "3", "host": "node-7", "env": "a_b:c"}.items()
        services.add(tags["service"])
        values = [
            ("cpu", 1, "cpu-time"),
            ("alloc", 1, "alloc-space"),
            ("alloc", 5, "touched-space"),
            ("lock", 1, "lock-acquire-wait"),
            ("offcpu", 1, "off-cpu-time"),
            ("offcpu", 2, "task-wait-time"),
        ]
        for (kind, index, name), part in zip(values, attachments, strict=True):
            samples = parse_profile(part.data).samples
            assert samples.total(name) == batch.by_leaf(kind, index, service_name=tags["service"]).total()
            assert samples[0].labels.keys() >= {"process_id", "thread id", "thread_name", "process_name"}
    assert services == {"shop", "db"}
    assert len(server.requests) == 2


def test_datadog_is_told_the_container_of_each_request(quartet, server, tmp_path):
    containers = {"shop": "3f" * 32, "host": "", "odd": "a\r\nX-Injected: 1"}
    rows = [Row(["f"], [1, 1], {"service_name": name, "container_id": value}) for name, value in containers.items()]
    quartet.run("upload", "--upload", f"datadog={server.url}", write_batch(tmp_path, 0, {"cpu": rows}).folder).finish()
    told = {
        re.search(r"service:(\w+)", request.event["tags_profiler"])[1]: [
            request.headers[name] for name in ("Datadog-Container-ID", "Datadog-Entity-ID", "X-Injected")
        ]
        for request in server.requests
    }
    assert told == {"shop": ["3f" * 32, "ci-" + "3f" * 32, None], "host": [None] * 3, "odd": [None] * 3}


def test_datadog_with_a_key_uses_the_intakes_route_and_no_other_backend_gets_the_key(quartet, server, tmp_path):
    uploads = ["--upload", f"datadog={server.url}", "--upload", f"{server.url}/other"]
    quartet.run("upload", *uploads, "--upload-api-key", "k" * 32, write_batch(tmp_path / "in", 0).folder).finish()
    keys = {request.path: request.headers["DD-API-KEY"] for request in server.requests}
    assert keys == {"/api/v2/profile": "k" * 32, "/other": None}


def test_datadog_through_its_agents_socket(quartet, tmp_path_factory, tmp_path):
    path = tmp_path_factory.mktemp("s") / "apm.socket"

    class SocketServer(Server):
        address_family = socket.AF_UNIX
        server_port = 0

        def server_bind(self):
            self.server_address = str(path)
            socketserver.TCPServer.server_bind(self)

    with SocketServer() as agent:
        batch = write_batch(tmp_path / "in", 0)
        env = {"http_proxy": "http://127.0.0.1:1"}
        quartet.run("upload", "--upload", f"datadog=unix://{path}", batch.folder, env=env).finish()
        assert [request.path for request in agent.requests] == ["/profiling/v1/input"]


@pytest.mark.parametrize(("path", "expected"), [("/", "/ingest"), ("/a/", "/a/ingest"), ("/a/b", "/a/b")])
def test_the_route_is_added_only_after_a_slash(quartet, server, tmp_path, path, expected):
    batch = write_batch(tmp_path / "in", 0)
    quartet.run("upload", "--upload", f"pyroscope-ingest={server.url}{path}?k=v", batch.folder).finish()
    assert Counter(request.path.split("&")[0] for request in server.requests) == {f"{expected}?k=v": 6}
