"""The page sums a selection in JavaScript, and the summary sums it in C. Each figure that both show must be equal."""

import random
import re

import pytest

from support.batches import SAMPLE_TYPES
from support.browser import Browser
from support.made_up import FUTEX, MIB, MILLISECOND, SECOND, START_NS, thread, write_batch
from support.paths import QUARTET
from support.processes import Processes
from support.summary import section

WINDOWS = 8
AMOUNT = r"[+-]?[\d.]+ (?:[mun]?s|h|[KMGT]?i?B)"
SHARE = r"<?[\d.]+%"
# A helper's caller may be in another language, above inlined recursion, or behind a library or an interpreter.
PATHS = [
    ["main", "serve", "checksum"],
    ["main", "serve", "parse", "parse", "libc`memchr"],
    ["main", "flush", "libc`qsort", "compare"],
    ["main", "embed", "cpython`_PyEval_EvalFrameDefault", "python`handle"],
    ["python`run", "cpython`_PyEval_EvalFrameDefault", "python`resize", "scale_image"],
    ["java`Shop.run", "java`Shop.sign", "native_sign", "libc`write", "kernel`tcp_sendmsg"],
    ["[lost]"],
]
WAITS = {
    "cpu": [],
    "condition": ["libc`pthread_cond_wait", *FUTEX],
    "disk": ["libc`fsync"],
    "network": ["libc`recv"],
    "poll": ["libc`epoll_wait"],
}
HOLDERS = [
    {"lock": "config_lock", "holder": "reload", "holder_state": "waiting", "holder_stack": "main;reload;nanosleep"},
    {"lock": "config_lock", "holder": "reload", "holder_state": "running", "holder_stack": "main;reload"},
    {"lock": "config_lock", "holder": "[unknown]", "holder_state": "unknown"},
    {"holder": "rehash", "holder_state": "running", "holder_stack": "main;rehash"},
    {"holder": "evict", "holder_state": "running", "holder_stack": "main;evict"},
]


def varied_window(seq, chance):
    """Process 300 ends after window 4. No heap is live in windows 0 and 3, and some sites come and go."""
    profiles = {kind: [] for kind in SAMPLE_TYPES}

    def some(most):
        return [chance.randint(2, 99), chance.randint(1, most)]

    for pid, comm in [(100, "shop"), (200, "resizer"), (300, "cron")][: 3 if seq <= 4 else 2]:
        for tid in range(pid + 1, pid + 4):
            who = thread(tid, f"{comm}-{tid - pid}", pid, comm) | {"tenant": "ab"[tid % 2]}
            for path in PATHS:
                profiles["cpu"].append((path, some(300 * MILLISECOND), who))
                live = some((seq + 1) * MIB) if seq not in (0, 3) and chance.random() < 0.4 else [0, 0]
                profiles["alloc"].append((path, [*some(40 * MIB), *live, 0, 0], who | {"source": "malloc"}))
                wait = chance.choice(list(WAITS))
                profiles["offcpu"].append(([*path, *WAITS[wait]], some(SECOND), who | {"wait": wait}))
                locking, delay = [*path, "libc`pthread_mutex_lock", *FUTEX], some(200 * MILLISECOND)
                profiles["lock"].append((locking, delay, who | chance.choice(HOLDERS)))
                profiles["offcpu"].append((locking, delay, who | {"wait": "lock"}))
        spare = thread(pid + 9, "spare", pid, comm) | {"wait": "condition"}
        profiles["offcpu"].append((["wait_for_job", *WAITS["condition"]], [0, 10 * SECOND + pid], spare))
    return profiles


def write_varied(folder, seed, without_locks):
    chance = random.Random(seed)
    for seq in range(WINDOWS):
        stall = thread(101, "shop-1") if seq % 2 else thread(201, "resizer-1", 200, "resizer")
        stall |= {"start_ns": START_NS + (10 * seq + 1) * SECOND, "stack": ["fsync", "flush", "main"]}
        waits, runs = ([stall | {"duration_ns": chance.randint(1, SECOND)} | more] for more in ({"wait": "disk"}, {}))
        listed = [kind for kind in SAMPLE_TYPES if kind != "lock" or seq not in without_locks]
        window = varied_window(seq, chance)
        write_batch(folder, seq, window, profiles_listed=listed, longest_waits=waits, longest_runs=runs)
    return folder


@pytest.fixture(scope="module")
def varied(tmp_path_factory):
    return write_varied(tmp_path_factory.mktemp("varied"), 1, without_locks={2, 6})


@pytest.fixture(scope="module")
def page(tmp_path_factory):
    with Processes(tmp_path_factory.mktemp("browser")) as processes, Browser(processes) as browser:
        yield browser


@pytest.fixture
def show(page, processes, tmp_path):
    def open_page(*arguments, fragment=""):
        processes.output(QUARTET, "report", "--html", "page.html", *arguments)
        page.open((tmp_path / "page.html").as_uri() + fragment)

    yield open_page
    assert not page.problems


def cards(page, rows):
    """Each card's heading, with the texts of the elements that match `rows`."""
    found = page.evaluate(f"""[...document.querySelectorAll(".card")].map(card =>
        [card.querySelector("h2"), ...card.querySelectorAll("{rows}")].map(element => element.innerText))""")
    plain = [[" ".join(text.replace("µ", "u").split()) for text in card] for card in found]
    return {card[0]: card[1:] for card in plain}


def card(page, title, rows):
    (found,) = [(heading, texts) for heading, texts in cards(page, rows).items() if heading.startswith(title)]
    return found


def groups(pattern, lines):
    return [match.groups() for line in lines if (match := re.match(pattern, line))]


def assert_same_ranking(summary, page, title):
    heading, *lines = section(summary, f"{title}:")
    page_heading, rows = card(page, title, ".ranked")
    total = rf"({AMOUNT})( at [\d:]+, and none at the end)?"
    assert re.search(total, page_heading).groups() == re.search(total, heading).groups()
    told = groups(rf"({SHARE}) ({AMOUNT}) (\S+)(?:.*?from (.*))?", lines)
    shown = groups(rf"({AMOUNT}) ({SHARE}) (\S+)(?: ‹ (.*))?", rows)  # noqa: RUF001
    assert len(told) == len(lines) > 0
    assert [(share, amount, name, callers) for amount, share, name, callers in shown[:5]] == told


def assert_same_budget(summary, page):
    heading, *lines = section(summary, "Time budget")
    kinds = [kind for kind in heading.split()[3:] if kind != "allocated"]
    told = {}
    for name, time, rest in groups(rf"(\S+ \(\d+\)) ({AMOUNT}) (.*)", lines):
        cells = rest.split(" ", len(kinds))
        told[name] = [
            time,
            {kind: cell for kind, cell in zip(kinds, cells, strict=False) if cell not in "-?"},
            cells[-1],
        ]
    rows = page.evaluate("""[...document.querySelectorAll(".row.budget:not(.idle)")].map(row => [
        ...[0, 1, 3].map(index => row.children[index].innerText),
        [...row.querySelectorAll("[data-segment]")].map(segment => segment.title)])""")
    shown = {
        name: [time, dict(groups(rf"(\w+) ({SHARE})", parts)), bytes_ or "-"] for name, time, bytes_, parts in rows
    }
    assert told
    # The summary has no row for the only thread of a process.
    assert shown == told or (len(told) == 1 and list(shown.values()) == 2 * list(told.values()))


def assert_same_growth(summary, page):
    told = groups(rf"({AMOUNT}) (\S+) rose in (\d+ of \d+)", section(summary, "Heap growth"))
    shown = groups(rf"(\S+) (\+{AMOUNT}) .* (\d+ of \d+)", card(page, "Live-heap growth", ".heap")[1])
    assert told
    assert [(growth, name, rises) for name, growth, rises in shown[:5]] == told


def assert_same_locks(summary, page):
    told = re.split(r"\n(?![<\d])", "\n".join(section(summary, "Contended locks")[1:]))
    waiters, holders = (cards(page, f".sides > :{side}-child .ranked") for side in ("first", "last"))
    assert len(told) == min(3, len(waiters)) > 0
    for lock, heading in zip(told, waiters, strict=False):
        first, *lines = lock.splitlines()
        name, process, delay = re.match(r"(.*) in (.*): (.*)", first).groups()
        assert heading.lower() == f"{name} {delay} in {process}".lower()
        party = rf"{AMOUNT} ({SHARE}) ([^ ,]+)"
        assert groups(party, waiters[heading])[:3] == groups(rf"({SHARE}) waiter: (\S+)", lines)
        assert groups(f"{party}, (.*)", holders[heading])[:3] == groups(rf"({SHARE}) held by: ([^ ,]+).*, (.*)", lines)


def assert_same_stalls(summary, page):
    for title in "Longest waits", "Longest runs":
        shown = groups(rf"({AMOUNT}) ([\d:.]+) \w+ (\S+ \(\d+\)) (\S+)", card(page, title, ".stall")[1])
        lines = section(summary, title) if title in summary else []
        assert shown[:3] == groups(rf"({AMOUNT}) at ([\d:.]+) (\S+ \(\d+\)).* in (\S+)", lines)


def choose(label):
    return lambda page: page.click(".budget button.cut", label)


def select_windows(first, last):
    return lambda page: page.drag(*(page.point_in("[data-track=cpu]", x=(at + 0.5) / WINDOWS) for at in (first, last)))


@pytest.mark.parametrize(
    ("options", "in_the_page"),
    [
        ([], None),
        (["--idle"], None),
        (["--pid", "300"], None),
        (["--label", "tenant=a"], None),
        (["--function", "main"], None),
        (["--pid", "200"], choose("resizer (200)")),
        (["--pid", "300"], choose("cron (300)")),
        (["--thread", "101"], choose("shop-1 (101)")),
        (["--from", "2026-01-01T12:00:30Z", "--to", "2026-01-01T12:01:10Z"], select_windows(3, 6)),
        (["--from", "2026-01-01T12:00:10Z", "--to", "2026-01-01T12:00:40Z"], select_windows(1, 3)),
    ],
    ids=lambda value: " ".join(value) if isinstance(value, list) else "by a click" if value else "by the option",
)
def test_the_page_shows_the_figures_of_the_summary(show, page, processes, varied, options, in_the_page):
    summary = processes.output(QUARTET, "report", "--long", *options, varied)
    show(*([] if in_the_page else options), varied)
    if in_the_page:
        in_the_page(page)
    for title in "CPU", "Allocated", "In use", "Lock delay", "Off-CPU":
        assert_same_ranking(summary, page, title)
    assert_same_budget(summary, page)
    for tab, assert_same in ("Heap", assert_same_growth), ("Locks", assert_same_locks), ("Stalls", assert_same_stalls):
        page.click("#tabs button", tab)
        assert_same(summary, page)


def test_both_scale_a_base_by_the_time_for_which_each_profile_was_recorded(show, page, processes, varied, tmp_path):
    base = write_varied(tmp_path / "base", 2, without_locks={0, 1, 2, 3})
    summary = processes.output(QUARTET, "report", "--long", "--diff", base, varied)
    for key, title in ("cpu", "CPU"), ("delay", "Lock delay"), ("inuse_space", "In use"):
        show("--diff", base, varied, fragment=f"#type={key}&own=true")
        heading, *lines = section(summary, f"{title}:")
        total, change = re.search(rf"({AMOUNT}) \(({AMOUNT}), ", heading).groups()
        assert re.match(rf"all · {re.escape(change)}: {AMOUNT} in the base, {total} here", page.text("#flame-status"))
        shown = groups(rf"({AMOUNT}) {AMOUNT} (\S+)", page.texts("#table button.row"))
        assert shown[:5] == groups(rf"({AMOUNT}) {AMOUNT} -> {AMOUNT} (\S+)", lines)


def test_both_round_a_figure_that_lies_halfway_to_the_even_digit(show, page, processes, tmp_path):
    sizes = {"one": 9 * MIB // 8, "three": 27 * MIB // 8, "twelve": 108 * MIB // 8}
    rows = [([name], [1, size, 0, 0, 0, 0], thread(101, "worker")) for name, size in sizes.items()]
    batch = write_batch(tmp_path, 0, {"alloc": rows})
    show(batch)
    assert card(page, "Allocated", ".ranked")[1][1:] == ["3.38 MiB 18.8% three", "1.12 MiB 6.2% one"]
    assert_same_ranking(processes.output(QUARTET, "report", "--long", batch), page, "Allocated")
