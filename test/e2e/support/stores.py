"""Pyroscope and Parca as tests query them: the real servers, and strict stand-ins that refuse what those refuse.

The real ones are found through TEST_PYROSCOPE_URL and TEST_PARCA_URL.
"""

import base64
import gzip
import json
import os
import re
import threading
import time
import urllib.parse
import urllib.request
from collections import Counter
from dataclasses import dataclass
from datetime import datetime, timezone

from support.paths import Unavailable
from support.pprof import Profile, parse_profile
from support.protobuf import encode_fields, parse
from support.server import Request

MIB = 1 << 20
LABEL_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")
_direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def _by_leaf(profile: Profile) -> Counter[str]:
    totals: Counter[str] = Counter()
    for sample in profile.samples:
        assert sample.names[1:] == ["serve", "main"]
        totals[sample.names[0]] += sum(sample.values.values())
    return +totals


def _selector(labels: dict[str, str]) -> str:
    return "{" + ",".join(f"{key}={json.dumps(value)}" for key, value in labels.items()) + "}"


def _real_url(variable: str) -> str:
    if not os.environ.get(variable):
        raise Unavailable(f"needs a running server's address in {variable}")
    return os.environ[variable]


class RealPyroscope:
    def __init__(self) -> None:
        self.url = _real_url("TEST_PYROSCOPE_URL")

    def profile(self, type_id: str, labels: dict[str, str], start_ns: int, end_ns: int) -> Profile:
        query = [type_id.encode(), _selector(labels).encode(), start_ns // 10**6, end_ns // 10**6, 1 << 20]
        request = urllib.request.Request(
            f"{self.url}/querier.v1.QuerierService/SelectMergeProfile",
            encode_fields(*enumerate(query, 1)),
            {"Content-Type": "application/proto"},
        )
        return parse_profile(_direct.open(request).read())

    def by_leaf(self, type_id: str, labels: dict[str, str], start_ns: int, end_ns: int) -> Counter[str]:
        return _by_leaf(self.profile(type_id, labels, start_ns, end_ns))


class RealParca:
    def __init__(self) -> None:
        self.url = _real_url("TEST_PARCA_URL")

    def profile(self, type_id: str, labels: dict[str, str], start_ns: int, end_ns: int) -> Profile:
        start, end = (datetime.fromtimestamp(ns / 1e9, timezone.utc).isoformat() for ns in (start_ns, end_ns))
        query = {"mode": "MODE_MERGE", "report_type": "REPORT_TYPE_PPROF", "merge.start": start, "merge.end": end}
        query["merge.query"] = type_id + _selector(labels)
        reply = json.load(_direct.open(f"{self.url}/api/profiles/query?{urllib.parse.urlencode(query)}"))
        return parse_profile(base64.b64decode(reply["pprof"]))

    def by_leaf(self, type_id: str, labels: dict[str, str], start_ns: int, end_ns: int) -> Counter[str]:
        return _by_leaf(self.profile(type_id, labels, start_ns, end_ns))


class Refusal(Exception):
    def __init__(self, status: int, message: str) -> None:
        self.status = status
        self.message = message


@dataclass
class _Row:
    type_id: str
    labels: dict[str, str]
    time_ns: int
    names: list[str]
    value: int


class _Strict:
    """`respond` is a Server's responder."""

    def __init__(self) -> None:
        self.url = ""
        self.rows: list[_Row] = []
        self._lock = threading.Lock()

    def _take(self, request: Request) -> None:
        raise NotImplementedError

    def respond(self, request: Request) -> tuple[int, bytes]:
        try:
            with self._lock:
                self._take(request)
        except Refusal as refusal:
            return refusal.status, json.dumps({"message": refusal.message}).encode()
        return 200, b""

    def _store(self, profile: Profile, labels: dict[str, str], suffix: str, keeps_sample_labels: bool) -> None:
        for sample in profile.samples:
            own = {key: value for key, value in sample.labels.items() if keeps_sample_labels and isinstance(value, str)}
            for sample_type, value in zip(profile.sample_types, sample.values.values(), strict=True):
                type_id = f"{labels['__name__']}/{sample_type}/{profile.period_type}{suffix}".replace("/", ":")
                self.rows.append(_Row(type_id, own | labels, profile.time_nanos, sample.names, value))

    def by_leaf(self, type_id: str, labels: dict[str, str], start_ns: int, end_ns: int) -> Counter[str]:
        totals: Counter[str] = Counter()
        for row in self.rows:
            if row.type_id == type_id and labels.items() <= row.labels.items() and start_ns <= row.time_ns <= end_ns:
                assert row.names[1:] == ["serve", "main"]
                totals[row.names[0]] += row.value
        return +totals


class StrictPyroscope(_Strict):
    """Has the default limits, and the label names and storage of release 1, which drops a repeated series and ms."""

    def __init__(self) -> None:
        super().__init__()
        self.max_bytes = 4 * MIB
        self.max_samples = 16_000
        self._seen: set[tuple[object, ...]] = set()

    def _take(self, request: Request) -> None:
        path, _, query = request.path.partition("?")
        if path == "/push.v1.PusherService/Push":
            assert request.headers["Content-Type"] == "application/proto"
            for series in map(parse, parse(request.body)[1]):
                labels = {pair[1][0].decode(): pair[2][0].decode() for pair in map(parse, series[1])}
                assert labels["__delta__"] == "false"
                for sample in series[2]:
                    self._push(parse(sample)[1][0], labels)
        elif path == "/ingest":
            self._ingest(request, dict(urllib.parse.parse_qsl(query, strict_parsing=True)))
        else:
            raise Refusal(404, "not found")

    def _ingest(self, request: Request, query: dict[str, str]) -> None:
        name = re.fullmatch(r"([A-Za-z0-9_./-]+)\{(?:service_name=([^,}]+))?\}", query["name"])
        if not name:
            raise Refusal(400, "name: invalid service name")
        parts = {part.name: part.data for part in request.parts if part.filename}
        config = json.loads(parts.get("sample_type_config", "{}"))
        aliases = {key: value["display-name"] for key, value in config.items()}
        first = parse_profile(parts["profile"]).sample_types[0].split("/")[0]
        first = (aliases or {"samples": "cpu", "contentions": "mutex_count"}).get(first, first)
        first = "alloc_" if first in ("objects", "space") else first
        names = {"cpu": "process_cpu", "alloc_": "memory", "mutex_": "mutex", "block_": "block"}
        metric = next((metric for word, metric in names.items() if word in first), first)
        try:
            self._push(parts["profile"], {"__name__": metric, "service_name": name[2] or name[1]})
        except Refusal as refusal:
            message = f"pushing IngestInput-pprof failed: invalid_argument: {refusal.message}"
            raise Refusal(429 if refusal.status == 429 else 422, message) from refusal

    def _push(self, data: bytes, labels: dict[str, str]) -> None:
        size = len(gzip.decompress(data))
        if size > self.max_bytes:
            raise Refusal(400, "uncompressed profile payload size exceeds limit")
        if size > 2 * MIB:
            raise Refusal(429, "push rate limit (4.0 MiB) exceeded")
        profile = parse_profile(data)
        if not -600e9 < time.time_ns() - profile.time_nanos < 3600e9:
            raise Refusal(400, "profile is outside of ingestion window")
        if len(profile.samples) > self.max_samples:
            raise Refusal(400, "the profile exceeds the samples count limit")
        if any("-" in sample_type for sample_type in profile.sample_types):
            raise Refusal(400, "sample type contains -")
        series = {tuple(sorted((sample.labels | labels).items())) for sample in profile.samples}
        for pairs in series:
            if len(pairs) > 30 or any(not LABEL_NAME.fullmatch(k) or len(str(v).encode()) > 2048 for k, v in pairs):
                raise Refusal(400, f"invalid labels {pairs}")
        keys = {(pairs, name, profile.time_nanos // 10**6) for pairs in series for name in profile.sample_types}
        if not keys & self._seen:
            self._store(profile, labels, "", keeps_sample_labels=True)
        self._seen |= keys


class StrictParca(_Strict):
    def _take(self, request: Request) -> None:
        if request.path != "/api/profiles/writeraw":
            raise Refusal(404, "not found")
        for series in json.loads(request.body)["series"]:
            labels = {pair["name"]: pair["value"] for pair in series["labels"]["labels"]}
            if len(labels) < len(series["labels"]["labels"]) or not all(map(LABEL_NAME.fullmatch, labels)):
                raise Refusal(400, f"invalid or duplicate label names in {labels}")
            for sample in series["samples"]:
                data = base64.b64decode(sample["raw_profile"], validate=True)
                tables = parse(gzip.decompress(data))
                if any(parse(row)[1] != [number] for key in (3, 4, 5) for number, row in enumerate(tables[key], 1)):
                    raise Refusal(400, "an id differs from its position")
                profile = parse_profile(data)
                if re.search(r"[-. ]", labels["__name__"] + "".join(profile.sample_types) + profile.period_type):
                    raise Refusal(500, "invalid profile type")
                self._store(profile, labels, ":delta" if profile.duration_nanos else "", keeps_sample_labels=False)
