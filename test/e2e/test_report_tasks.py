"""Suspended tasks in the summary, the JSON and the page, on batches whose every value is known."""

import gzip
import json

import pytest

from support.batches import SAMPLE_TYPES
from support.browser import Browser
from support.made_up import SECOND, START_NS, encode_profile, shop_window, thread, write_batch
from support.paths import QUARTET
from support.pprof import read_profile

PERIOD_NS = 10 * SECOND
GOROUTINES = {"pid": 100, "comm": "shop", "thread_name": "goroutines"}


def tasks(function, count, wait="condition", period_ns=PERIOD_NS, **labels):
    stack = ["runtime.goexit", "main.serve", function, "runtime.gopark"]
    return stack, [0, 0, round(count * period_ns)], GOROUTINES | {"wait": wait, **labels}


@pytest.fixture
def report(processes):
    return lambda *arguments: processes.output(QUARTET, "report", "--long", *arguments)


@pytest.fixture
def service(tmp_path):
    for seq in range(5):
        rows = [
            tasks("main.readConfig", 30, "lock", wait_reason="sync.Mutex.Lock"),
            tasks("main.callBackend", 2.5, "network", wait_reason="IO wait", peer="10.0.0.7:5432"),
            tasks("main.worker", 100_000, idle="true"),
            tasks("main.subscribe", 100 + 50 * seq, idle="true"),
            (["main.main", "libc`nanosleep"], [10, PERIOD_NS, 0], thread(101, "shop") | {"wait": "timer"}),
        ]
        write_batch(tmp_path / "service", seq, {"offcpu": rows})
    return tmp_path / "service"


def section(text, title):
    return [" ".join(line.split()) for line in text[text.index(title) :].partition("\n\n")[0].splitlines()]


def test_the_summary_ranks_tasks_apart_from_threads_and_leaves_out_the_idle(report, service):
    text = report(service)
    assert section(text, "Task waits")[1:] == [
        "92.3% 1500 s main.readConfig 30 tasks: lock (sync.Mutex.Lock); from main.serve",
        "7.7% 125 s main.callBackend 2.5 tasks: network (10.0.0.7:5432); from main.serve",
        "Idle: 100200 tasks, the most in main.worker; --idle ranks them with the rest",
    ]
    assert section(text, "Off-CPU")[0] == "Off-CPU: 50.0 s"
    assert "goroutines" not in "".join(section(text, "Time budget"))
    assert section(text, "Tasks that pile up")[1:] == [
        "+200 main.subscribe < main.serve",
        "from 100 to 300 in shop (100); rose in 4 of 4 windows",
    ]
    assert "main.worker" in section(report("--idle", service), "Task waits")[1]


def test_a_goroutines_wait_in_a_client_is_its_callers(report, tmp_path):
    stack = ["runtime.goexit", "main.loadCart", "github.com/jackc/pgx/v5.(*Conn).Query", "runtime.gopark"]
    write_batch(tmp_path / "in", 0, {"offcpu": [(stack, [0, 0, PERIOD_NS], GOROUTINES | {"wait": "network"})]})
    assert section(report(tmp_path / "in"), "Task waits")[1] == "100% 10.0 s main.loadCart 1 task: network"


@pytest.mark.parametrize(
    ("counts", "growth"),
    [
        ([0, 0, 40, 80, 120], (40, 120)),
        ([10_000, 10_500, 11_000], (10_000, 11_000)),
        ([3, 1, 50, 100, 150, 200], (3, 200)),
        ([100, 200], None),
        ([50, 100, 100, 100, 100], None),
        ([50, 100, 100.6], None),
        ([20, 25, 31], None),
        ([100, 200, 300, 400, 500, 150], None),
        ([100, 200, 300, 400, 0], None),
        ([100, 200, 0, 400, 500, 600, 700], None),
    ],
)
def test_only_a_count_that_keeps_rising_piles_up(report, tmp_path, counts, growth):
    for seq, count in enumerate(counts):
        write_batch(tmp_path / "in", seq, {"offcpu": [tasks("main.leak", count), tasks("main.worker", 8)]})
    found = json.loads(report("--format", "json", tmp_path / "in"))["task_growth"]
    assert [(entry["name"], entry["pid"], entry["first"], entry["last"]) for entry in found] == (
        [("main.leak", 100, *growth)] if growth else []
    )


@pytest.mark.parametrize(
    ("others", "is_found"), [([50_000, 49_500, 49_000], False), ([50_000, 50_000, 50_000], True)], ids=["error", "leak"]
)
def test_a_sampled_count_piles_up_only_with_the_total(report, tmp_path, others, is_found):
    for seq, count in enumerate(others):
        write_batch(tmp_path / "in", seq, {"offcpu": [tasks("main.a", 50_000 + 500 * seq), tasks("main.b", count)]})
    found = json.loads(report("--format", "json", tmp_path / "in"))["task_growth"]
    assert [entry["name"] for entry in found] == ["main.a"] * is_found


def test_tasks_that_go_to_swap_do_not_pile_up(report, tmp_path):
    for seq in range(4):
        swapped = ["[swapped out]"], *tasks("", 10_000 * seq, "other", idle="true")[1:]
        write_batch(tmp_path / "in", seq, {"offcpu": [tasks("main.worker", 100_000 - 10_000 * seq), swapped]})
    assert not json.loads(report("--format", "json", tmp_path / "in"))["task_growth"]


def test_a_pile_is_shown_after_its_process_has_died_in_the_middle_of_a_window(report, tmp_path):
    for seq, count in enumerate([100, 200, 300, 400 / 3, 0]):
        write_batch(tmp_path / "in", seq, {"offcpu": [tasks("main.leak", count)]})
    (growth,) = json.loads(report("--format", "json", tmp_path / "in"))["task_growth"]
    assert (growth["first"], growth["last"], growth["rises"], growth["steps"]) == (100, 300, 2, 2)
    assert growth["stack"] == ["runtime.gopark", "main.leak", "main.serve", "runtime.goexit"]


def test_batches_without_task_wait_merge_with_newer_ones(quartet, report, tmp_path):
    rows = shop_window(0)["offcpu"]
    old = write_batch(tmp_path / "in", 0, {})
    plain = encode_profile(SAMPLE_TYPES["offcpu"][:2], rows, START_NS, PERIOD_NS)
    (old / "offcpu.pb.gz").write_bytes(gzip.compress(plain))
    assert "Task waits" not in report(old)
    write_batch(tmp_path / "in", 1, {"offcpu": [*rows, tasks("main.readConfig", 30, "lock")]})
    assert "30 tasks" in section(report(tmp_path / "in"), "Task waits")[1]
    with (tmp_path / "merged.pb.gz").open("wb") as output:
        quartet.run("report", "--format", "pprof", tmp_path / "in", stdout=output).finish()
    merged = read_profile(tmp_path / "merged.pb.gz").samples
    assert merged.total("off_cpu") == 2 * sum(values[1] for _, values, _ in rows)
    assert merged.total("task_wait") == 30 * PERIOD_NS


def test_the_page_has_a_track_of_tasks_and_leads_to_those_that_pile_up(report, processes, service, tmp_path):
    report("--html", "page.html", service)
    with Browser(processes) as page:
        page.open((tmp_path / "page.html").as_uri())
        assert "Task waits 1625 s" in page.texts(".track-name")
        assert "main.readConfig" in page.text(".cards")
        assert "main.worker" not in page.text(".cards")
        page.click(".row.ranked", "from 100 to 300 in shop (100)")
        assert "main.subscribe" in page.text("#table")
        assert not page.problems
