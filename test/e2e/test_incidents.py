"""Services that nobody prepared, each with one fault and without it. scripts/test-incidents runs all of them."""

import os
from fnmatch import fnmatchcase

import pytest

from harness import Scene, all_incidents, findings_of
from support.batches import load_batches

QUICK = ["flask_slow_backend", "c_deadlock"]


@pytest.mark.root
@pytest.mark.parametrize("faulty", [True, False], ids=["faulty", "healthy"])
@pytest.mark.parametrize("name", all_incidents() if os.environ.get("ALL_INCIDENTS") else QUICK)
def test_the_first_finding_names_the_fault(name, faulty, make_cgroup, processes, note):
    case = all_incidents()[name]
    findings, summary = findings_of(case, Scene(processes, make_cgroup("cpu"), faulty))
    note(", ".join(f"{finding['kind']} in {finding['function']}" for finding in findings) or "no finding")
    if faulty:
        assert findings, summary
        assert findings[0]["kind"] == case.kind, summary
        assert fnmatchcase(findings[0]["function"], case.function), summary
        assert findings[0]["function"][:40] in summary.splitlines()[0]
    else:
        assert {finding["kind"] for finding in findings} <= {"cpu"}, summary
        # The threads that serve also take turns at the selector.
        selecting = load_batches(processes.folder / "batches").samples("offcpu").labelled(wait="poll")
        selecting = selecting.under("org.eclipse.jetty.io.ManagedSelector.select")
        assert len(selecting.labelled(idle="true")) == len(selecting)
    assert len(summary.splitlines()) <= 40, summary
    assert max(map(len, summary.splitlines())) <= 100, summary
