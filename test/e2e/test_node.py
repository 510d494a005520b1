"""What whole nodes and containers bring."""

import contextlib
import os
import signal
from pathlib import Path

import pytest

from support.isolation import inner_pid, only_child
from support.node import labels_of, memory_bytes
from support.paths import BUILD, workload

pytestmark = pytest.mark.root


def open_files(pid):
    paths = []
    for link in Path(f"/proc/{pid}/fd").iterdir():
        with contextlib.suppress(OSError):
            paths.append(os.readlink(link))
    return paths


def test_a_program_in_an_overlay_in_a_deeper_namespace_has_its_names_and_the_agents_pid(node):
    overlay = "lowerdir=lower,upperdir=upper,workdir=work"
    script = (
        "mount -t tmpfs none private && cd private && mkdir lower upper work root"
        f" && cp {workload('node_load')} lower/inner"
        f" && mount -t overlay -o {overlay} none root && exec root/inner busy 20"
    )
    (node.processes.folder / "private").mkdir()
    node.start_agent("--all", "-F", 499)
    wrapper = node.processes.start_ready(
        *node.namespace.prefix, "unshare", "--pid", "--fork", "--mount", "sh", "-c", script
    )
    target = only_child(only_child(wrapper.pid))
    assert inner_pid(target) == 1
    ids = next(line for line in Path(f"/proc/{target}/status").read_text().splitlines() if line.startswith("NSpid:"))
    batch = node.fresh_batch()
    assert labels_of(batch, "inner")["pid"] == int(ids.split()[-2])
    assert batch.samples("cpu").labelled(comm="inner").rooted_at("_start").under("main", "serve")


def test_many_sleepers_each_have_their_whole_off_cpu_time(node):
    node.processes.start_ready(*node.namespace.prefix, node.program("sleeper"), "sleepers", 300)
    node.start_agent("--comm", "sleeper")
    for batch in node.agent.wait_for_batches(2):
        totals = batch.samples("offcpu").totals_by("pid", "off_cpu")
        assert len(totals) == 300
        assert 0.95 * batch.duration_ns <= min(totals.values()) <= max(totals.values()) <= batch.duration_ns


def test_deleted_programs_do_not_stay_open(node):
    node.start_agent("--all", "--profiles", "cpu,offcpu")
    agent = only_child(node.agent.process.pid)
    # Each copy has an end of its own, so that none passes for another.
    churn = "for i in $(seq 1000); do cp /bin/true t$i; echo $i >>t$i; ./t$i; rm t$i; done"
    node.processes.output(*node.namespace.prefix, "sh", "-c", churn)
    assert any(path.endswith("(deleted)") for path in open_files(agent))
    node.agent.process.wait_until(
        lambda: not any(path.endswith("(deleted)") for path in open_files(agent)), "the files to close", 20
    )
    assert memory_bytes(agent) < 96 << 20


# A collector that waits for a CPU loses the copies of such deep stacks.
@pytest.mark.alone
@pytest.mark.tools("clang")
def test_a_very_large_program_stays_within_the_budget(quartet, processes, assert_share):
    source = Path(__file__).parents[2] / "src" / "unwind" / "cfi.c"
    compile_ = f"for i in 1 2 3 4; do clang -O3 -I{source.parents[1]} -c {source} -o out.o; done; echo done; read _"
    recorder = quartet.start_recorder("-F", 499, command=["sh", "-c", compile_])
    recorder.process.wait_for_output("done")
    recorder.wait_for_batches(len(recorder.batches) + 2)
    assert memory_bytes(recorder.process.pid) < 128 << 20
    recorder.process.send()
    samples = recorder.finish().samples("cpu")
    whole = samples.where(lambda sample: not sample.names[-1].startswith("[unwind"))
    assert_share("whole stacks", whole, samples, "samples", 0.97)


def test_sixty_thousand_mappings_cost_no_rescans_and_keep_their_callers(quartet, processes, assert_share):
    recorder = quartet.attach(processes.start_ready(workload("node_load"), "mappings", 60_000), "-F", 499)
    recorder.wait_for_batches(2)
    assert memory_bytes(recorder.process.pid) < 128 << 20
    batches = recorder.stop()
    samples = batches.samples("cpu")
    assert_share("with callers", samples.under("main", "run_generated_code"), samples, "samples", 0.95)
    assert batches[1].counter("cpu", "unwound_on_host") < batches[1].counter("cpu", "samples") / 10


def test_a_flood_of_allocations_does_not_crowd_out_a_quiet_process(quartet, processes):
    environment = {"LD_PRELOAD": BUILD / "libquartet_alloc.so", "QUARTET_ALLOC_INTERVAL": 1}
    noisy, quiet = (
        processes.start_ready(workload("node_load"), mode, env=environment) for mode in ("flood", "trickle")
    )
    recorder = quartet.attach([noisy, quiet], "--profiles", "alloc")
    # With nobody reading, the buffer is sure to fill.
    recorder.process.signal(signal.SIGSTOP)
    noisy.send()
    quiet.send()
    quiet.finish()
    noisy.kill()
    recorder.process.signal(signal.SIGCONT)
    batches = recorder.finish()
    assert batches.counter("alloc", "lost") > 1000
    assert batches.samples("alloc").labelled(pid=quiet.pid).total("alloc_objects") >= 20


CAPABILITIES = [
    "bpf",
    "perfmon",
    "sys_admin",
    "sys_ptrace",
    "syslog",
    "dac_read_search",
    "ipc_lock",
    "checkpoint_restore",
]


@pytest.mark.parametrize(
    ("dropped", "advice"),
    [
        (CAPABILITIES[:2], ""),
        (CAPABILITIES[3:], "CAP_SYSLOG"),
        (["sys_admin"], "CAP_SYS_ADMIN"),
        (["sys_admin", "bpf"], "CAP_BPF"),
        (["sys_admin", "perfmon"], "CAP_PERFMON"),
    ],
    ids=lambda value: "+".join(value) if isinstance(value, list) else "",
)
def test_with_capabilities_dropped_the_rest_works_and_the_message_names_them(quartet, dropped, advice):
    prefix = ["setpriv", "--bounding-set", ",".join(f"-{name}" for name in dropped)]
    recorder = quartet.start_recorder(
        "-d", "0.7", command=["timeout", "1", workload("node_load"), "busy", 50], prefix=prefix
    )
    recorder.process.wait()
    assert advice in recorder.process.stderr
    assert recorder.batches.samples("cpu").under("main", "serve")
    assert recorder.batches.samples("offcpu").under("serve")
