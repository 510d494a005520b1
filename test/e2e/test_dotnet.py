"""The frames of .NET, which is started with no perf map."""

import json
import re
import shutil
import time
from pathlib import Path

import pytest

from support.dotnets import DOTNET_SETTINGS, DOTNETS, compile_csharp
from support.paths import ROOT
from support.server import Server

pytestmark = pytest.mark.root

SAMPLING = ["-F", 499, "--flush-timeout", "80s"]
UNKNOWN = "[unknown .NET method]"
CHAIN = [
    "Shop.Acts.Main",
    "Shop.Acts.Chain",
    "Shop.Acts.Checkout",  # which starts the state machine
    "Shop.Acts.Checkout",
    "Shop.Basket..ctor",
    "Shop.Basket.Prices",
    "Shop.Basket.Prices.<lambda>",
    "Shop.Basket.Prices.Measure",
    "Shop.Basket.Shelf.Größe",
    "Shop.Work.Spin",
]


def own_names(sample):
    """Callers first."""
    return [frame.name for frame in reversed(sample.frames) if frame.file == "Shop.dll"]


def is_whole_chain(sample):
    return (
        own_names(sample) in (CHAIN, [*CHAIN, "Shop.Work.Mix"])
        and sample.has("coreclr_execute_assembly")
        and not sample.names[-1].startswith("[")
    )


@pytest.fixture(scope="module", params=DOTNETS)
def command(request, shared_quartet):
    return compile_csharp(shared_quartet.processes, request.param, ROOT / "test/workloads/dotnet/Shop.cs")


class Attached:
    """One run of each act, in processes that were there before Quartet. One of them runs only the chain."""

    def __init__(self, quartet, command, stock):
        settings = DOTNET_SETTINGS | {"STOCK": stock}
        chain, shop = (quartet.processes.start_ready(*command, env=settings) for _ in range(2))
        recorder = quartet.attach([chain, shop], *SAMPLING)
        for process, act in [(chain, "chain"), (shop, "wait"), (shop, "churn")]:
            process.send(act)
            process.wait_for_output(f"finished {act}\n")
        self.batches, self.output = recorder.stop(), recorder.output
        self.figures, self.samples, self.stock = shop.figures, self.batches.samples, stock
        self.chain_pid = chain.pid
        chain.kill()
        shop.kill()


@pytest.fixture(scope="module")
def attached(shared_quartet, command):
    with Server() as server:
        server.respond = lambda request: time.sleep(0.4) or (200, b"")
        return Attached(shared_quartet, command, server.url.removeprefix("http://"))


def test_cpu_samples_hold_the_whole_chain(attached, assert_share):
    """On its way `Spin` is replaced while it runs, and `Mix` is compiled again without a frame."""
    samples = attached.samples("cpu").labelled(tid=attached.chain_pid)
    assert_share("chain", samples.where(is_whole_chain), samples, "samples", 0.98)
    assert samples.at("Shop.Work.Mix").total("samples") > samples.total("samples") / 4
    assert not attached.batches.coverage(profile="cpu")


def test_precompiled_and_generic_methods_of_the_library_have_their_names(attached, assert_share):
    samples = attached.samples("cpu").where(is_whole_chain)
    library = ["System.Runtime.CompilerServices.AsyncMethodBuilderCore.Start", CHAIN[4], "System.Linq.Enumerable.Sum"]
    assert_share("library", samples.under(*library).not_under(UNKNOWN), samples, "samples", 0.99)


@pytest.mark.parametrize(("method", "wait"), [("Nap", "timer"), ("AskStock", "network")])
def test_a_wait_matches_the_programs_own_timing(attached, assert_close, method, wait):
    samples = attached.samples("offcpu").under(f"Shop.Acts.{method}").where(lambda each: "idle" not in each.labels)
    assert_close(method, samples.total("off_cpu"), attached.figures[method], 0.03, samples.describe("off_cpu"))
    labels = {"wait": wait} | ({"peer": attached.stock} if wait == "network" else {})
    assert samples.labelled(**labels).total("off_cpu") > 0.8 * attached.figures[method], samples.describe("off_cpu")


@pytest.mark.parametrize("method", ["TakeMonitor", "TakeLedger"])
def test_lock_delay_matches_the_programs_own_timing(attached, assert_close, method):
    """A thread that spins for the lock, or has been woken, may wait for a CPU, which is no lock time."""
    waits = attached.samples("offcpu").under(f"Shop.Acts.{method}")
    delay = attached.samples("lock").under(f"Shop.Acts.{method}").total("delay")
    runnable = waits.labelled(wait="cpu").total("off_cpu")
    assert_close(method, delay + runnable, attached.figures[method], 0.03, waits.describe("off_cpu"))


def test_the_runtimes_own_threads_are_idle_and_awaits_are_said_to_be_missing(attached, assert_share):
    waits = attached.samples("offcpu").labelled(pid=attached.chain_pid)
    waits = waits.where(lambda sample: sample.labels["wait"] not in ("cpu", "disk", "lock"))
    assert waits.under(re.compile("PortableThreadPool"))
    assert_share("idle", waits.labelled(idle="true"), waits, "off_cpu", 0.98)
    assert not attached.samples("lock").under(re.compile("LowLevelLifoSemaphore.WaitNative"))
    assert any("await" in gap["reason"] for gap in attached.batches.coverage(profile="offcpu"))


def test_an_unloaded_assembly_never_has_the_names_of_the_next(attached, assert_share):
    samples = attached.samples("cpu").under("Shop.Acts.RunCopy")
    assert samples.under("Shop.Acts.AskAnn", "Shop.Acts.Ann")
    assert not samples.under("Shop.Acts.AskAnn", "Shop.Acts.Bob")
    assert not samples.under("Shop.Acts.AskBob", "Shop.Acts.Ann")
    assert_share("named", samples.not_under(UNKNOWN), samples, "samples", 0.5)
    unnamed = sum(sample.names.count(UNKNOWN) * sample.values["samples"] for sample in samples)
    assert attached.batches.counter("profiler", "dotnet_frames_unnamed") >= unnamed


def test_the_report_names_the_caller_of_the_library(attached, shared_quartet):
    report = json.loads(shared_quartet.run("report", "--format", "json", attached.output).stdout)
    named = {function["name"] for kind in report["types"] for function in kind["functions"] if function["own"]}
    assert {f"Shop.Acts.{name}" for name in ("Nap", "AskStock", "TakeMonitor", "TakeLedger")} <= named


def test_a_launched_program_in_a_namespace_of_its_own_has_its_frames(quartet, command, assert_share):
    launched = ["unshare", "--pid", "--fork", "--mount-proc", *command, "chain", "end"]
    batches, _ = quartet.record(launched, *SAMPLING, env=DOTNET_SETTINGS)
    samples = batches.samples("cpu").under("Shop.Work.Spin")
    assert_share("chain", samples.where(is_whole_chain), samples, "samples", 0.98)


def test_a_version_that_is_not_known_has_a_gap_whose_remedy_gives_names(quartet, processes, command):
    root, copy = command[0].resolve().parent, processes.folder / "dotnet"
    shutil.copytree(root, copy, ignore=shutil.ignore_patterns("sdk*", "packs", "templates", "Microsoft.Asp*"))
    for runtime in copy.glob("shared/*/*/libcoreclr.so"):
        runtime.write_bytes(re.sub(rb"(@\(#\)Version )\d", rb"\g<1>7", runtime.read_bytes()))
    for has_map in (False, True):
        settings = DOTNET_SETTINGS | {"DOTNET_PerfMapEnabled": int(has_map)}
        target = processes.start_ready(copy / "dotnet", command[1], env=settings)
        recorder = quartet.attach(target, *SAMPLING, "--profiles", "cpu")
        target.send("chain")
        target.wait_for_output("finished")
        batches = recorder.stop()
        for name in (f"perf-{target.pid}.map", f"perfinfo-{target.pid}.map", f"jit-{target.pid}.dump"):
            Path("/tmp", name).unlink(missing_ok=True)
        assert not batches.samples("cpu").where(own_names)
        assert bool(batches.samples("cpu").under(re.compile("Shop.Work::Spin"))) == has_map
        assert not any("ELF" in gap["reason"] for gap in batches.coverage(profile="cpu"))
        assert has_map or any("PerfMapEnabled=1" in gap["remedy"] for gap in batches.coverage(profile="cpu"))
