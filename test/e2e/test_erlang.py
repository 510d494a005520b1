"""Erlang's frames, by its perf map. QUARTET_TEST_ERLANGS lists other `erl` executables, with colons."""

import json
import os
import re
import shutil
from pathlib import Path

import pytest

from support.paths import ROOT, Unavailable

pytestmark = pytest.mark.root

ERLANGS = os.environ.get("QUARTET_TEST_ERLANGS", "/usr/bin/erl").split(":")
CHAIN = ["shop:chain/0", "shop:checkout/1", "shop:total/1", "shop:price/1", "shop:spin/2"]
FLAGS_FOR_CHILDREN = 'io:format("flags for children: ~s~n", [string:trim(os:getenv("ERL_ZFLAGS"))])'
# Schedulers that spin before they sleep would take much of a busy machine.
QUIET = ["+sbwt", "none", "+sbwtdcpu", "none", "+sbwtdio", "none"]


@pytest.fixture(scope="module", params=ERLANGS)
def command(request, shared_quartet):
    if not shutil.which(request.param):
        raise Unavailable(f"needs {request.param}")
    folder = shared_quartet.processes.folder / str(ERLANGS.index(request.param))
    folder.mkdir()
    compiler = Path(request.param).with_name("erlc")
    shared_quartet.processes.output(compiler, "-Wall", "-Werror", "-o", folder, ROOT / "test/workloads/erlang/shop.erl")
    return [request.param, *QUIET, "-pa", folder]


def is_whole_chain(sample):
    names = [name for name in reversed(sample.names) if re.match(r"shop:[a-z]", name) and name != "shop:serve/0"]
    return names == CHAIN and sample.has(CHAIN[2], "lists:map/2", CHAIN[3]) and sample.names[-1] == "init:do_boot/3"


def test_a_vm_with_a_map_has_whole_stacks_and_idle_schedulers(quartet, processes, command, assert_share):
    target = processes.start_ready(*command, "+JPperf", "map", "-noshell", "-s", "shop", "serve")
    try:
        recorder = quartet.attach(target, "-F", 499)
        target.send()
        target.wait_for_output("finished")
        batches = recorder.stop()
    finally:
        Path(f"/tmp/perf-{target.pid}.map").unlink()
    samples = batches.samples("cpu").where(
        lambda sample: re.match(r"(erts_sched_)?\d+(_sched|$)", sample.labels["thread_name"])
    )
    assert_share("chain", samples.where(is_whole_chain), samples, "samples", 0.98)
    waits = batches.samples("offcpu").where(lambda sample: sample.labels["wait"] not in ("cpu", "disk", "lock"))
    assert_share("idle", waits.labelled(idle="true"), waits, "off_cpu", 0.98)
    assert not waits.under(re.compile("^shop:"), "global::process_main")
    assert not batches.coverage(pid=target.pid, profile="cpu")
    assert any("receive" in gap["reason"] for gap in batches.coverage(pid=target.pid, profile="offcpu"))
    report = json.loads(quartet.run("report", "--format", "json", recorder.output).stdout)
    assert max(report["types"][0]["functions"], key=lambda function: function["own"])["name"] == CHAIN[-1]


def test_record_asks_for_the_map_and_leaves_none(quartet, command, assert_share):
    launched = [*command, "-noshell", "-s", "shop", "chain", "-eval", FLAGS_FOR_CHILDREN, "-s", "erlang", "halt"]
    recorder = quartet.start_recorder("-F", 499, command=launched)
    samples = recorder.finish().samples("cpu").under(CHAIN[-1])
    assert_share("chain", samples.where(is_whole_chain), samples, "samples", 0.98)
    assert not Path(f"/tmp/perf-{samples[0].labels['pid']}.map").exists()
    assert "flags for children: \n" in recorder.process.stdout


def test_record_leaves_the_users_own_flag_and_map_alone(quartet, command):
    launched = [*command, "-noshell", "-eval", 'io:format("pid ~s~n", [os:getpid()]), halt()']
    _, figures = quartet.record(launched, env={"ERL_FLAGS": "+JPperf map"})
    Path(f"/tmp/perf-{figures['pid']}.map").unlink()


def test_record_gives_no_flag_to_a_vm_without_the_compiler(quartet, processes):
    for name, text in [("bin/erl", '#!/bin/sh\necho "flags: $ERL_ZFLAGS"'), ("erts-11/bin/beam.smp", "no compiler")]:
        (processes.folder / name).parent.mkdir(parents=True)
        (processes.folder / name).write_text(text)
        (processes.folder / name).chmod(0o755)
    recorder = quartet.start_recorder(command=[processes.folder / "bin/erl"])
    recorder.finish()
    assert "flags: \n" in recorder.process.stdout
