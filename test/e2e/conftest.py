import os
import shutil

import pytest

pytest.register_assert_rewrite("support")

from support.browser import Browser  # noqa: E402
from support.isolation import Cgroup, PidNamespace  # noqa: E402
from support.node import Node  # noqa: E402
from support.ordinary_user import ordinary_quartet  # noqa: E402
from support.paths import Unavailable  # noqa: E402
from support.processes import Processes  # noqa: E402
from support.quartet import Quartet  # noqa: E402
from support.server import Server  # noqa: E402

MAX_STOLEN_SHARE = 0.01


def require_root():
    if os.geteuid() != 0:
        pytest.skip("needs root")


def pytest_runtest_setup(item):
    if item.get_closest_marker("root"):
        require_root()
    for marker in item.iter_markers("tools"):
        for command in marker.args:
            if not shutil.which(command):
                pytest.skip(f"needs {command}")


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport(item, call):
    report = (yield).get_result()
    if call.excinfo and call.excinfo.errisinstance(Unavailable):
        report.outcome = "skipped"
        report.longrepr = (str(item.path), item.location[1] + 1, f"Skipped: {call.excinfo.value}")


def pytest_terminal_summary(terminalreporter):
    reports = terminalreporter.getreports("passed") + terminalreporter.getreports("failed")
    lines = [value for report in reports for name, value in report.user_properties if name == "measured"]
    if lines:
        terminalreporter.section("measured")
        for line in lines:
            terminalreporter.line(line)


@pytest.fixture
def processes(tmp_path):
    with Processes(tmp_path) as started:
        yield started


@pytest.fixture
def quartet(processes):
    return Quartet(processes)


@pytest.fixture(scope="module")
def shared_quartet(tmp_path_factory):
    """For a recording that several tests of one file read."""
    with Processes(tmp_path_factory.mktemp("shared")) as started:
        yield Quartet(started)


@pytest.fixture
def user():
    """A `quartet` without privileges."""
    with ordinary_quartet() as quartet:
        yield quartet


@pytest.fixture
def server():
    with Server() as running:
        yield running


@pytest.fixture
def pid_namespace(processes):
    require_root()
    return PidNamespace(processes)


@pytest.fixture
def make_cgroup():
    """make_cgroup() or make_cgroup("cpu") gives a new cgroup, which is removed after the test."""
    require_root()
    made = []

    def make(controller=None):
        made.append(Cgroup.create(controller))
        return made[-1]

    yield make
    for cgroup in made:
        cgroup.remove()


@pytest.fixture(scope="module")
def shared_browser(tmp_path_factory):
    with Processes(tmp_path_factory.mktemp("browser")) as processes, Browser(processes) as browser:
        yield browser


@pytest.fixture
def node(quartet, pid_namespace, make_cgroup):
    return Node(quartet, pid_namespace, make_cgroup())


@pytest.fixture
def assert_share(note):
    """Asserts that some samples make up at least a fraction of a whole, and notes the share."""

    def check(what, part, whole, sample_type, at_least):
        __tracebackhide__ = True
        assert whole.total(sample_type) > 0, f"{what}: there are no samples"
        share = part.total(sample_type) / whole.total(sample_type)
        text = f"{what}: {share:.2%} of {whole.total(sample_type):,} (at least {at_least:.1%})"
        note(text)
        assert share >= at_least, f"{text}; the others are:\n{whole.without(part).describe(sample_type)}"

    return check


@pytest.fixture
def note(request):
    """Adds a line to the "measured" section at the end of the run."""
    return lambda text: request.node.user_properties.append(("measured", f"{request.node.name}: {text}"))


@pytest.fixture
def assert_close(note):
    """Asserts that a profile's figure is within a fraction of the truth, and notes the error.

    While a hypervisor has taken the CPU away, a thread's own clock stands still but the thread is still on the CPU and
    may be sampled there. `stolen` is that time, as the workload measured it; it excuses at most MAX_STOLEN_SHARE.
    """

    def check(what, measured, truth, tolerance, details="", stolen=0):
        __tracebackhide__ = True
        assert truth > 0, f"{what}: the workload measured nothing"
        error = measured / truth - 1
        text = f"{what}: {error:+.2%} ({measured:,.0f} against {truth:,.0f}; limit {tolerance:.0%})"
        if stolen > truth / 1000:
            text += f", with {stolen / truth:.2%} stolen by the hypervisor"
        note(text)
        assert -tolerance <= error <= tolerance + min(stolen / truth, MAX_STOLEN_SHARE), f"{text}\n{details}"

    return check
