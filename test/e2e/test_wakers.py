"""Which thread ended a wait, what it did meanwhile, and who held a lock that records no owner."""

import json
import re

import pytest

from support.listening import Listening
from support.paths import workload
from support.postgres import running_postgres
from support.summary import section

pytestmark = pytest.mark.root

HOLD_ROW = """
begin;
update prices set amount = amount + 1;
select pg_sleep(0.2);
commit;
\\sleep 20 ms
"""
PASS_ROW = """
update prices set amount = amount + 1;
\\sleep 10 ms
"""


def functions_of(step):
    return [step["function"], *step["callers"]]


@pytest.mark.parametrize(("channel", "wait"), [("pipe", "other"), ("unix", "network"), ("tcp", "network")])
def test_a_chain_through_a_worker_and_a_process_ends_at_the_function_that_computes(
    quartet, assert_share, note, channel, wait
):
    recorder = quartet.start_recorder(command=[workload("relay"), channel, 25], period="1m")
    waits, figures = recorder.finish().samples("offcpu"), recorder.process.figures

    requests = waits.under("handle_request").labelled(wait="condition")
    woken = requests.labelled(waker="announce_stored", waker_thread="writer", waker_pid=figures["service"])
    assert_share("requests that the writer woke", woken, requests, "off_cpu", 0.9)
    assert all("write_journal;announce_stored;" in sample.labels["waker_stack"] for sample in woken)
    calls = waits.under("call_compressor").labelled(wait=wait)
    answered = calls.labelled(waker="send_result", waker_pid=figures["compressor"])
    assert_share("calls that the compressor answered", answered, calls, "off_cpu", 0.9)

    report = json.loads(quartet.run("report", "--idle", "--format", "json", recorder.output).stdout)
    chains = [chain for end in report["bottlenecks"] for chain in end["chains"] if chain["waiter"] == "handle_request"]
    ends = [chain for chain in chains if "compress_journal" in functions_of(chain["steps"][-1])]
    assert {chain["steps"][0]["function"] for chain in ends} == {"call_compressor"}
    # The work may begin while the request or the writer is preempted, and so before they wait for it.
    preempted = waits.labelled(wait="cpu").where(lambda s: s.has("handle_request") or s.has("call_compressor"))
    led_ns, truth_ns = sum(chain["wait_ns"] for chain in ends), figures["compressing"]
    note(f"{led_ns / truth_ns:.1%} of the time in compress_journal is in the requests' chains")
    assert 0.9 * truth_ns - preempted.total("off_cpu") <= led_ns <= 1.1 * truth_ns
    assert not [chain for chain in chains if "tidy_cache" in functions_of(chain["steps"][-1])]

    sentence = (
        rf"handle_request waits [\d.]+% for writer \(pid {figures['service']}\), which waited in call_compressor "
        rf"for compressor \(pid {figures['compressor']}\), "
        "which spent that time in spin < compress_journal < serve_compression"
    )
    summary = quartet.run("report", "--long", "--type", "offcpu", recorder.output).stdout
    assert any(re.fullmatch(sentence, line) for line in section(summary, "Waits for other threads")), summary


def test_neither_an_interrupted_thread_nor_an_unprofiled_process_is_a_waker(quartet, processes):
    target = processes.start_ready(workload("bystanders"))
    recorder = quartet.attach(target, "-F", 499)
    recorder.process.wait_until(lambda: target.send() or len(recorder.batches) >= 3, "three batches")
    waits = recorder.stop().samples("offcpu").where(lambda sample: sample.labels["wait"] != "cpu")
    target.send("q")
    assert waits.under("time_out").total("switches") > 200
    assert waits.under("read_commands").total("switches") > 0
    assert not [sample.labels for sample in waits if "waker" in sample.labels or "wait_chain" in sample.labels]


def test_all_the_waits_that_one_broadcast_ends_have_its_stack(quartet, processes, assert_share):
    target = processes.start_ready(workload("broadcast"), 300)
    recorder = quartet.attach(target, "--listen", "0")
    recorder.process.wait_until(lambda: target.send("b") or len(recorder.batches) >= 3, "three batches")
    pulled = Listening(recorder.process).profile("block").samples.under("await_start")
    waits = recorder.stop()[2].samples("offcpu").under("await_start").where(lambda s: s.labels["wait"] != "cpu")
    assert_share("woken by start_all", waits.labelled(waker="start_all"), waits, "off_cpu", 0.9)
    assert pulled
    assert not [name for sample in pulled for name in sample.labels if name.startswith(("waker", "wait_chain"))]


@pytest.mark.parametrize(
    ("command", "prefix"),
    [(["rust_convoy"], "rust_convoy::"), (["ownerless_convoy", "mutex"], ""), (["ownerless_convoy", "flock"], "")],
    ids=["rust", "musl", "flock"],
)
def test_the_releaser_is_the_holder_and_a_fellow_waiter_is_not(quartet, assert_share, command, prefix):
    batches, _ = quartet.record([workload(command[0]), *command[1:], 25])
    waits = batches.samples("lock").under(f"{prefix}read_price")
    assert_share("held by reload_prices", waits.labelled(holder=f"{prefix}reload_prices"), waits, "delay", 0.9)
    passed_on = waits.where(lambda sample: f"{prefix}read_price" in sample.labels.get("waker_stack", "").split(";"))
    assert_share("woken by a fellow", passed_on, waits, "delay", 0.3)


def test_a_row_is_held_by_the_backend_with_the_long_transaction(quartet, processes, assert_share):
    (processes.folder / "hold.sql").write_text(HOLD_ROW)
    (processes.folder / "pass.sql").write_text(PASS_ROW)
    with running_postgres(processes) as server:
        psql = server.client_command("psql", "--quiet", "--no-psqlrc", "--tuples-only", "--no-align", "-c")
        processes.output(*psql, "create table prices as select 0 as amount")
        pgbench = server.client_command("pgbench", "--no-vacuum", "--time=600")
        processes.start(*pgbench, "--file=hold.sql", env={"PGAPPNAME": "holder"})
        processes.start(*pgbench, "--file=pass.sql", "--client=6")
        query = "select pid from pg_stat_activity where application_name = 'holder' and wait_event = 'PgSleep'"
        holder = int(server.process.wait_until(lambda: processes.output(*psql, query).strip(), "the holder"))
        recorder = quartet.attach(server.process, period="3s")
        waits = recorder.batches.samples("lock")
        recorder.stop()
    assert_share("held by that backend", waits.labelled(holder_pid=holder), waits, "delay", 0.9)
    summary = quartet.run("report", "--long", "--type", "lock", recorder.output).stdout
    assert f"in process {holder}, while itself waiting" in summary
