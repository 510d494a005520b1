"""`quartet report` on real recordings and on the Go runtime's profiles, against `go tool pprof`."""

import json
import re
import signal
import urllib.error
import urllib.parse
import urllib.request
from pathlib import Path

import pytest

from support.batches import SAMPLE_TYPES, load_batches
from support.browser import Browser
from support.made_up import write_shop
from support.paths import QUARTET, ROOT, workload
from support.processes import GO_TIMEOUT_S, Processes
from support.quartet import Quartet
from support.summary import ranked, section


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    with Processes(tmp_path_factory.mktemp("service")) as processes:
        recorder = Quartet(processes).start_recorder(command=[workload("troubled_service"), 4500, 2250, 400])
        recorder.finish()
        return recorder


def top_by_pprof(processes, sample_type, *files):
    """The total, and each function's flat and cumulative value."""
    unit = (
        "-unit=B"
        if sample_type.endswith("space")
        else "-unit=ns"
        if sample_type in ("cpu", "delay", "off_cpu")
        else "-unit=count"
    )
    options = ["-top", unit, "-nodefraction=0", "-symbolize=none", f"-sample_index={sample_type}"]
    output = processes.output("go", "tool", "pprof", *options, *files, timeout_s=GO_TIMEOUT_S)
    rows = re.findall(r"^ *(\d+)\w* +\S+% +\S+% +(\d+)\w* +\S+% +(.*?)(?: \((?:partial-)?inline\))?$", output, re.M)
    return int(re.search(r"of (\d+)\w* total", output)[1]), {name: (int(flat), int(cum)) for flat, cum, name in rows}


def top_by_quartet(processes, sample_type, *paths):
    (entry,) = json.loads(processes.output(QUARTET, "report", "--format=json", "--type", sample_type, *paths))["types"]
    assert entry["total"] > 0
    return entry["total"], {function["name"]: (function["flat"], function["cum"]) for function in entry["functions"]}


@pytest.mark.root
@pytest.mark.tools("go")
@pytest.mark.parametrize("kind", SAMPLE_TYPES)
def test_every_function_of_a_recording_equals_pprofs(processes, service, note, kind):
    files = [batch.folder / f"{kind}.pb.gz" for batch in load_batches(service.output)]
    filled = (name for name in SAMPLE_TYPES[kind] if not name.startswith(("touched", "task_wait")))
    for sample_type in (name.partition("/")[0] for name in filled):
        expected = top_by_pprof(processes, sample_type, *(files[-1:] if sample_type.startswith("inuse") else files))
        assert top_by_quartet(processes, sample_type, service.output) == expected
        note(f"{sample_type}: the total and {len(expected[1])} functions are equal")


@pytest.mark.root
@pytest.mark.tools("go")
def test_every_functions_page_faults_equal_pprofs(processes, quartet):
    target = processes.start_ready(workload("alloc_touch"))
    recorder = quartet.attach(target)
    target.send()
    target.finish()
    files = [batch.folder / "alloc.pb.gz" for batch in recorder.finish()]
    for sample_type in ("touched_pages", "touched_space"):
        assert top_by_quartet(processes, sample_type, recorder.output) == top_by_pprof(processes, sample_type, *files)


@pytest.mark.root
@pytest.mark.tools("go")
def test_pprof_reads_a_merge_of_all_profiles(processes, quartet, service, tmp_path):
    with (tmp_path / "merged.pb.gz").open("wb") as merged:
        quartet.run("report", "--format=pprof", service.output, stdout=merged).finish()
    for sample_type in ("cpu", "inuse_space", "off_cpu"):
        expected = top_by_quartet(processes, sample_type, service.output)
        assert top_by_pprof(processes, sample_type, tmp_path / "merged.pb.gz") == expected


@pytest.mark.tools("go")
def test_every_function_of_gos_profiles_equals_pprofs(processes, note):
    processes.output("go", "run", ROOT / "test/workloads/go_profiles.go", timeout_s=GO_TIMEOUT_S)
    for sample_type, name in [("cpu", "cpu"), ("alloc_space", "heap"), ("inuse_space", "heap"), ("delay", "mutex")]:
        expected = top_by_pprof(processes, sample_type, f"{name}.pprof")
        assert top_by_quartet(processes, sample_type, f"{name}.pprof") == expected
        note(f"{sample_type}: the total and {len(expected[1])} functions are equal")
    summary = processes.output(QUARTET, "report", "--long", "cpu.pprof", "heap.pprof", "mutex.pprof")
    assert ranked(summary, "In use")[0] == "main.keepBlocks"
    assert ranked(summary, "Lock delay")[0] == "main.main.func1"


@pytest.mark.root
def test_record_ends_with_a_summary_that_names_the_convoy_the_leak_and_the_hot_spot(processes, service):
    summary = processes.output(QUARTET, "report", "--long", service.output)
    assert service.process.stderr.endswith(processes.output(QUARTET, "report", service.output))
    assert "checksum_body" in section(summary, "CPU")[1]
    assert "remember_session" in section(summary, "Heap growth")[1]
    assert ranked(summary, "Lock delay")[0] == "read_config"
    assert section(summary, "Contended locks")[1].startswith("config_lock")
    assert "held by: reload_config < main, while itself waiting" in "".join(section(summary, "Contended locks"))
    assert section(summary, "Time budget")[-1].startswith("64 idle threads")
    assert "wait_for_job" not in ranked(summary, "Off-CPU")
    assert "borrow_connection" in ranked(summary, "Off-CPU")
    assert "futex" not in summary


@pytest.mark.root
def test_the_page_leads_to_each_within_three_clicks(processes, service, tmp_path):
    processes.output(QUARTET, "report", "--html", "page.html", service.output)
    batches = service.batches
    middle_ns = service.process.figures["convoy.start"] + 200_000_000
    position = (middle_ns - batches[0].start_ns) / (batches[-1].end_ns - batches[0].start_ns)
    with Browser(processes) as browser:
        browser.open((tmp_path / "page.html").as_uri())
        browser.click("[data-track=delay]", x=position)
        browser.click("#toggles button", "Own code")
        assert browser.texts("#table button.row")[0].endswith(" read_config")

        browser.open((tmp_path / "page.html").as_uri())
        browser.click("#tabs button", "Heap growth")
        assert browser.texts("button.heap")[0].startswith("remember_session +")
        browser.click("#tabs button", "Overview")
        assert "checksum_body" in browser.texts(".cards .ranked")[0]
        assert not browser.problems


def served_address(process):
    process.wait_for_output("until Ctrl-C")
    return re.search(r"http://127\.0\.0\.1:\d+/\S*", process.stderr)[0]


def fetch_served(process, path="", host=None):
    address = urllib.parse.urljoin(served_address(process), path)
    request = urllib.request.Request(address, headers={"Host": host} if host else {})
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as answer:
        return answer.read().decode()


def test_the_page_is_served_only_to_localhost_and_addresses(quartet, tmp_path):
    process = quartet.start("report", "--serve", write_shop(tmp_path / "shop", 1))
    for host in ("localhost", "LocalHost:8080", "[::1]:8080"):
        assert fetch_served(process, host=host) == fetch_served(process)
    for host in ("site.example", "localhost.example:80", "127.0.0.1.example"):
        with pytest.raises(urllib.error.HTTPError, match="403"):
            fetch_served(process, host=host)


def test_the_page_is_served_only_to_whoever_knows_the_printed_address(quartet, tmp_path):
    shop = write_shop(tmp_path / "shop", 1)
    process, other = quartet.start("report", "--serve", shop), quartet.start("report", "--serve", shop)
    path, others_path = (urllib.parse.urlsplit(served_address(each)).path for each in (process, other))
    for guess in ("/", "/index.html", others_path, path[:-2], path[:-2] + "x/"):
        with pytest.raises(urllib.error.HTTPError, match="404") as refusal:
            fetch_served(process, guess)
        assert path[1:-1] not in refusal.value.read().decode() + str(refusal.value.headers)
    assert re.fullmatch(r"/[0-9a-f]{32}/", path)
    assert "checksum" in fetch_served(process, path.rstrip("/"))
    assert path[1:-1] not in Path(f"/proc/{process.pid}/cmdline").read_text()
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(served_address(process)) as answer:
        assert answer.headers["Referrer-Policy"] == "no-referrer"
        assert path[1:-1] not in answer.read().decode()


def test_report_serves_the_page_on_loopback_until_ctrl_c(quartet, tmp_path):
    process = quartet.start("report", "--serve", "--html", "page.html", write_shop(tmp_path / "shop", 1))
    assert fetch_served(process) == (tmp_path / "page.html").read_text()
    with pytest.raises(urllib.error.HTTPError, match="404"):
        fetch_served(process, "shop/batch-000000/batch.json")
    busy = quartet.run("report", "--serve", "--serve-port", re.search(r":(\d+)/", process.stderr)[1], tmp_path / "shop")
    assert busy.returncode == 1
    assert "in use" in busy.stderr
    process.signal(signal.SIGINT)
    process.finish()


@pytest.mark.root
def test_with_record_the_first_ctrl_c_starts_the_server_and_the_second_ends_it(processes, quartet):
    target = processes.start(workload("troubled_service"), 600_000, 0, 0)
    recorder = quartet.attach(target, "--serve")
    assert "serving" not in recorder.process.stderr
    recorder.process.signal(signal.SIGINT)
    assert "checksum_body" in fetch_served(recorder.process)
    recorder.process.signal(signal.SIGINT)
    recorder.finish()
    assert target.returncode is None


@pytest.mark.root
def test_the_summary_needs_no_folder_and_leaves_json_logs_alone(quartet, server):
    command = ["--upload", server.url, "--", workload("troubled_service"), 300, 0, 0]
    assert "\nTime budget" in quartet.run("record", *command).stderr
    lines = quartet.run("record", "--log-format", "json", *command).stderr.splitlines()
    assert all("message" in json.loads(line) for line in lines)
    assert lines
