"""Java frames in all four profiles."""

import re

import pytest

from support.javas import JAVAS, THREAD_ROOT, WORKLOADS, compile_java
from support.paths import line_with

pytestmark = [pytest.mark.root, pytest.mark.tools("cc")]

SHOP = WORKLOADS / "Shop.java"
ACTS = ["jni", "allocate", "contend", "churn", "deoptimize"]
TIERS = {"default": [], "interpreter": ["-Xint"], "c1": ["-XX:TieredStopAtLevel=1"]}
ENTRY = ["shop.Shop.main", "shop.Shop.perform"]
SIZE = "shop.Shop$Basket.größe\N{MATHEMATICAL BOLD SMALL PI}"
CHAIN = [*ENTRY, "shop.Shop.chain", "shop.Shop.checkout", "shop.Shop$Basket.total", SIZE, "shop.Shop.spin"]


def java_frames(sample):
    """Callers first, without the VM's stubs."""
    return [frame for frame in reversed(sample.frames) if frame.mapping == "[java]" and frame.file]


def java_names(sample):
    return [frame.name for frame in java_frames(sample)]


@pytest.fixture(scope="module", params=JAVAS)
def shop(request, shared_quartet):
    """Gives the command for these JVM options."""
    processes = shared_quartet.processes
    library = processes.folder / "libshop.so"
    java = compile_java(processes, request.param, SHOP)
    processes.output("cc", "-O2", "-shared", "-fPIC", WORKLOADS / "shop_jni.c", "-o", library)
    return lambda *options: [java, *options, f"-Dlibrary={library}", "-cp", processes.folder, "shop.Shop"]


class Attached:
    """One run of every act, in JVMs that were there before Quartet."""

    def __init__(self, quartet, shop):
        self.tiers = {tier: quartet.processes.start(*shop(*options)) for tier, options in TIERS.items()}
        self.jvm = self.tiers["default"]
        jvms = list(self.tiers.values())
        for jvm in jvms:
            jvm.wait_for_output("ready\n")
        recorder = quartet.attach(jvms, "-F", 1999)
        acts = [(jvm, act) for jvm in self.tiers.values() for act in ("chain", "dispatch")]
        for jvm, act in [*acts, *((self.jvm, act) for act in ACTS)]:
            jvm.send(act)
            jvm.wait_for_output(f"finished {act}\n")
        self.batches = recorder.stop()
        self.duration_ns = sum(batch.duration_ns for batch in self.batches)
        for jvm in jvms:
            jvm.kill()

    def samples(self, kind, jvm=None):
        return self.batches.samples(kind).labelled(pid=(jvm or self.jvm).pid)


@pytest.fixture(scope="module")
def attached(shared_quartet, shop):
    return Attached(shared_quartet, shop)


def test_cpu_samples_hold_the_whole_chain(quartet, shop, assert_share, note):
    jvm = quartet.processes.start_ready(*shop())
    jvm.send("endless")
    samples = quartet.start_recorder("-p", jvm.pid, "-F", 1999, "-d", "2s").finish().samples("cpu")
    exact = samples.where(lambda sample: java_names(sample) == CHAIN).rooted_at(THREAD_ROOT)
    # The VM's periodic threads cost the same however little of a loaded machine the chain gets.
    note(f"{exact.total('cpu') / samples.total('cpu'):.2%} of the whole process")
    assert_share("chain", exact, samples.labelled(thread_name="java"), "cpu", 0.95)


@pytest.mark.parametrize("tier", TIERS)
def test_frames_have_their_file_and_line(attached, assert_share, tier):
    lines = [line_with(SHOP, text) for text in ("calls total", "calls size", "calls spin", "// spins")]
    samples = attached.samples("cpu", attached.tiers[tier]).under(*ENTRY, "shop.Shop.chain")
    samples = samples.not_under("shop.Shop.deoptimize")
    exact = samples.under(*CHAIN).where(lambda sample: [frame.line for frame in java_frames(sample)[-4:]] == lines)
    assert_share("lines", exact, samples, "cpu", 0.95)
    assert {frame.file for sample in exact for frame in java_frames(sample)} == {"Shop.java"}


@pytest.mark.parametrize("tier", TIERS)
def test_prologues_epilogues_and_stubs_keep_their_callers(attached, assert_share, tier):
    callers = [*ENTRY, "shop.Shop.dispatch", "shop.Shop.applyAll"]
    main_thread = attached.samples("cpu", attached.tiers[tier]).labelled(thread_name="java")
    samples = main_thread.under(re.compile(r"^shop.*applyAsLong$"))
    samples += main_thread.at("vtable chunks").not_under("shop.Shop.outdated")
    whole = samples.where(lambda sample: java_names(sample)[: len(callers)] == callers).rooted_at(THREAD_ROOT)
    assert_share("whole", whole, samples, "cpu", 0.98)
    assert_share("rooted", main_thread.rooted_at(THREAD_ROOT), main_thread, "cpu", 0.99)
    assert whole.under(re.compile(r"^shop\.Shop\$(Add|Twice|Copy|Flip)\.applyAsLong$"))


def test_java_calls_c_which_calls_java(attached, assert_share):
    samples = attached.samples("cpu").under("shop.Shop.jni").rooted_at(THREAD_ROOT)
    way_out = ["JavaMain", *ENTRY, "shop.Shop.jni", "shop.Shop.throughC", "Java_shop_Shop_throughC"]
    in_c = samples.under(*way_out, "spin_in_c")
    back = samples.under(*way_out, "call_stub", "shop.Shop.calledBack", "shop.Shop.spin")
    assert_share("in C", in_c, samples, "cpu", 0.2)
    assert_share("back in Java", back, samples, "cpu", 0.2)
    assert_share("all in C", in_c, attached.samples("cpu").under("spin_in_c"), "cpu", 0.99)


@pytest.mark.parametrize("method", ["takeMonitor", "takeLock"])
def test_lock_delay_matches_the_programs_own_timing(attached, assert_close, method):
    delay = attached.samples("lock").under("shop.Shop.timed", f"shop.Shop.{method}").total("delay")
    assert_close(method, delay, attached.jvm.figures[method], 0.10, attached.samples("offcpu").describe("off_cpu"))


def test_a_sleep_matches_the_programs_own_timing(attached, assert_close):
    samples = attached.samples("offcpu").under("shop.Shop.timed", "shop.Shop.nap")
    assert_close("nap", samples.total("off_cpu"), attached.jvm.figures["nap"], 0.10)
    assert samples.totals_by("wait", "off_cpu").most_common(1)[0][0] == "timer"


@pytest.mark.parametrize(
    "method", ["shop.Shop.awaitNotify", "shop.Shop.awaitCondition", "java.util.concurrent.ThreadPoolExecutor.getTask"]
)
def test_idle_threads_are_off_cpu_only(attached, assert_close, method):
    waits = attached.samples("offcpu").under("java.lang.Thread.run", method).labelled(wait="condition")
    assert_close(method, waits.total("off_cpu"), attached.duration_ns, 0.10)
    assert not attached.samples("lock").under(method)


def test_a_thread_stuck_since_before_the_start_is_lock_time(attached, assert_close):
    delay = attached.samples("lock").under("shop.Shop.stuckOnMonitor").total("delay")
    assert_close("stuck", delay, attached.duration_ns, 0.10)


def test_page_faults_are_under_the_method_that_allocated(attached):
    samples = attached.samples("alloc").labelled(source="pagefault").under(*ENTRY, "shop.Shop.allocate")
    assert samples.total("touched_space") > 0, attached.samples("alloc").describe("touched_space")


def test_code_at_a_reused_address_never_gets_the_earlier_name(attached):
    samples = attached.samples("cpu").under("shop.Shop.churn")
    for asker, guest, other in [("Ann", "Ann", "Bob"), ("Bob", "Bob", "Ann")]:
        assert samples.under(f"shop.Shop.ask{asker}", f"shop.Shop$For{guest}.run")
        assert not samples.under(f"shop.Shop.ask{asker}", f"shop.Shop$For{other}.run")


def test_a_copied_stack_never_gets_the_name_of_later_code(quartet, shop):
    batches, _ = quartet.record(
        [*shop(), "chain", "contend", "churn"], "--engine", "perf", "-F", 499, "--profiles", "cpu"
    )
    samples = batches.samples("cpu")
    assert samples.under("shop.Shop.spin")
    assert samples.under("shop.Shop.askAnn") or samples.under("[unknown Java method]")
    assert not samples.under("shop.Shop.askAnn", "shop.Shop$ForBob.run")
    assert not samples.under("shop.Shop.askBob", "shop.Shop$ForAnn.run")


def test_a_frame_whose_code_became_invalid_keeps_its_line(attached, assert_share):
    def has_line(sample):
        return ("shop.Shop.outdated", line_with(SHOP, "is outdated")) in {
            (frame.name, frame.line) for frame in sample.frames
        }

    samples = attached.samples("cpu").under("shop.Shop.invalidate")
    assert_share("outdated", samples.under(*ENTRY, "shop.Shop.deoptimize").where(has_line), samples, "cpu", 0.99)


def test_a_launched_jvm_has_frames_and_malloc_under_them(quartet, shop, assert_share, assert_close):
    batches, _ = quartet.record([*shop(), "chain", "allocate", "contend"], "-F", 499, "--alloc-interval", "64k")
    samples = batches.samples("cpu").under("shop.Shop.spin")
    assert_share("chain", samples.under(*CHAIN), samples, "cpu", 0.95)
    allocated = batches.samples("alloc").labelled(source="malloc").under(*ENTRY, "shop.Shop.allocate")
    assert_close("allocate", allocated.total("alloc_space"), 50 << 20, 0.10)


def test_an_unknown_version_gives_native_frames_and_one_message(quartet, processes, tmp_path):
    processes.output("cc", "-O1", "-rdynamic", WORKLOADS / "future.c", "-o", "future")
    recorder = quartet.start_recorder(command=["sh", "-c", "./future; until [ -e seen ]; do ./future; done; ./future"])
    recorder.process.wait_for_output("is version 99")
    (tmp_path / "seen").touch()
    samples = recorder.finish().samples("cpu")
    assert samples.under("main")
    assert not samples.where(java_frames)
    assert recorder.process.stderr.count("is version 99, not 17, 21 or 25 to 27") == 1
