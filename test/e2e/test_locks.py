"""Contended locks are in the lock profile, and idle waits are not."""

import re
from functools import cache

import pytest

from support.debug_files import WITHOUT_DEBUG_FILES
from support.paths import workload

pytestmark = pytest.mark.root

ROUNDS = 40
PTHREAD_LOCKS = ["plain", "timed", "recursive", "robust", "inherit", "heap", "reader", "writer", "file"]
CONTESTS = {
    "glibc": PTHREAD_LOCKS,
    "musl": PTHREAD_LOCKS,
    "cpp": ["plain", "timed", "reader", "writer"],
    "rust": ["plain", "reader", "writer"],
}
IDLE_THREADS = {
    "glibc": ["condition", "join"],
    "musl": ["condition", "join"],
    "cpp": ["condition", "join", "future"],
    "rust": ["condition", "join", "channel"],
}


@pytest.fixture(scope="module")
def recording_of(shared_quartet):
    @cache
    def record(runtime):
        return shared_quartet.record([workload(f"{runtime}_locks"), ROUNDS], prefix=WITHOUT_DEBUG_FILES)

    return record


@pytest.mark.parametrize("runtime", CONTESTS)
def test_delay_matches_the_time_spent_taking_each_lock(recording_of, note, runtime):
    batches, figures = recording_of(runtime)
    errors = {}
    for contest in CONTESTS[runtime]:
        samples = batches.samples("lock").labelled(thread_name=contest)
        errors[contest] = samples.total("delay") / figures[contest] - 1
    note(", ".join(f"{contest} {error:+.2%}" for contest, error in errors.items()) + " (limit 7%)")
    assert max(map(abs, errors.values())) <= 0.07, f"{errors}\n{batches.samples('offcpu').describe('off_cpu', 40)}"


@pytest.mark.parametrize("runtime", CONTESTS)
def test_each_wait_is_one_contention(recording_of, runtime):
    batches, figures = recording_of(runtime)
    contentions = batches.samples("lock").totals_by("thread_name", "contentions")
    for contest in CONTESTS[runtime]:
        # The kernel's count of the times that the thread blocked as it took the lock. Printing may add one.
        blocked = figures[f"{contest}_waits"]
        assert blocked > 0
        assert abs(contentions[contest] - blocked) <= 1, f"{contest}: {contentions[contest]} against {blocked}"


@pytest.mark.parametrize(
    ("runtime", "function"),
    [("glibc", "pass_{}"), ("musl", "pass_{}"), ("cpp", "shop::pass_{}"), ("rust", "rust_locks::pass_{}")],
)
def test_delay_is_charged_to_the_function_that_took_the_lock(recording_of, runtime, function):
    batches, _ = recording_of(runtime)
    for contest in CONTESTS[runtime]:
        samples = batches.samples("lock").labelled(thread_name=contest)
        named = samples.under(re.compile(rf"^{function.format(contest)}(\(\))?$"))
        assert named.total("delay") > 0.95 * samples.total("delay"), samples.describe("delay")


@pytest.mark.parametrize("runtime", CONTESTS)
def test_idle_waits_are_off_cpu_only(recording_of, runtime):
    batches, _ = recording_of(runtime)
    for thread in IDLE_THREADS[runtime]:
        waits = batches.samples("offcpu").labelled(thread_name=thread)
        locks = batches.samples("lock").labelled(thread_name=thread)
        assert waits.labelled(wait="condition").total("off_cpu") > ROUNDS * 20e6, waits.describe("off_cpu")
        assert locks.total("delay") < 0.02 * waits.total("off_cpu"), locks.describe("delay")


@pytest.mark.parametrize(
    ("runtime", "names"),
    [
        ("glibc", {"plain": "plain_mutex", "inherit": "inherit_mutex", "writer": "write_rwlock", "heap": None}),
        ("code_first", {"plain": "plain_mutex", "heap": None}),
        ("musl", {"plain": "plain_mutex", "reader": "read_rwlock", "heap": None}),
        ("cpp", {"plain": "shop::ledger", "reader": "shop::catalogue"}),
        ("rust", {"plain": "rust_locks::LEDGER", "writer": "rust_locks::PRICES"}),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_global_lock_is_labelled_with_its_name(recording_of, runtime, names):
    batches, _ = recording_of(runtime)
    for contest, name in names.items():
        delays = batches.samples("lock").labelled(thread_name=contest).totals_by("lock", "delay")
        assert delays[name] > 0.95 * delays.total(), f"{contest}: {delays}"


def test_taking_the_mutex_back_after_a_condition_wait_is_lock_time(quartet, assert_close):
    batches, figures = quartet.record([workload("retake")], prefix=WITHOUT_DEBUG_FILES)
    assert_close("delay", batches.samples("lock").under("await_change").total("delay"), figures["retaking"], 0.07)
