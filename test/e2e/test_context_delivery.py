"""Ids reach a backend in the form that links a trace to its profile, and nothing of a request makes a series."""

import json

import pytest

from support.made_batches import Row, write_batch
from support.pprof import parse_profile
from support.stores import StrictParca, StrictPyroscope

SPANS = ["00000000000000a2", "ffffffffffffff01"]
# The second needs an escape in batch.json.
KEYS = ["user", 'a"b']


def upload(quartet, server, tmp_path, kind, keys=KEYS):
    process = {"pid": 7, "service_name": "shop", "service.version": "1.2"}
    rows = [
        Row(
            ["leaf", "serve", "main"],
            [1, 100 + number],
            {**process, "trace_id": span * 2, "span_id": span, "local_root_span_id": SPANS[0]}
            | dict.fromkeys(keys, f"user-{number}"),
        )
        for number, span in enumerate(SPANS)
    ]
    manifest = write_batch(tmp_path / "made", 1, {"cpu": rows}).folder / "batch.json"
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | {"program_labels": keys}, indent=1))
    quartet.run("upload", "--upload", f"{kind}={server.url}", tmp_path / "made").finish()


@pytest.mark.parametrize("keys", [KEYS[:1], KEYS])
@pytest.mark.parametrize("kind", ["pyroscope", "pyroscope-ingest", "parca"])
def test_a_store_of_series_gets_at_most_the_span(quartet, server, tmp_path, kind, keys):
    store = StrictParca() if kind == "parca" else StrictPyroscope()
    server.respond = store.respond
    upload(quartet, server, tmp_path, kind, keys)
    rows = [row for row in store.rows if row.type_id.startswith("process_cpu:cpu:")]
    names = {name for row in rows for name in row.labels if not name.startswith("__")}
    assert names - {"span_id"} == {"service_name", "service_version", "hostname"}
    by_span = {row.labels.get("span_id"): row.value for row in rows}
    assert by_span == ({None: 201} if kind == "parca" else {SPANS[0]: 100, SPANS[1]: 101})


def test_datadog_gets_spans_as_numbers_on_the_samples(quartet, server, tmp_path):
    upload(quartet, server, tmp_path, "datadog")
    (request,) = server.requests
    parts = {part.name: part.data for part in request.parts}
    tags = json.loads(parts["event"])["tags_profiler"]
    assert "service.version:1.2" in tags
    assert "user" not in tags
    assert "_id" not in tags
    labels = [sample.labels for sample in parse_profile(parts["cpu.pprof"]).samples]
    assert [own["span id"] % 2**64 for own in labels] == [int(span, 16) for span in SPANS]
    assert [(own["local root span id"], own["user"]) for own in labels] == [(0xA2, "user-0"), (0xA2, "user-1")]
