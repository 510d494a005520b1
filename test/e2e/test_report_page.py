"""The page in headless Chromium, on batches whose every value is known."""

import json
import re
from itertools import pairwise

import pytest

from support.browser import SHIFT
from support.made_up import MIB, SECOND, shop_window, thread, write_batch, write_stalled_shop
from support.paths import QUARTET


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    return write_stalled_shop(tmp_path_factory.mktemp("shop"))


@pytest.fixture
def open_page(shared_browser, processes, tmp_path):
    """Every test ends with a check that the page logged nothing and asked for nothing but itself."""
    url = (tmp_path / "page.html").as_uri()

    def open_it(*arguments, fragment=""):
        processes.output(QUARTET, "report", "--html", "page.html", *arguments)
        shared_browser.open(url + fragment)
        return shared_browser

    shared_browser.problems.clear()
    yield open_it
    assert not shared_browser.problems
    assert shared_browser.requests == [url]


def window_point(page, track, window):
    return page.point_in(f"[data-track={track}]", x=(window + 0.5) / 6)


def frame_at(page, row, x):
    page.hover(page.flame_point(row, x))
    return page.text("#flame-status")


def colour_at(page, row, x):
    """Red, green and blue, just inside the top of a box, above its text."""
    return page.evaluate(f"""(() => {{
        const flame = document.getElementById("flame");
        const copy = new OffscreenCanvas(1, 1).getContext("2d");
        copy.drawImage(flame, -Math.round({x} * flame.width), -{19 * row + 2});
        return [...copy.getImageData(0, 0, 1, 1).data].slice(0, 3);
    }})()""")


def test_selecting_a_range_updates_everything(open_page, shop):
    page = open_page(shop)
    totals = ["CPU 72.0 s", "Allocated 1.18 GiB", "In use 26.0 MiB", "Lock delay 20.0 s", "Off-CPU 168 s", "Stalls"]
    assert page.texts(".track-name") == totals
    assert "Deadlock of 2 threads" in page.text(".alarm")
    page.drag(window_point(page, "cpu", 2), window_point(page, "cpu", 1))
    assert page.texts(".chip") == ["12:00:10 – 12:00:30, 2 windows"]  # noqa: RUF001
    assert page.texts(".track-name")[:4] == ["CPU 24.0 s", "Allocated 402 MiB", "In use 23.0 MiB", "Lock delay 0 s"]
    assert page.texts(".budget.thread")[0].startswith("worker-1 (101) 20.0 s running 30.0%")
    assert "No thread blocked on a lock" in page.text(".cards")
    assert not page.texts(".alarm")
    page.click("#tabs button", "Flame graph")
    assert page.text("#flame-status").startswith("all · 24.0 s")
    page.click(".chip")
    assert page.text("#flame-status").startswith("all · 72.0 s")


def test_a_segment_of_the_budget_opens_exactly_its_stacks(open_page, shop):
    page = open_page(shop)
    assert page.texts(".budget.idle") == ["64 idle threads 1.07 h condition 100%"]
    for row, segment, expected in [
        ("thread", "lock", "5.00 s"),
        ("process", "condition", "24.0 s"),
        ("process", "poll", "60.0 s"),
        ("idle", "condition", "1.07 h"),
        ("thread", "running", "18.0 s"),
    ]:
        page.click(f".budget.{row} [data-segment={segment}]")
        assert page.text("#flame-status").startswith(f"all · {expected}")
        page.press("Escape", "1")


def test_hover_zoom_and_back(open_page, shop):
    page = open_page("--type", "cpu", shop)
    assert frame_at(page, 3, 0.3) == "checksum · 48.0 s (66.7%), self 48.0 s · service.c:42"
    assert "service.c:42" in page.text("#tooltip")
    page.click_at(page.flame_point(3, 0.8))
    assert frame_at(page, 5, 0.1).startswith("tcp_sendmsg · 18.0 s (25.0%)")
    kernel, native = colour_at(page, 5, 0.5), colour_at(page, 3, 0.5)
    assert kernel[2] > kernel[0]
    assert native[0] > native[2]
    page.evaluate("new Promise(done => { addEventListener('hashchange', () => done()); history.back(); })")
    assert frame_at(page, 3, 0.3).startswith("checksum")


def test_search_inversion_and_the_table(open_page, shop):
    page = open_page("--type", "cpu", shop)
    assert page.texts("#table button.row")[:2] == ["48.0 s 48.0 s checksum", "18.0 s 18.0 s tcp_sendmsg"]
    page.click("#table .head button", "Total")
    assert [row.split()[1] for row in page.texts("#table button.row")[:2]] == ["72.0", "72.0"]
    unmatched = colour_at(page, 3, 0.95)
    page.press("/", *"PARS", "Enter")
    assert page.text("#matches") == "6.00 s (8.3%) match"
    assert [row.split()[1:] for row in page.texts("#table button.row")] == [["6.00", "s", "parse"]]
    assert colour_at(page, 3, 0.95) != unmatched
    page.press("Escape", "i")
    assert frame_at(page, 1, 0.8).startswith("tcp_sendmsg")
    assert frame_at(page, 3, 0.8).startswith("send_reply")
    page.press("o")
    assert frame_at(page, 1, 0.81).startswith("send_reply · 18.0 s")


def test_one_window_is_compared_with_the_rest_or_with_a_marked_range(open_page, shop):
    page = open_page(shop)
    page.click_at(window_point(page, "off_cpu", 3))
    page.press("d", "o")
    assert set(page.texts("#table button.row")[:2]) == {"+20.0 s +20.0 s read_config", "-20.0 s -20.0 s read_reply"}
    less, more = colour_at(page, 3, 0.2), colour_at(page, 3, 0.7)
    assert less[2] > less[0]
    assert more[0] > more[2]
    page.click(".track-name", "In use")
    page.drag(window_point(page, "cpu", 0), window_point(page, "cpu", 1), SHIFT)
    assert page.texts("#table button.row")[0] == "+2.00 MiB +2.00 MiB keep_session"


def test_a_base_recording_is_scaled_to_the_same_duration(open_page, shop, tmp_path):
    window = shop_window(0)
    window["cpu"].append((["serve", "new_feature"], [100, SECOND], thread(101, "worker-1")))
    page = open_page("--diff", shop, write_batch(tmp_path, 0, window))
    assert page.text("#flame-status") == "all · +1.00 s: 12.0 s in the base, 13.0 s here"
    assert page.texts("#table button.row")[0] == "+1.00 s +1.00 s new_feature"


def test_the_keyboard_reaches_everything_and_the_url_restores_it(open_page, shop):
    page = open_page(shop)
    light = page.evaluate("getComputedStyle(document.body).backgroundColor")
    page.press("]", "]", "}", "2", "t", "ArrowDown", "ArrowDown", "ArrowDown", "ArrowRight", "Enter")
    assert page.text("#flame-status").startswith("send_reply · 6.00 s")
    shown = page.text("body")
    page = open_page(shop, fragment=page.evaluate("location.hash"))
    assert page.text("body") == shown
    assert page.evaluate("getComputedStyle(document.body).backgroundColor") != light
    page.press("?")
    assert "Keys" in page.text("dialog")


def test_a_url_from_another_page_does_no_harm(open_page, shop):
    page = open_page(shop, fragment="#view=flame&type=x&range=4-99&base=9-1&zoom=9999.x&sort=%3C&theme=x")
    assert page.text("#flame-status").startswith("all · 72.0 s")
    page = open_page(shop, fragment="#view=x&thread=9999&process=9999")
    assert "no such thread" in page.texts(".chip")


def test_leaks_holders_and_stalls(open_page, shop):
    page = open_page(shop)
    page.press("4")
    assert page.texts("button.heap") == [
        "keep_session +5.00 MiB 1.00 MiB 6.00 MiB 5 of 5",
        "fill_cache 0 B 20.0 MiB 20.0 MiB 0 of 5",
    ]
    page.press("3")
    assert page.texts(".sides > div") == [
        "Waiters 20.0 s 100% read_config read_config serve start_thread",
        "Held by 20.0 s 100% reload_config, while itself waiting nanosleep reload_config on_signal main",
    ]
    assert page.point_in(".marker")[0] == pytest.approx(window_point(page, "cpu", 3)[0], abs=2)
    page.click(".marker.run")
    assert page.texts("summary") == ["285 ms 12:00:11.000 running worker-2 (102) list_keys"]
    assert page.texts("details .stack li") == ["list_keys", "serve"]
    page.press("Escape")
    page.click(".marker.deadlock")
    assert "debit (300) waits for ledger_lock, held by thread 301" in page.text(".alarm")


def test_an_empty_profile_and_page_faults_explain_themselves(open_page, tmp_path):
    faults = [(["touch"], [0, 0, 0, 0, 512, 2 * MIB], thread(1, "a") | {"source": "pagefault"})]
    gap = {"pid": 100, "comm": "shop", "profile": "alloc", "state": "none", "reason": "it <hides>", "remedy": "show it"}
    counters = {"profiler": {"process_events_lost": 3000}}
    page = open_page(write_batch(tmp_path, 0, {"alloc": faults}, coverage=[gap], counters=counters))
    assert page.texts(".track-name")[1:5] == [
        "Allocated not measured",
        "In use not measured",
        "First touched 2.00 MiB",
        "Lock delay 0 s",
    ]
    assert page.texts(".gap") == ["Allocation not measured in shop (100): it <hides> Remedy: show it"]
    assert "lost: 3000 process records." in page.text("#panel")
    for view in "1345":
        page.press(view)
        assert page.texts("#panel .empty")
    page.click(".track-name", "In use")
    assert "not measured in shop (100)" in page.text("#flame-empty")


def test_gaps_follow_the_selected_process(open_page, tmp_path):
    shop, cart = thread(1, "a"), thread(2, "b", 200, "cart")
    profiles = {"cpu": [(["work"], [1, SECOND], who) for who in (shop, cart)], "lock": [(["wait"], [1, SECOND], cart)]}
    gap = {"pid": 100, "comm": "shop", "profile": "lock", "state": "partial", "reason": "it parks", "remedy": ""}
    page = open_page(write_batch(tmp_path, 0, profiles, coverage=[gap]))
    assert "Lock delay 1.00 s, partial" in page.texts(".track-name")
    page.click(".budget.process button", "shop")
    assert "Lock delay partly not measured" in page.texts(".track-name")
    page.press("Escape")
    page.click(".budget.process button", "cart")
    assert "Lock delay 1.00 s" in page.texts(".track-name")
    assert not page.texts(".gap")


def test_a_long_recording_is_drawn_in_columns_of_several_windows(open_page, tmp_path):
    for seq in range(400):
        write_batch(tmp_path / "long", seq, {"alloc": [(["leak"], [1, MIB, seq, seq * MIB, 0, 0], {})]})
    page = open_page(tmp_path / "long")
    assert page.texts(".track-name")[1:3] == ["Allocated 400 MiB", "In use 399 MiB"]
    page.press("]", "]")
    assert page.text(".chip").endswith("2 windows")
    assert page.texts(".track-name")[1:3] == ["Allocated 2.00 MiB", "In use 3.00 MiB"]


def test_folded_stacks_of_any_depth_open_as_a_flame_graph(open_page, tmp_path):
    (tmp_path / "deep.folded").write_text(f"{'down;' * 20000}bottom 3\nmain;schedule_[k] 1\n")
    page = open_page(tmp_path / "deep.folded")
    assert frame_at(page, 2, 0.9).startswith("schedule_[k] · 1 (25.0%)")
    assert "kernel" in page.text("#tooltip")


def test_names_stay_text(open_page, tmp_path):
    name = "</script><img src=x onerror=alert(1)><!--\"'\\&amp\u00e9@DATA@"
    labels = thread(1, name, comm=name) | {"lock": name, "holder": name, "holder_stack": name}
    rows = [([name], [1, SECOND], labels)]
    stall = thread(1, name, comm=name) | {"start_ns": 1_767_268_801 * SECOND, "duration_ns": 5, "stack": [name]}
    stall |= {"wait": name, "title": name}
    page = open_page(write_batch(tmp_path, 0, {"cpu": rows, "lock": rows}, hostname=name, longest_waits=[stall]))
    for view in "12345":
        page.press(view)
        assert page.evaluate("document.images.length") == 0
        assert view == "4" or name in page.evaluate("document.querySelector('main > :not([hidden])').textContent")
    data = re.search(r'<script id="data"[^>]*>(.*?)</script>', (tmp_path / "page.html").read_text(), re.S)[1]
    assert "onerror" in data
    assert "<" not in data


def go_back(page):
    page.evaluate("new Promise(done => { addEventListener('hashchange', () => done()); history.back(); })")


def test_the_page_opens_with_the_findings_of_the_summary(open_page, shop, processes):
    findings = json.loads(processes.output(QUARTET, "report", "--format=json", shop))["findings"]
    page = open_page(shop)
    assert page.texts(".card:first-child .finding") == [f"{one['kind']} {one['text']}" for one in findings]
    for name, total in ("read_config", "20.0 s"), ("read_reply", "124 s"), ("checksum", "48.0 s"):
        page.click(".finding", name)
        assert page.text("#flame-status").startswith(f"all · {total}")
        go_back(page)


def write_busy(folder, pid=100, seconds=1):
    """Two workers and a resting thread. `outer` also calls `inner`, and locks, peers and chains share functions."""
    profiles = {"cpu": [], "lock": [], "offcpu": []}
    for n in 1, 2:
        who = thread(pid + n, f"worker-{n}", pid)
        ns = n * seconds * SECOND // 10
        profiles["cpu"] += [(["outer"], [9, ns], who), (["outer", "inner"], [9, 2 * ns], who)]
        for lock, holder in ("cart_lock", "save"), ("cart_lock", "load"), ("user_lock", "save"):
            profiles["lock"].append((["outer"], [1, ns], who | {"lock": lock, "holder": holder}))
        for labels in (
            {"wait": "network", "peer": "db:1"},
            {"wait": "network", "peer": "cache:1"},
            {"wait": "cpu", "cause": "throttled"},
            {"wait": "condition", "wait_chain": f"{pid}:writer:running:flush"},
            {"wait": "condition", "idle": "true"},
        ):
            profiles["offcpu"].append((["outer"], [9, ns], who | labels))
    profiles["offcpu"].append((["rest"], [0, 10 * SECOND], thread(pid + 3, "spare", pid) | {"wait": "condition"}))
    return write_batch(folder, 0, profiles, has_idle_labels=True)


@pytest.mark.parametrize("view", ["overview", "locks"])
def test_every_click_opens_the_figure_that_was_clicked(open_page, tmp_path, view):
    page = open_page(write_busy(tmp_path), fragment=f"#view={view}")
    targets = "document.querySelectorAll('#panel .ranked, #panel [data-segment]')"
    figures = page.evaluate(
        f"[...{targets}].map(e => e.title ? e.title.split(', ')[1] : e.querySelector('.number').textContent)"
    )
    assert len(figures) >= 5
    for index, figure in enumerate(figures):
        page.evaluate(f"{targets}[{index}].click()")
        assert page.text("#flame-status").startswith(f"all · {figure} "), page.texts(".chip")
        go_back(page)


def test_a_selection_is_compared_with_its_like_in_the_base(open_page, tmp_path):
    sides = ["--diff", write_busy(tmp_path / "base", 500, 2), write_busy(tmp_path / "new")]
    for view, selector, text, expected in [
        ("overview", ".budget.process [data-segment=running]", "", "-900 ms: 1.80 s in the base, 900 ms here"),
        ("overview", ".budget.thread [data-segment=running]", "", "-600 ms: 1.20 s in the base, 600 ms here"),
        ("overview", ".ranked", "flush", "-300 ms: 600 ms in the base, 300 ms here"),
        ("locks", ".ranked", "load", "-300 ms: 600 ms in the base, 300 ms here"),
    ]:
        page = open_page(*sides, fragment=f"#view={view}")
        assert page.text("#comparison").startswith("Compared with a base recording of 10.0 s.")
        page.click(selector, text)
        assert page.text("#flame-status") == f"all · {expected}"


def test_search_finds_what_only_the_base_has(open_page, tmp_path):
    sides = [
        write_batch(tmp_path / name, 0, {"cpu": [([name], [99, SECOND], thread(1, "a"))]}) for name in ("old", "new")
    ]
    page = open_page("--diff", *sides)
    page.press("/", *"old")
    assert page.text("#matches") == "-1.00 s: 1.00 s match in the base, 0 s here"


def test_the_leak_of_a_process_that_ended_is_growth(open_page, tmp_path, processes):
    for seq in range(6):
        rows = [(["stay"], [0, 0, 1, MIB, 0, 0], thread(9, "other", 900, "other"))]
        rows += [(["leak"], [0, 0, 1, (seq + 1) * MIB, 0, 0], thread(1, "a"))] * (seq < 4)
        write_batch(tmp_path / "ended", seq, {"alloc": rows})
    page = open_page(tmp_path / "ended", fragment="#view=heap")
    assert page.texts("button.heap")[0] == "leak until its process ended +3.00 MiB 1.00 MiB 4.00 MiB 3 of 3"
    page.click("button.heap")
    assert page.text("#flame-status").startswith("all · 4.00 MiB")
    assert "+3.00 MiB  leak  rose in 3 of 3" in processes.output(QUARTET, "report", "--long", tmp_path / "ended")


@pytest.mark.parametrize("size", [(640, 480), (360, 640)])
def test_a_small_screen_keeps_the_tracks_and_the_place(open_page, shop, size):
    page = open_page(shop)
    page.resize(*size)
    try:
        for view in "34512":
            page.press(view)
            assert page.evaluate("document.documentElement.scrollWidth") <= size[0], view
        frame_at(page, 3, 0.3)
        assert page.text("#flame-status").endswith("service.c:42")
        is_whole = "e => e.clientWidth > 20 && e.clientHeight > 10 && e.scrollWidth <= e.clientWidth"
        for selector in ".track-name .cut", ".ruler span", "#flame-status":
            assert page.evaluate(f"[...document.querySelectorAll('{selector}')].map({is_whole})").count(True) > 0
            assert page.evaluate(f"[...document.querySelectorAll('{selector}')].every({is_whole})"), selector
        boxes = page.evaluate(
            "[...document.querySelectorAll('.ruler span')].map(e => e.getBoundingClientRect().toJSON())"
        )
        assert all(left["right"] <= right["left"] for left, right in pairwise(boxes))
    finally:
        page.resize(1440, 900)


def test_a_typed_search_is_one_step_back(open_page, shop):
    page = open_page("--type", "cpu", shop)
    page.press("/", *"parse", "Enter", "i")
    go_back(page)
    assert page.text("#matches") == "6.00 s (8.3%) match"
    go_back(page)
    assert page.evaluate("document.getElementById('search').value") == ""
    assert page.text("#flame-status").startswith("all · 72.0 s")


def test_each_view_has_its_own_scroll_and_the_focus_stays_on_the_page(open_page, tmp_path):
    rows = [([f"f{n}"], [1, SECOND], thread(n + 1, "a", n + 1) | {"lock": f"l{n}"}) for n in range(30)]
    page = open_page(write_batch(tmp_path, 0, {"cpu": rows, "lock": rows}))
    scroll = "document.getElementById('panel').scrollTop"
    page.evaluate(f"{scroll} = 300")
    page.press("3")
    assert page.evaluate(scroll) == 0
    page.press("1")
    assert page.evaluate(scroll) == 300
    for selector in ".ranked", ".chip":
        page.evaluate(f"document.querySelector('{selector}').focus()")
        page.press("Enter")
        assert page.evaluate("document.activeElement.id") == "flame"


def test_an_empty_view_names_the_filter_and_a_lock_its_threads(open_page, shop):
    page = open_page(shop, fragment="#view=locks")
    assert page.text(".threads").startswith("Threads that waited: worker-1 (101) 5.00 s worker-2 (102) 5.00 s")
    page.press("1")
    page.click(".budget.thread button", "poller")
    for view in "2345":
        page.press(view)
        assert all("filter poller (105)" in line for line in page.texts("main .empty"))
        assert page.texts("main .empty")
