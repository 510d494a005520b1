"""Java in a guest, which is booted once for each of the JVMs whose folders GUEST_JDKS lists."""

import os
import re
from pathlib import Path

import pytest
from guest import JAVA_WORKLOADS, Guest, Recording

from support.paths import line_with

JDKS = [Path(home) for home in os.environ.get("GUEST_JDKS", "").split()]
pytestmark = pytest.mark.skipif(not JDKS, reason="only the arm64 guest has Java")

SHOP = JAVA_WORKLOADS / "Shop.java"
TIERS = ["java", "java_interpreted", "java_by_perf"]
ENTRY = ["shop.Shop.main", "shop.Shop.perform"]
SIZE = "shop.Shop$Basket.größe\N{MATHEMATICAL BOLD SMALL PI}"
CHAIN = [*ENTRY, "shop.Shop.chain", "shop.Shop.checkout", "shop.Shop$Basket.total", SIZE, "shop.Shop.spin"]
THREAD_ROOT = re.compile(r"clone3?$|^thread_start$|^libc\.so\.6\+0x")


def version_of(home):
    return int(home.name.split("-")[1])


def java_frames(sample):
    return [frame for frame in reversed(sample.frames) if frame.mapping == "[java]" and frame.file]


@pytest.fixture(scope="module", params=JDKS or [None], ids=lambda home: home and home.name)
def results(request, tmp_path_factory):
    scenarios = [*TIERS, "java_heap", "javac", *["virtual_threads"] * (version_of(request.param) >= 21)]
    scenarios = os.environ.get("GUEST_SCENARIOS", "").split() or scenarios
    return Guest.from_environment(jdk=request.param).run(scenarios, tmp_path_factory.mktemp("java"))


def main_thread(recording):
    return recording.batches.samples("cpu").labelled(thread_name="java")


@pytest.mark.parametrize("tier", TIERS)
def test_the_chain_has_its_methods_and_lines(results, assert_share, tier):
    lines = [line_with(SHOP, text) for text in ("calls total", "calls size", "calls spin", "// spins")]
    samples = main_thread(Recording(results / tier)).under("shop.Shop.chain").not_under("shop.Shop.deoptimize")
    exact = samples.where(lambda sample: [frame.name for frame in java_frames(sample)] == CHAIN).rooted_at(THREAD_ROOT)
    assert samples.total("samples") > (50 if tier == "java_by_perf" else 200)
    assert_share("chain", exact, samples, "cpu", 0.98)
    with_lines = exact.where(lambda sample: [frame.line for frame in java_frames(sample)[-4:]] == lines)
    assert_share("lines", with_lines, exact, "cpu", 0.95)


@pytest.mark.parametrize("tier", TIERS)
def test_prologues_epilogues_and_stubs_keep_their_callers(results, assert_share, tier):
    callers = [*ENTRY, "shop.Shop.dispatch", "shop.Shop.applyAll"]
    samples = main_thread(Recording(results / tier))
    called = samples.under(re.compile(r"^shop.*applyAsLong$"))
    called += samples.at("vtable chunks").not_under("shop.Shop.outdated")
    whole = called.where(lambda sample: [frame.name for frame in java_frames(sample)[:4]] == callers)
    assert called.total("samples") > (15 if tier == "java_by_perf" else 50)
    assert_share("whole", whole, called, "cpu", 0.98)
    assert_share("rooted", samples.rooted_at(THREAD_ROOT), samples, "cpu", 0.99)


@pytest.mark.parametrize(("kind", "method"), [("lock", "takeMonitor"), ("lock", "takeLock"), ("offcpu", "nap")])
def test_waits_match_the_programs_own_timing(results, assert_close, kind, method):
    recording = Recording(results / "java")
    sample_type = "delay" if kind == "lock" else "off_cpu"
    samples = recording.batches.samples(kind).under("shop.Shop.timed", f"shop.Shop.{method}")
    timed = sum(map(int, re.findall(rf"^{method} (\d+)$", recording.text("output"), re.MULTILINE)))
    assert_close(method, samples.total(sample_type), timed, 0.03, samples.describe(sample_type))


def test_a_frame_whose_code_became_invalid_keeps_its_line(results, assert_share):
    place = ("shop.Shop.outdated", line_with(SHOP, "is outdated"))
    samples = main_thread(Recording(results / "java")).under("shop.Shop.invalidate")
    placed = samples.where(lambda sample: place in {(frame.name, frame.line) for frame in sample.frames})
    assert_share("outdated", placed.under(*ENTRY, "shop.Shop.deoptimize"), samples, "cpu", 0.99)


def test_the_heaps_bytes_are_the_jvms_own_count(results, assert_close, assert_share):
    recording = Recording(results / "java_heap")
    samples = recording.batches.samples("alloc").labelled(source="java", thread_name="mix")
    (counted,) = re.findall(r"^mix (\d+)$", recording.text("output"), re.MULTILINE)
    assert_close("mix", samples.total("alloc_space"), int(counted), 0.03)
    buffers = samples.labelled(**{"class": "byte[]"})
    assert_share("buffers", buffers.under("Garbage.mix", "Garbage.makeBuffers"), buffers, "alloc_space", 0.98)


def test_javac_has_whole_and_named_stacks(results, assert_share):
    # In the first window Quartet is still reading unwind rules, which at the guest's speed loses some stacks.
    samples = Recording(results / "javac").batches[1].samples("cpu").labelled(thread_name="java")
    whole = samples.rooted_at(THREAD_ROOT).not_under("[unknown Java method]")
    assert samples.under("com.sun.tools.javac.main.Main.compile").total("samples") > 200
    assert_share("whole", whole, samples, "cpu", 0.99)


def test_parked_virtual_threads_have_their_stacks(results, assert_close, request):
    if version_of(request.node.callspec.params["results"]) < 21:
        pytest.skip("virtual threads came in Java 21")
    batches = Recording(results / "virtual_threads").batches
    samples = batches.samples("offcpu")
    parked = samples.under("Parked.serve", "Parked.awaitStock", "java.util.concurrent.CountDownLatch.await")
    expected_ns = 300 * sum(batch.duration_ns for batch in batches)
    assert_close("parked", parked.total("task_wait"), expected_ns, 0.15, samples.describe("task_wait"))
