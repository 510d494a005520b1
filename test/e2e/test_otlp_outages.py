"""OTLP uploads beside a receiver that is down, hangs or fails, and through kills."""

import itertools
import random
import signal
import threading
import time

import pytest

from support.batches import load_batches
from support.listening import Listening
from support.made_batches import write_batch
from support.otlp import received_totals, stored_totals
from support.otlp_receivers import RECEIVERS, UNAVAILABLE, Answer, make_receiver
from support.processes import wait_until
from support.stepped_agent import Agent, spool_20_windows_through_kills

with_stand_ins = pytest.mark.parametrize("receiver", RECEIVERS[:2], indirect=True)


@pytest.fixture(params=RECEIVERS)
def receiver(request, processes):
    with make_receiver(request.param, processes) as made:
        yield made


@pytest.fixture
def idle(processes):
    return processes.start("sleep", "600")


@pytest.mark.root
def test_every_batch_arrives_once_after_20_windows_of_outage_and_a_kill(quartet, receiver, idle):
    options = [*receiver.upload, "--spool", "spool"]
    finished = spool_20_windows_through_kills(quartet, idle, *options)
    receiver.start()
    agent = Agent(quartet, idle, *options)
    agent.wait_for_metric(20, "quartet_sink_batches_total", receiver.url, "delivered")
    finished += agent.recorder.stop()
    profiles = receiver.received()
    assert received_totals(profiles) == stored_totals(finished)
    assert [end_ns for end_ns, _ in itertools.groupby(each.end_ns for each in profiles)] == [b.end_ns for b in finished]


def test_kills_while_sending_lose_nothing_and_repeat_only_under_the_same_id(quartet, receiver, tmp_path, note):
    folders = [write_batch(tmp_path / "in", seq).folder for seq in range(40)]
    command = ["upload", *receiver.upload, "--spool", "spool"]
    assert quartet.run(*command, *folders).returncode == 1
    receiver.start()
    chance = random.Random(4)
    for _ in range(8):
        waiting = len(list(tmp_path.glob("spool/*/*.batch")))
        process = quartet.start(*command)
        wait_until(lambda left=waiting: not left or len(list(tmp_path.glob("spool/*/*.batch"))) < left, "a delivery")
        time.sleep(chance.random() * 0.002)
        process.signal(signal.SIGKILL)
        process.wait()
    quartet.run(*command).finish()
    profiles = receiver.received()
    distinct = {profile.id: profile for profile in profiles}
    note(f"{len(profiles) - len(distinct)} of {len(distinct)} profiles came twice")
    assert received_totals(distinct.values()) == stored_totals(load_batches(tmp_path / "in"))
    assert len(profiles) - len(distinct) <= 8 * len(distinct) / len(folders)
    assert not list(tmp_path.glob("spool/*/*"))


@pytest.mark.root
@with_stand_ins
def test_a_hanging_receiver_holds_up_neither_windows_nor_the_exit(quartet, receiver, idle):
    over = threading.Event()
    receiver.answer = lambda call: over.wait(60) and UNAVAILABLE
    receiver.start()
    agent = Agent(quartet, idle, *receiver.upload, "--upload-timeout", "1000s", "--flush-timeout", "500ms")
    agent.end_windows(3)
    agent.recorder.wait_for_batches(3)
    agent.recorder.process.signal(signal.SIGTERM)
    assert agent.recorder.process.wait() == 1
    over.set()
    assert len(receiver.calls) == 1
    assert f"4 batches did not reach {receiver.kind}={receiver.url}" in agent.recorder.process.stderr


@pytest.mark.root
@with_stand_ins
def test_a_running_profiler_recovers_by_itself_and_counts_a_partial_success(quartet, receiver, idle):
    answers = iter([UNAVAILABLE, Answer(words="too old", rejected=1)])
    receiver.answer = lambda call: next(answers, Answer())
    recorder = quartet.attach(idle, *receiver.upload, "--listen", "0")
    recorder.process.wait_for_output("will try again")
    receiver.start()
    listening = Listening(recorder.process)
    wait_until(lambda: listening.metric("quartet_sink_batches_total", receiver.url, "delivered"), "a delivery")
    assert listening.metric("quartet_sink_batches_total", receiver.url, "refused") == 1
    recorder.process.signal(signal.SIGTERM)
    assert recorder.process.wait() == 1
    assert received_totals(receiver.received()) == stored_totals(recorder.batches)
