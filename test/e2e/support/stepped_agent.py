"""An agent whose windows end when the test says so."""

import itertools
import signal

from support.batches import Batch
from support.listening import Listening
from support.processes import Process
from support.quartet import Quartet


class Agent:
    def __init__(self, quartet, target, *arguments):
        self.quartet = quartet
        options = ["-p", target.pid, "--control", "unix:control", "--listen", "0", *arguments]
        self.recorder = quartet.start_recorder(*options, subcommand="agent", period="1000s")
        self.listening = Listening(self.recorder.process)
        self.recorder.process.wait_for_output("ready")
        self._rates = itertools.cycle([20, 21])

    def control(self, *command):
        process = self.quartet.run("ctl", "--control", "unix:control", *command)
        process.finish()
        return process.stdout

    def end_windows(self, count):
        for _ in range(count):
            self.control("set_rate", next(self._rates))

    def wait_for_metric(self, value, *words):
        self.recorder.process.wait_until(lambda: self.listening.metric(*words) >= value, f"{words} to reach {value}")


def spool_20_windows_through_kills(quartet: Quartet, target: Process, *options: object) -> list[Batch]:
    """Two agents, whose backend is down, each spool ten and are killed."""
    finished = []
    for run in 1, 2:
        agent = Agent(quartet, target, *options)
        agent.end_windows(10)
        agent.wait_for_metric(10 * run, "quartet_sink_spooled_batches")
        finished += agent.recorder.wait_for_batches(10)
        agent.recorder.process.signal(signal.SIGKILL)
        agent.recorder.process.wait()
    return finished
