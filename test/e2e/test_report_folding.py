"""A report folds what is small once there is very much of it, and keeps every total."""

import json
from collections import Counter

import pytest

from support.made_up import MILLISECOND, SECOND, thread, write_batch
from support.paths import QUARTET
from support.pprof import read_profile
from support.summary import ranked, section

WINDOWS = 6
EACH = 2000


@pytest.fixture(scope="module")
def churn(tmp_path_factory):
    """Short compilers, a server with a thread for each request, and in the last window one busy newcomer."""
    folder = tmp_path_factory.mktemp("churn")
    for seq in range(WINDOWS):
        ids = range(10_000 + seq * EACH, 10_000 + (seq + 1) * EACH)
        rows = [(["main", "compile"], [1, MILLISECOND], thread(pid, "cc1", pid, "cc1")) for pid in ids]
        rows += [(["serve"], [1, MILLISECOND // 2], thread(tid + 50_000, f"request-{tid}")) for tid in ids]
        rows += [(["link"], [99, 4 * SECOND], thread(7, "ld", 7, "ld"))] * (seq == WINDOWS - 1)
        write_batch(folder, seq, {"cpu": rows})
    return folder


def test_small_processes_and_threads_are_folded_with_their_totals(processes, churn):
    report = json.loads(processes.output(QUARTET, "report", "--format=json", churn))
    assert report["folded"]
    assert len(report["threads"]) < WINDOWS * EACH / 2
    for comm, total in ("cc1", 12 * SECOND), ("shop", 6 * SECOND), ("ld", 4 * SECOND):
        assert sum(thread["cpu_ns"] for thread in report["threads"] if thread["comm"] == comm) == total
    folded = {(thread["pid"], thread["thread_name"]) for thread in report["threads"] if thread["tid"] == -2}
    assert folded >= {(-2, "cc1")}
    assert {name for _, name in folded} == {"cc1", "request-*"}
    assert [thread["pid"] for thread in report["threads"] if thread["comm"] == "ld"] == [7]
    assert "folded into their program or pool" in processes.output(QUARTET, "report", churn)


def test_a_pprof_export_folds_them_too_and_says_so(processes, churn, tmp_path):
    with (tmp_path / "all.pb.gz").open("wb") as merged:
        assert "folded" in processes.run(QUARTET, "report", "--format=pprof", churn, stdout=merged).stderr
    profile = read_profile(tmp_path / "all.pb.gz").samples
    assert len(profile) < WINDOWS * EACH / 2
    for comm, total in ("cc1", 12 * SECOND), ("shop", 6 * SECOND), ("ld", 4 * SECOND):
        assert profile.labelled(comm=comm).total("cpu") == total
    assert profile.labelled(thread_name="request-*").total("cpu") == 6 * SECOND
    assert profile.labelled(pid=7, tid=7).total("cpu") == 4 * SECOND


@pytest.mark.parametrize(
    ("option", "total"),
    [
        ("--pid=21999", "1.00 ms"),
        ("--thread=71999", "500 us"),
        ("--thread=request-2199?", "5.00 ms"),
        ("--process=cc1", "12.0 s"),
    ],
)
def test_a_filter_finds_what_would_be_folded(processes, churn, option, total):
    assert section(processes.output(QUARTET, "report", "--long", option, churn), "CPU")[0] == f"CPU: {total}"


def test_rare_stacks_are_folded_into_their_function_but_not_in_an_export(processes, tmp_path):
    count = 220_000
    rows = [
        ([f"a{n // 500}", f"b{n % 500}", f"leaf{n % 2}"], [1, 10_000 + n % 2], thread(1, "a")) for n in range(count)
    ]
    folder = write_batch(tmp_path / "stacks", 0, {"cpu": rows})
    summary = processes.output(QUARTET, "report", folder)
    assert "Rare stacks are folded" in summary
    assert ranked(summary, "CPU") == ["leaf1", "leaf0"]
    assert section(summary, "CPU")[0] == "CPU: 2.20 s"
    assert len(processes.output(QUARTET, "report", "--format=folded", folder).splitlines()) == count
    flat, cumulative = Counter(), Counter()
    for stack, (_, ns), _ in rows:
        flat[stack[-1]] += ns
        cumulative.update(dict.fromkeys(stack, ns))
    types = json.loads(processes.output(QUARTET, "report", "--format=json", folder))["types"]
    (functions,) = (entry["functions"] for entry in types if entry["type"] == "cpu")
    assert {function["name"]: function["cum"] for function in functions} == cumulative
    assert {function["name"]: function["flat"] for function in functions if function["flat"]} == flat
