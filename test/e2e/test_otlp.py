"""What an OTLP receiver holds after an upload equals what the pprof files have."""

import sys
from collections import Counter

import pytest

from support.batches import SAMPLE_TYPES, load_batches
from support.context import FIRST, SECOND, record_turns
from support.go import go_program
from support.made_batches import Row, usual_rows, write_batch
from support.made_times import timed_window, write_timed_batch
from support.otlp import received_totals, stored_totals
from support.otlp_receivers import RECEIVERS, make_receiver
from support.paths import workload
from support.server import make_certificates

MS = 10**6
TRACE = "0af7651916cd43dd8448eb211c80319c"
SPAN = "00f067aa0ba902b7"


@pytest.fixture(params=RECEIVERS)
def receiver(request, processes):
    with make_receiver(request.param, processes) as made:
        yield made


@pytest.fixture
def send(quartet, receiver, tmp_path):
    """send(ROWS, OPTION...) uploads one batch, checks its totals, and returns what arrived."""

    def upload(rows, *options):
        receiver.start()
        write_batch(tmp_path / "in", 0, rows)
        quartet.run("upload", *receiver.upload, *options, "in").finish()
        profiles = receiver.received()
        assert received_totals(profiles) == stored_totals(load_batches(tmp_path / "in"))
        return profiles

    return upload


def test_every_sample_type_arrives_with_its_window(send, tmp_path):
    profiles = send(usual_rows(["shop", "db"]))
    (batch,) = load_batches(tmp_path / "in")
    all_types = [name for names in SAMPLE_TYPES.values() for name in names]
    found = Counter((profile.resource["service.name"], profile.sample_type) for profile in profiles)
    assert found == Counter((service, name) for service in ("shop", "db") for name in all_types)
    assert profiles[0].sample_type == "cpu/nanoseconds"
    assert len({profile.id for profile in profiles}) == len(profiles)
    for profile in profiles:
        assert profile.time_ns == (batch.end_ns if "inuse" in profile.sample_type else batch.start_ns)


@pytest.mark.parametrize("size", ["1MiB", "1k"])
def test_each_event_has_its_time_and_its_share(quartet, receiver, tmp_path, size):
    receiver.start()
    write_timed_batch(tmp_path / "in", 0, timed_window())
    quartet.run("upload", *receiver.upload, "--upload-max-size", size, "in").finish()
    (batch,), profiles = load_batches(tmp_path / "in"), receiver.received()
    assert received_totals(profiles) == stored_totals([batch])

    def events(sample_type, function):
        samples = [s for each in profiles if each.sample_type.startswith(f"{sample_type}/") for s in each.samples]
        found = [(s.time_ns and (s.time_ns - batch.start_ns) / MS, s.value) for s in samples if function in s.names]
        return sorted(found)

    assert events("cpu", "rebuild_index") == [(ms, 10 * MS) for ms in range(2005, 2300, 10)]
    assert events("samples", "rebuild_index") == [(ms, 1) for ms in range(2005, 2300, 10)]
    assert events("alloc_space", "rebuild_index") == [(ms, 10 << 20) for ms in (2001, 2100, 2299)]
    assert events("delay", "read_config") == [(5000, 600 * MS)]
    assert events("off_cpu", "await_signal") == [(0, 5000 * MS), (5500, 4500 * MS)]
    assert events("switches", "poll_device") == [(ms, 1000) for ms in range(500, 10_000, 1000)]
    assert events("off_cpu", "await_job") == [(None, 10_000 * MS)]
    assert events("task_wait", "await_reply") == [(None, 20_000 * MS)]
    assert events("inuse_space", "parse") == [(None, 1 << 20)]


@pytest.mark.parametrize("receiver", RECEIVERS[:1], indirect=True)
def test_a_batch_with_damaged_times_is_named_and_the_others_are_sent(quartet, receiver, tmp_path):
    receiver.start()
    damaged, _ = (write_timed_batch(tmp_path / "in", seq, timed_window()) for seq in range(2))
    (damaged / "times.gz").write_bytes((damaged / "times.gz").read_bytes()[:50])
    upload = quartet.run("upload", *receiver.upload, "in")
    assert upload.returncode == 1
    assert "batch 0: times.gz: " in upload.stderr
    assert received_totals(receiver.received()) == stored_totals(load_batches(tmp_path / "in")[1:])


def test_labels_get_the_standard_names_and_places(send):
    process = {"pid": 7, "comm": "java", "service_name": "shop", "service.version": "1.2", "env": 'é "x"'}
    pod = {"container_id": "3f" * 32, "namespace": "prod", "pod": "web-0", "container": "web"}
    owner = {"workload": "web", "workload_kind": "StatefulSet"}
    sample = {"tid": 8, "thread_name": "worker", "lock": "table", "holder_pid": 9, "holder_stack": "main;resize"}
    lies = {"process.pid": "1", "empty": ""}
    (profile,) = send({"lock": [Row(["f"], [0, 5], lies | process | pod | owner | sample)]})
    assert profile.resource == {
        "process.pid": 7,
        "process.executable.name": "java",
        "service.name": "shop",
        "service.version": "1.2",
        "env": 'é "x"',
        "host.name": "node-7",
        "container.id": "3f" * 32,
        "k8s.namespace.name": "prod",
        "k8s.pod.name": "web-0",
        "k8s.container.name": "web",
        "k8s.statefulset.name": "web",
    }
    assert profile.samples[0].attributes == {
        "thread.id": 8,
        "thread.name": "worker",
        "lock": "table",
        "holder_pid": 9,
        "holder_stack": ["main", "resize"],
    }


def test_a_users_own_names_for_the_service_and_the_host_win(send):
    labels = {"service_name": "java", "service.name": "shop", "hostname": "node-a"}
    (profile,) = send({"cpu": [Row(["f"], [0, 5], labels)]})
    assert profile.resource == {"service.name": "shop", "host.name": "node-a"}


def test_trace_ids_are_links_and_never_attributes(send):
    contexts = {
        "both": {"trace_id": TRACE, "span_id": SPAN},
        "span": {"span_id": SPAN},
        "trace": {"trace_id": TRACE},
        "none": {},
        "zeros": {"trace_id": "0" * 32, "span_id": "0" * 16},
    }
    (profile,) = send({"cpu": [Row([name], [0, 5], labels) for name, labels in contexts.items()]})
    links = {sample.names[0]: sample.link for sample in profile.samples}
    assert links == {
        "both": (TRACE, SPAN),
        "span": ("0" * 32, SPAN),
        "trace": (TRACE, "0" * 16),
        "none": None,
        "zeros": None,
    }
    assert profile.resource.keys() == {"host.name"}
    assert not any(sample.attributes for sample in profile.samples)


def test_a_batch_of_the_last_release_has_its_faults_as_touched(quartet, receiver, tmp_path):
    rows = {
        "alloc": [
            Row(["a"], [1, 16, 0, 0], {"source": "malloc"}),
            Row(["b"], [1, 4096, 0, 0], {"source": "pagefault"}),
        ],
        "offcpu": [Row(["c"], [0, 9], {"wait": "disk"})],
    }
    receiver.start()
    quartet.run("upload", *receiver.upload, write_batch(tmp_path / "in", 0, rows).folder).finish()
    assert {each.sample_type: [(s.names, s.value) for s in each.samples] for each in receiver.received()} == {
        "alloc_objects/count": [(["a"], 1)],
        "alloc_space/bytes": [(["a"], 16)],
        "touched_pages/count": [(["b"], 1)],
        "touched_space/bytes": [(["b"], 4096)],
        "off_cpu/nanoseconds": [(["c"], 9)],
    }


def test_a_batch_without_samples_is_delivered_with_no_request(send):
    assert send({"cpu": [], "lock": [Row(["f"], [0, 0], {})]}) == []


def test_a_profile_of_very_many_samples_is_cut(send):
    assert len(send({"cpu": [Row(["f"], [0, 1 + n], {"tid": 1 + n % 9}) for n in range(16_500)]})) == 2


def test_a_size_that_the_server_refuses_is_halved(send):
    rows = [Row([f"f{n}{'x' * 9000}"], [0, 1 + n], {}) for n in range(500)]
    profiles = send({"cpu": rows}, "--upload-max-size", "16MiB")
    assert len(profiles) > 1


@pytest.mark.tools("openssl")
def test_the_variables_alone_give_the_address_and_tls_both_ways(quartet, receiver, processes, tmp_path):
    receiver.start(tls=make_certificates(processes))
    write_batch(tmp_path / "in", 0)
    is_grpc = receiver.kind == "otlp-grpc"
    settings = {
        "PROTOCOL": "grpc" if is_grpc else "",
        "ENDPOINT": f"{'' if is_grpc else 'https://'}127.0.0.1:{receiver.port}",
        "CERTIFICATE": "server.pem",
        "CLIENT_CERTIFICATE": "client.pem",
        "CLIENT_KEY": "client.key",
    }
    env = {f"OTEL_EXPORTER_OTLP_{name}": value for name, value in settings.items()}
    command = ["upload", "--upload", "otlp", "in"]
    untrusting = quartet.run(*command, "--flush-timeout", "0", env=env | {"OTEL_EXPORTER_OTLP_CERTIFICATE": ""})
    assert untrusting.returncode == 1
    assert "certificate" in untrusting.stderr
    quartet.run(*command, env=env).finish()
    assert received_totals(receiver.received()) == stored_totals(load_batches(tmp_path / "in"))


@pytest.mark.parametrize("receiver", RECEIVERS[2:], indirect=True)
def test_a_collector_without_a_pipeline_for_profiles_is_named_as_the_cause(quartet, receiver, tmp_path):
    receiver.signal_name = "traces"
    receiver.start()
    upload = quartet.run("upload", *receiver.upload, write_batch(tmp_path / "in", 0).folder)
    assert upload.returncode == 1
    assert "needs a profiles pipeline" in upload.stderr


def test_the_other_transports_port_is_named_as_the_cause(quartet, receiver, tmp_path):
    receiver.start()
    other = "otlp" if receiver.kind == "otlp-grpc" else "otlp-grpc"
    folder = write_batch(tmp_path / "in", 0).folder
    upload = quartet.run("upload", "--upload", f"{other}={receiver.url}", "--flush-timeout", "500ms", folder)
    assert upload.returncode == 1
    assert f"use {receiver.kind}=URL" in upload.stderr


@pytest.mark.root
def test_a_recording_arrives_whole(quartet, receiver, processes, note):
    receiver.start()
    script = "print('ready', flush=True)\ndef spin():\n    while True: open('/dev/zero', 'rb').read(1 << 22)\nspin()"
    python = processes.start_ready(sys.executable, "-c", script)
    native = processes.start(workload("cpu_split"), 600_000)
    recorder = quartet.attach([python, native], *receiver.upload)
    recorder.wait_for_batches(2)
    batches = recorder.stop()
    profiles = receiver.received()
    totals = received_totals(profiles)
    assert totals == stored_totals(batches)
    note(f"{len(batches)} batches, {len(profiles)} profiles, and {len(totals)} totals by stack, all equal")

    samples = [sample for profile in profiles for sample in profile.samples]
    assert all(
        sample.time_ns
        for each in profiles
        if each.sample_type == "samples/count"
        for sample in each.samples
        if "burn_large" in sample.names
    )
    frames = {
        each for sample in samples for each in zip(sample.frames, sample.frame_types, sample.build_ids, strict=True)
    }
    assert {kind for frame, kind, _ in frames if frame.name == "spin" and frame.file == "<string>"} == {"cpython"}
    assert {kind for frame, kind, _ in frames if frame.mapping == "[kernel.kallsyms]"} == {"kernel"}
    notes = processes.output("readelf", "--notes", workload("cpu_split"))
    assert {each[1:] for each in frames if each[0].name == "burn_large"} == {
        ("native", notes.split("ID: ")[1].split()[0])
    }


@pytest.mark.root
@pytest.mark.tools("go")
def test_a_go_programs_requests_arrive_as_links_with_their_labels(quartet, receiver):
    receiver.start()
    recorder, (target,) = record_turns(quartet, [[go_program(quartet, "go_turns"), 1, 20]], "-F", 499, *receiver.upload)
    batches, profiles = recorder.batches, receiver.received()
    assert received_totals(profiles) == stored_totals(batches)
    assert {tuple(sorted(each.resource)) for each in profiles if each.resource.get("process.pid") == target.pid} == {
        ("host.name", "process.executable.name", "process.pid", "service.name")
    }
    for kind, sample_type in ("cpu", "cpu"), ("offcpu", "off_cpu"):
        samples = [s for each in profiles if each.sample_type == f"{sample_type}/nanoseconds" for s in each.samples]
        for trace_id, span, tenant, root in (FIRST, 0xA2, "north", None), (SECOND, 178, "south", b"\xff" * 8):
            own = [sample for sample in samples if sample.link == (trace_id, f"{span:016x}")]
            stored = batches.samples(kind).labelled(trace_id=trace_id).total(sample_type)
            assert sum(sample.value for sample in own) == stored > 0
            assert {(s.attributes["tenant"], s.attributes.get("local_root_span_id")) for s in own} == {(tenant, root)}
            assert {s.frame_types[s.names.index("main.serve")] for s in own if "main.serve" in s.names} == {"go"}
