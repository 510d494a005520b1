"""Other programs read what Quartet writes, as the docs say: Perfetto, speedscope and Go's compiler.

scripts/test-readers installs the first two, and names their folders in PERFETTO_UI and SPEEDSCOPE.
"""

import base64
import json
import os
import re
import socket
import sys
from collections import Counter
from pathlib import Path

import pytest
from perfetto.protos.perfetto.trace.perfetto_trace_pb2 import Trace

from support.blips import record_blips
from support.browser import Browser
from support.paths import ROOT
from support.processes import GO_TIMEOUT_S, Processes, wait_until
from support.quartet import Quartet
from support.traces import ReadTrace, profile_totals, worst_difference

OF_THREADS = "from slice join thread_track on track_id = thread_track.id join thread using (utid)"


@pytest.fixture(scope="module")
def quartet(tmp_path_factory):
    with Processes(tmp_path_factory.mktemp("readers")) as processes:
        yield Quartet(processes)


@pytest.fixture(scope="module")
def browser(quartet):
    with Browser(quartet.processes) as browser:
        yield browser


@pytest.fixture(scope="module")
def blips(quartet):
    return record_blips(quartet)[0]


def export(quartet, name, *arguments):
    path = quartet.processes.folder / name
    with path.open("wb") as file:
        quartet.start("report", *arguments, stdout=file).finish()
    return path


def as_base64(path):
    return json.dumps(base64.b64encode(path.read_bytes()).decode())


def serve(processes, folder):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    server = processes.start(sys.executable, "-u", "-m", "http.server", "--bind", "127.0.0.1", "-d", folder, port)
    server.wait_for_output("Serving")
    return f"http://127.0.0.1:{port}/"


def add_cpu_samples(path):
    """One for each call stack, so that a release which reads only these has to resolve them all."""
    trace = Trace.FromString(path.read_bytes())
    for iid, time_ns in {packet.track_event.callstack_iid: packet.timestamp for packet in trace.packet}.items():
        if iid:
            sample = {"cpu": 0, "pid": 1, "tid": 1, "callstack_iid": iid}
            trace.packet.add(timestamp=time_ns, trusted_packet_sequence_id=1, perf_sample=sample)
    path.write_bytes(trace.SerializeToString())


def test_perfetto_has_each_threads_totals_with_stacks_and_wakers(quartet, browser, blips):
    trace = export(quartet, "blips.pftrace", "--format", "perfetto", blips[0].folder.parent)
    read = ReadTrace(trace)
    add_cpu_samples(trace)
    # Its page looks for a trace processor on this port.
    browser.call("Network.setBlockedURLs", urls=["*:9001/*", "*:9001"])
    browser.open(serve(quartet.processes, os.environ["PERFETTO_UI"]))
    wait_until(lambda: browser.evaluate("Boolean(document.querySelector('.sidebar'))"), "Perfetto's page")
    buffer = f"Uint8Array.from(atob({as_base64(trace)}), c => c.charCodeAt(0)).buffer"
    browser.evaluate(f"postMessage({{perfetto: {{buffer: {buffer}, title: 'blips'}}}}, '*')")
    wait_until(lambda: browser.evaluate("Boolean(globals.state.engine?.ready)"), "the trace")

    def query(sql):
        return browser.evaluate(f"""[...globals.engines.values()][0].query({json.dumps(sql)}).then(result => {{
            const rows = [];
            for (const row = result.iter({{}}); row.valid(); row.next())
                rows.push(result.columns().map(name => String(row.get(name))));
            return rows;
        }})""")

    # This release does not know an event's call stack and its weight.
    problems = query("select name, value from stats where severity != 'info' and value > 0")
    assert problems == [["unknown_extension_fields", str(2 * len(read.slices))]]
    assert query("select name from stack_profile_frame where name = 'await_journal'")
    states = query(f"select tid, slice.name, sum(dur) {OF_THREADS} where category = 'state' group by 1, 2")
    totals = Counter({(int(tid), state): int(time_ns) for tid, state, time_ns in states})
    difference = worst_difference(totals, profile_totals(blips))
    print(f"the worst state differs by {difference:.5%} of its thread's time")
    assert difference <= 0.001

    longest = f"{OF_THREADS} where slice.name = 'await_journal' order by dur desc limit 1"
    ((name, stack),) = query(f"select thread.name, extract_arg(arg_set_id, 'debug.stack') {longest}")
    assert name == "worker"
    assert "await_journal < " in stack
    thread_of = f"(select tid {OF_THREADS} where slice.id = {{}})"
    flows = query(f"select {thread_of.format('slice_out')} as waker, {thread_of.format('slice_in')} as woken from flow")
    assert flows
    assert sorted(flows) == sorted([str(waker), str(woken)] for waker, woken, _ in read.wakes)


@pytest.mark.parametrize(
    ("name", "options", "function"),
    [
        ("cpu.pb.gz", ["--format", "pprof", "--type", "cpu"], "rebuild_index"),
        ("waits.pb.gz", ["--format", "pprof", "--type", "off_cpu"], "await_journal"),
        ("cpu.folded", ["--format", "folded", "--type", "cpu"], "rebuild_index"),
    ],
)
def test_speedscope_has_a_functions_total(quartet, browser, blips, name, options, function):
    profile = export(quartet, name, *options, blips[0].folder.parent)
    # As its own command does it.
    loader = profile.with_name("load.js")
    loader.write_text(f"speedscope.loadFileFromBase64({json.dumps(name)}, {as_base64(profile)})")
    browser.open(f"{Path(os.environ['SPEEDSCOPE'], 'index.html').as_uri()}#localProfilePath={loader}")
    wait_until(lambda: name in browser.evaluate("document.title"), "the profile", 20)
    browser.press("3")
    row = wait_until(
        lambda: re.search(rf"\(([\d.]+)%\)\s+[^(]*\([^)]*\)\s+{function}\b", browser.text("body")), function, 20
    )
    kind, sample_type = ("cpu", "cpu") if "cpu" in options else ("offcpu", "off_cpu")
    samples = blips.samples(kind)
    share = samples.under(function).total(sample_type) / samples.total(sample_type)
    assert float(row[1]) == pytest.approx(100 * share, abs=0.5)


@pytest.mark.parametrize("flags", [[], ["-ldflags=-s -w"]], ids=["with symbols", "stripped"])
def test_go_inlines_the_hot_call_of_a_recording(quartet, flags):
    processes, source = quartet.processes, ROOT / "test/workloads/times/hot_call.go"
    processes.output("go", "build", "-o", "hot_call", *flags, source, timeout_s=GO_TIMEOUT_S)
    batches, _ = quartet.record(["./hot_call"])
    options = ["--format", "pprof", "--type", "cpu", "--process", "hot_call"]
    profile = export(quartet, "default.pgo", *options, batches[0].folder.parent)

    def decisions(pgo):
        process = processes.run(
            "go", "build", "-o", "built", "-gcflags=-m", f"-pgo={pgo}", source, timeout_s=GO_TIMEOUT_S
        )
        assert process.returncode == 0, process.stderr
        return process.stderr

    assert "inlining call to mix" not in decisions("off")
    guided = decisions(profile)
    assert "inlining call to mix" in guided
    assert "inlining call to rare" not in guided
