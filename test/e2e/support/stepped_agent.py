"""An agent whose windows end when the test says so."""

import itertools

from support.listening import Listening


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
