"""What whole nodes and containers bring."""

import os
import shutil
import signal
import sys
from pathlib import Path

import pytest

from support.file_use import read_bytes
from support.isolation import inner_pid, only_child
from support.node import labels_of, memory_bytes
from support.paths import SHIM, workload
from support.resources import open_files

pytestmark = pytest.mark.root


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


def test_deleted_programs_do_not_stay_open_and_memory_plateaus(node, note):
    node.start_agent("--all", "--profiles", "cpu,offcpu")
    agent = only_child(node.agent.process.pid)
    # Each copy has an end of its own, so that none passes for another.
    churn = (
        "import os, pathlib, sys\n"
        "paths = [pathlib.Path(f'{sys.argv[1]}{i}') for i in range(1000)]\n"
        "for path in paths:\n"
        "    path.write_bytes(pathlib.Path('/bin/true').read_bytes() + bytes(path))\n"
        "    path.chmod(0o755); os.waitpid(os.posix_spawn(path, [path], {}), 0)"
    )

    def holds_deleted_files():
        return any(path.endswith("(deleted)") for path in open_files(agent).values())

    def memory_after_round(name):
        node.processes.output(*node.namespace.prefix, sys.executable, "-c", churn, name)
        node.agent.process.wait_until(
            lambda: any(f"/{name}" in path for path in open_files(agent).values()), "its files"
        )
        for number in range(1000):
            (node.processes.folder / f"{name}{number}").unlink()
        node.agent.process.wait_until(lambda: not holds_deleted_files(), "the files to close", 20)
        node.fresh_batch()
        return memory_bytes(agent, "RssAnon")

    first_bytes, _, third_bytes = map(memory_after_round, ["first", "second", "third"])
    note(f"memory after one round and after three: {first_bytes >> 10} and {third_bytes >> 10} KiB")
    # The headers of a round's files alone take more than 3 MiB.
    assert (third_bytes - first_bytes) / 2 < 2 << 20
    assert memory_bytes(agent) < 96 << 20


# A collector that waits for a CPU loses the copies of such deep stacks.
@pytest.mark.alone
@pytest.mark.tools("clang")
def test_a_very_large_program_stays_within_the_budget(quartet, processes, assert_share):
    source = Path(__file__).parents[2] / "src" / "unwind" / "cfi.c"
    compile_ = f"for i in 1 2 3 4; do clang -O3 -I{source.parents[1]} -c {source} -o out.o; done; echo done; read _"
    recorder = quartet.start_recorder("-F", 499, "--max-memory", "128MiB", command=["sh", "-c", compile_])
    recorder.process.wait_for_output("done")
    recorder.wait_for_batches(len(recorder.batches) + 2)
    assert memory_bytes(recorder.process.pid) < 128 << 20
    recorder.process.send()
    samples = recorder.finish().samples("cpu")
    whole = samples.where(lambda sample: not sample.names[-1].startswith("[unwind"))
    assert_share("whole stacks", whole, samples, "samples", 0.97)


def test_sixty_thousand_mappings_cost_no_rescans_and_keep_their_callers(quartet, processes, assert_share):
    recorder = quartet.attach(processes.start_ready(workload("node_load"), "mappings", 60_000), "-F", 499)
    before_bytes = read_bytes(recorder.process.pid)
    recorder.wait_for_batches(2)
    assert memory_bytes(recorder.process.pid) < 128 << 20
    # A list of the mappings has 3 MB, and hundreds of them change in this time.
    assert read_bytes(recorder.process.pid) - before_bytes < 40 << 20
    # A collector that is late has not loaded the rules by the second window.
    settled = recorder.fresh_batch()
    samples = recorder.stop().samples("cpu")
    assert_share("with callers", samples.under("main", "run_generated_code"), samples, "samples", 0.95)
    assert settled.counter("cpu", "unwound_on_host") < settled.counter("cpu", "samples") / 10


def test_a_flood_of_allocations_does_not_crowd_out_a_quiet_process(quartet, processes):
    environment = {"LD_PRELOAD": SHIM, "QUARTET_ALLOC_INTERVAL": 1}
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


def test_a_program_has_the_labels_of_the_cgroup_that_its_launcher_moved_it_to(node):
    node.name_container("shop-0")
    node.start_agent("--all")
    launcher = node.cgroup.child("system.slice/launcher.service")
    script = '(echo ready; read _; echo 0 >"$0/cgroup.procs"; exec "$1" busy 2); :'
    command = ["sh", "-c", script, node.container("shop-0").path, node.program("app")]
    process = node.processes.start_ready(*node.namespace.prefix, *launcher.prefix, *command)
    assert labels_of(node.fresh_batch(), "sh")
    process.send()
    node.wait_for_batch(lambda batch: labels_of(batch, "app"), "the program")
    samples = node.agent.batches.samples("offcpu").labelled(comm="app").under("serve")
    assert {(sample.labels.get("pod"), sample.labels.get("systemd_unit")) for sample in samples} == {("shop-0", None)}


def test_an_ended_programs_mount_is_let_go(node, tmp_path):
    (tmp_path / "private").mkdir()
    inside = node.namespace.prefix
    node.processes.output(*inside, "mount", "-t", "tmpfs", "none", tmp_path / "private")
    node.processes.output(*inside, "cp", workload("node_load"), SHIM, tmp_path / "private")
    node.start_agent("--all")
    preload = f"LD_PRELOAD={tmp_path}/private/{SHIM.name}"
    process = node.processes.start_ready(*inside, "env", preload, tmp_path / "private/node_load", "trickle")
    agent = only_child(node.agent.process.pid)
    node.agent.process.wait_until(
        lambda: any("private/" in path for path in open_files(agent).values()), "the files to open"
    )
    node.processes.output(*inside, "rm", tmp_path / "private/node_load", tmp_path / "private" / SHIM.name)
    process.send()
    process.finish()
    node.agent.process.wait_until(
        lambda: not any("private/" in path for path in open_files(agent).values()), "their release"
    )
    node.processes.output(*inside, "umount", tmp_path / "private")


@pytest.mark.tools("objcopy")
def test_an_ended_programs_mount_is_let_go_while_its_twin_runs_on(node, tmp_path):
    inside = node.namespace.prefix
    node.processes.output("objcopy", "--only-keep-debug", workload("node_load"), "app.debug")
    node.processes.output("objcopy", "--strip-all", "--add-gnu-debuglink=app.debug", workload("node_load"), "app")
    node.start_agent("--all")
    agent = only_child(node.agent.process.pid)

    def held_in(mount):
        return {Path(path).name for path in open_files(agent).values() if Path(path).parent == mount}

    def run_from(mount, *arguments):
        mount.mkdir()
        node.processes.output(*inside, "mount", "-t", "tmpfs", "none", mount)
        node.processes.output(*inside, "cp", tmp_path / "app", tmp_path / "app.debug", SHIM, mount)
        process = node.processes.start_ready(
            *inside, "env", f"LD_PRELOAD={mount / SHIM.name}", mount / "app", *arguments
        )
        node.agent.process.wait_until(lambda: SHIM.name in held_in(mount), "the files to open")
        return process

    ending = run_from(tmp_path / "ending", "trickle")
    run_from(tmp_path / "staying", "busy", 2)
    files = {"app", "app.debug", SHIM.name}
    node.agent.process.wait_until(lambda: held_in(tmp_path / "ending") == files, "the debug file to open")
    ending.send()
    ending.finish()
    node.agent.process.wait_until(lambda: not held_in(tmp_path / "ending"), "their release")
    node.processes.output(*inside, "umount", tmp_path / "ending")
    assert node.fresh_batch().samples("offcpu").labelled(comm="app").rooted_at("_start").under("main", "serve")


def test_all_four_profiles_need_no_tracefs(quartet):
    hide = 'for folder in tracing debug; do mount -t tmpfs -o ro none /sys/kernel/$folder; done; exec "$@"'
    command = ["sh", "-c", 'ls -A /sys/kernel/tracing /sys/kernel/debug | grep -c "^[a-z]"; exec "$0" 2']
    recorder = quartet.start_recorder(
        "-F", 499, command=[*command, workload("four_ways")], prefix=["unshare", "--mount", "sh", "-c", hide, "sh"]
    )
    recorder.process.wait_for_output("ready")
    recorder.process.send()
    batches = recorder.finish()
    assert recorder.process.stdout.startswith("0\n")
    assert batches[0].manifest["engine"] == "bpf"
    assert batches.samples("alloc").under("malloc")
    for kind in ("cpu", "lock", "offcpu"):
        assert batches.samples(kind).where(lambda sample: len(sample.user_names) > 2)


# CAP_SYS_ADMIN stands in for three others, and each of the two for files for the other.
@pytest.mark.parametrize(
    ("dropped", "advice", "has_names"),
    [
        ("bpf perfmon checkpoint_restore dac_override ipc_lock", "", True),
        ("dac_read_search", "", True),
        ("syslog", "CAP_SYSLOG", True),
        ("sys_ptrace", "CAP_SYS_PTRACE", False),
        ("dac_read_search dac_override", "CAP_DAC_READ_SEARCH", False),
        ("sys_admin", "CAP_SYS_ADMIN", True),
        ("sys_admin bpf", "CAP_BPF", True),
        ("sys_admin perfmon", "CAP_PERFMON", True),
        ("sys_admin checkpoint_restore", "CAP_CHECKPOINT_RESTORE", False),
    ],
)
def test_with_capabilities_dropped_the_rest_works_and_the_message_names_them(
    quartet, processes, tmp_path, dropped, advice, has_names
):
    """The target asks the most: it belongs to another user, has the allocation sampler, and its program is deleted."""
    program = shutil.copy(workload("node_load"), tmp_path)
    nobody = ["setpriv", "--reuid=65534", "--inh-caps=+dac_read_search", "--ambient-caps=+dac_read_search"]
    target = processes.start_ready(*nobody, program, "busy", 30, env={"LD_PRELOAD": SHIM})
    os.unlink(program)
    prefix = ["setpriv", "--bounding-set", ",".join(f"-{name}" for name in dropped.split())]
    recorder = quartet.start_recorder("-p", target.pid, "-d", "0.5", "-F", 499, prefix=prefix)
    batches = recorder.finish()
    assert advice in recorder.process.stderr if advice else "CAP_" not in recorder.process.stderr
    for kind in ("cpu", "offcpu"):
        assert batches.samples(kind).labelled(pid=target.pid)
        assert bool(batches.samples(kind).under("serve")) == has_names
