"""The page's lanes in headless Chromium, on batches whose every time is known."""

import json
import re

import pytest

from support.made_times import timed_window, write_timed_batch, write_timed_shop
from support.made_up import write_shop
from support.paths import QUARTET
from support.summary import section

WORKER = ".lane[data-tid='101']"


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    return write_timed_shop(tmp_path_factory.mktemp("shop"))


@pytest.fixture
def open_lanes(shared_browser, processes, tmp_path):
    def open_it(*arguments, fragment=""):
        processes.output(QUARTET, "report", "--html", "page.html", *arguments)
        shared_browser.open(f"{(tmp_path / 'page.html').as_uri()}#view=threads{fragment}")
        return shared_browser

    shared_browser.problems.clear()
    yield open_it
    assert not shared_browser.problems


def at_second(page, second, of=20):
    return page.point_in(WORKER, x=second / of)


def ranking(page, title):
    rows = page.evaluate(f"""[...[...document.querySelectorAll(".card")]
        .find(card => card.querySelector("h2").innerText.startsWith({json.dumps(title)}))
        .querySelectorAll(".ranked")].map(row => row.innerText)""")
    return [(words[3], " ".join(words[:2])) for words in map(str.split, rows)]


def test_each_thread_has_a_lane_with_its_states_and_wakers(open_lanes, shop):
    page = open_lanes(shop)
    assert page.texts(".lane-name") == ["worker (101)", "reloader (102)", "poller (103)"]
    assert "1 idle thread left out" in page.text(".lane-notes")
    left, width = page.evaluate(f"""(box => [box.x, box.width])(
        document.querySelector("{WORKER} [data-state=lock]").getBBox())""")
    assert (left / 1400, width / 1400) == pytest.approx((5 / 20, 10.5 / 20), abs=0.002)
    arrows = "[...document.querySelectorAll('.arrows line')].map(l => ['x1', 'y1', 'y2'].map(a => l.getAttribute(a)))"
    assert page.evaluate(arrows) == [["27.5%", "30", "10"], ["77.5%", "30", "10"]]
    page.hover(at_second(page, 5.25))
    assert page.text("#tooltip") == "read_config lock 500 ms from 12:00:05.000 worker (101) Woken by reloader (102)"
    page.press("w")
    assert "spare (104)" in page.texts(".lane-name")


@pytest.mark.parametrize(("start", "end"), [(2.03, 2.27), (1.7, 5.55), (9.41, 12.13)])
def test_a_drag_gives_the_figures_of_from_and_to(open_lanes, processes, shop, start, end):
    page = open_lanes(shop)
    page.drag(at_second(page, start), at_second(page, end))
    from_us, to_us = map(int, re.search(r"%40(\d+)-(\d+)", page.evaluate("location.hash")).groups())
    assert (from_us / 1e6, to_us / 1e6) == pytest.approx((start, end), abs=0.02)
    assert re.match(r"12:00:0\d\.\d{3} . 12:00:\d\d\.\d{3}, ", page.text("#chips"))
    assert page.text("#comparison") == "Without times, so spread over its window: 100% of Task waits."
    summary = processes.output(QUARTET, "report", "--long", "--from", f"{from_us}us", "--to", f"{to_us}us", shop)
    for title in "CPU", "Allocated", "Off-CPU", "Task waits":
        told = re.findall(r"% +([\d.]+ \w+) +(\w+)", "\n".join(section(summary, f"{title}:")[1:]))
        assert told
        assert sorted(ranking(page, title)) == sorted((name, amount) for amount, name in told)


def test_a_click_opens_the_stack_of_a_slice(open_lanes, shop):
    page = open_lanes(shop)
    page.click_at(at_second(page, 15.25))
    assert page.texts("#chips button") == ["12:00:15.000 \N{EN DASH} 12:00:15.500, 500 ms", "worker (101)"]
    assert page.text("#flame-status").startswith("all · 500 ms")


def test_a_selection_is_compared_with_the_rest_of_its_window(open_lanes, shop):
    page = open_lanes(shop / "batch-000000", fragment="&range=0-0@2000000-2300000")
    page.press("d")
    assert "the rest of the recording" in page.text("#comparison")
    assert "71.8 ms in the base, 300 ms here" in page.text("#flame-status")


def test_the_page_says_which_windows_have_no_lanes(open_lanes, tmp_path):
    write_shop(tmp_path / "in", 1)
    assert "has no times" in open_lanes("in").text("#panel")
    write_timed_batch(tmp_path / "in", 1, timed_window())
    assert "Lanes begin at 12:00:10. An earlier input has no times." in open_lanes("in").text(".lane-notes")
