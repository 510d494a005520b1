"""The summary, filters and formats of `quartet report`, on batches whose every value is known."""

import gzip
import json

import pytest

from support.batches import SAMPLE_TYPES
from support.made_up import (
    FUTEX,
    MIB,
    MILLISECOND,
    SECOND,
    START_NS,
    encode_profile,
    shop_window,
    thread,
    write_batch,
    write_shop,
    write_stalled_shop,
)
from support.paths import QUARTET
from support.pprof import parse_profile
from support.summary import parse_folded, ranked, section


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    return write_stalled_shop(tmp_path_factory.mktemp("shop"))


@pytest.fixture
def report(processes):
    return lambda *arguments: processes.output(QUARTET, "report", "--long", *arguments)


@pytest.fixture
def total(report):
    return lambda *arguments: sum(parse_folded(report("--format", "folded", *arguments)).values())


def test_the_summary_names_the_users_own_functions(report, shop):
    summary = report(shop)
    assert summary.startswith("6 windows, 60.0 s, from 2026-01-01 12:00:00 UTC, on web-1\n")
    assert section(summary, "CPU") == [
        "CPU: 72.0 s",
        "66.7% 48.0 s checksum from serve",
        "25.0% 18.0 s send_reply 100% in the kernel; from serve",
        "8.3% 6.00 s parse 100% in libraries; from serve",
    ]
    assert ranked(summary, "Allocated") == ["render", "keep_session"]
    assert section(summary, "Lock delay")[1] == "100% 20.0 s read_config 100% in the window at 12:00:30; from serve"
    assert "futex" not in summary
    assert "malloc" not in summary


def test_a_threads_time_is_split_and_idle_threads_take_one_line(report, shop):
    budget = section(report(shop), "Time budget")
    assert budget[0] == "Time budget time running lock condition network poll allocated"
    assert "worker-1 (101) 60.0 s 30.0% 8.3% 10.0% 51.7% - 302 MiB" in budget
    assert budget[-1] == "64 idle threads 1.07 h - - 100% - - -"
    assert not any("spare" in line for line in budget)


def test_idle_threads_and_waits_for_work_rank_apart_but_a_pool_does_not(report, shop):
    summary = report(shop)
    assert ranked(summary, "Off-CPU") == ["read_reply", "borrow_connection", "read_config"]
    assert ranked(summary, "Waiting for work") == ["poll_clients"]
    with_idle = report("--idle", shop)
    assert ranked(with_idle, "Off-CPU")[:3] == ["wait_for_job", "read_reply", "poll_clients"]
    assert "spare (200)" in with_idle


def test_a_thread_that_is_stuck_or_stalled_is_not_idle(report, tmp_path):
    for seq in range(4):
        rows = [
            (["stuck_on_lock", *FUTEX], [0, 10 * SECOND], thread(1, "a") | {"wait": "lock"}),
            (["stuck_on_disk"], [0, 9 * SECOND], thread(2, "b") | {"wait": "disk"}),
            (["stalled_in_pool"], [0 if seq in (1, 2) else 99, 8 * SECOND], thread(3, "c") | {"wait": "condition"}),
            (["started_then_idle"], [int(seq == 3), 10 * SECOND], thread(4, "d") | {"wait": "condition"}),
            (["started_then_idle"], [int(seq == 0), MILLISECOND], thread(4, "d") | {"wait": "cpu"}),
        ]
        write_batch(tmp_path / "batches", seq, {"offcpu": rows})
    summary = report(tmp_path / "batches")
    assert ranked(summary, "Off-CPU") == ["stuck_on_lock", "stuck_on_disk", "stalled_in_pool"]
    assert section(summary, "Off-CPU")[0] == "Off-CPU: 108 s"
    assert "1 idle thread " in summary


def test_a_still_thread_ranks_if_its_batch_had_a_reason_not_to_call_it_idle(report, tmp_path):
    job = ["java`java.util.concurrent.ThreadPoolExecutor.runWorker", "java`Shop.checkOut"]
    for seq in range(10):
        served = (["serve"], [9, 10 * SECOND], thread(4, "d") | {"wait": "poll", "idle": "true"})
        rows = [
            (["send_page"], [0, 10 * SECOND], thread(1, "a") | {"wait": "network"}),
            (job, [0, 10 * SECOND], thread(2, "b") | {"wait": "condition"}),
            (["a", "b", "c", "d", "borrow"], [0, 10 * SECOND], thread(3, "c") | {"wait": "condition"}),
            (["run_helper"], [0, 10 * SECOND], thread(4, "d") | {"wait": "other"}) if seq else served,
            (["started_then_parked"], [int(seq == 0), 10 * SECOND], thread(5, "e") | {"wait": "condition"}),
        ]
        write_batch(tmp_path / "batches", seq, {"offcpu": rows}, has_idle_labels=True)
    assert set(ranked(report(tmp_path / "batches"), "Off-CPU")) == {
        "send_page",
        "Shop.checkOut",
        "borrow",
        "run_helper",
    }


def test_a_busy_threads_one_long_wait_is_not_idle(report, tmp_path):
    worker = thread(1, "worker")
    for seq in range(14):
        wait = (["get_connection"], [int(seq == 10), SECOND], worker | {"wait": "condition"})
        profiles = {"offcpu": [wait]} if 3 <= seq < 11 else {"cpu": [(["work"], [99, SECOND], worker)]}
        write_batch(tmp_path / "batches", seq, profiles, SECOND)
    for arguments in ([], ["--type", "off_cpu"]):
        assert section(report(*arguments, tmp_path / "batches"), "Off-CPU")[0] == "Off-CPU: 8.00 s"


def test_files_without_a_time_are_windows_in_the_order_given(report, total, tmp_path):
    for name, size in (("a", MIB), ("b", 3 * MIB)):
        (tmp_path / name).write_bytes(encode_profile(SAMPLE_TYPES["alloc"], [(["keep"], [1, size, 1, size, 0, 0], {})]))
    a, b = tmp_path / "a", tmp_path / "b"
    assert total("--type", "inuse_space", a, b) == 3 * MIB
    assert total("--type", "inuse_space", b, a) == MIB
    assert total("--type", "alloc_space", a, b) == 4 * MIB
    assert "00:00:00" not in report(a, b)


def test_the_libraries_of_go_and_java_count_as_their_caller(report, tmp_path):
    library = ["strings.(*Builder).grow", "fmt.Sprintf", "os.(*File).write", "encoding/json.Marshal"]
    library += ["java.nio.DirectByteBuffer.<init>", "javax.crypto.Cipher.init", "jdk.net.Sockets.get", "sun.a.B.c"]
    own = ["sort.part.0", "net.shop.Cart.add", "example.com/shop/log.Write"]
    rows = [(["main.render", name], [1, SECOND], {}) for name in library]
    rows += [(["main.render", name], [1, (3 - index) * SECOND], {}) for index, name in enumerate(own)]
    assert ranked(report(write_batch(tmp_path, 0, {"cpu": rows})), "CPU") == ["main.render", *own]


def test_the_live_heap_is_the_last_windows_and_its_growth_finds_the_leak(report, total, shop):
    summary = report(shop)
    assert section(summary, "In use")[0] == "In use: 26.0 MiB at the end"
    assert section(summary, "Heap growth")[1:] == ["+5.00 MiB keep_session rose in 5 of 5 windows"]
    assert total("--type", "inuse_space", shop) == 26 * MIB
    assert total("--type", "inuse_space", *sorted(shop.glob("*/alloc.pb.gz"), reverse=True)) == 26 * MIB
    assert total("--type", "inuse_space", "--to", "20s", shop) == 22 * MIB


def test_a_heap_that_is_gone_in_the_last_window_is_dated(report, total, tmp_path):
    write_batch(write_shop(tmp_path / "batches", 2), 2, {})
    assert total("--type", "inuse_space", tmp_path / "batches") == 0
    assert "In use: 22.0 MiB at 12:00:20, and none at the end" in report(tmp_path / "batches")


def test_hosts_that_share_windows_add_up_and_keep_their_processes_apart(report, total, tmp_path):
    for host in ("web-1", "web-2"):
        write_shop(tmp_path / "fleet" / host, 2, hostname={0: host, 1: host})
    summary = report(tmp_path / "fleet")
    assert summary.startswith("2 windows, 20.0 s")
    assert "shop (100 on web-2)" in summary
    assert total("--type", "inuse_space", tmp_path / "fleet") == 2 * 22 * MIB
    assert total("--label", "hostname=web-2", tmp_path / "fleet") == 24 * SECOND


def test_page_faults_are_titled_apart_from_malloc(report, tmp_path):
    rows = [
        (["allocate"], [1, MIB, 0, 0, 0, 0], thread(1, "a", 1) | {"source": "malloc"}),
        (["touch"], [0, 0, 0, 0, 512, 2 * MIB], thread(2, "b", 2) | {"source": "pagefault"}),
    ]
    batch = write_batch(tmp_path, 0, {"alloc": rows})
    summary = report(batch)
    assert ranked(summary, "Allocated") == ["allocate"]
    assert ranked(summary, "Memory first touched") == ["touch"]
    assert "2.00 MiB (page faults, not allocations" in section(summary, "Memory first touched")[0]
    assert parse_folded(report("--format", "folded", "--type", "alloc_space", batch)) == {"allocate": MIB}
    assert parse_folded(report("--format", "folded", "--type", "touched_pages", batch)) == {"touch": 512}


def test_the_lost_and_unnamed_shares_are_given(report, tmp_path):
    rows = [([name], [share, share * SECOND], {}) for name, share in [("main", 6), ("service+0x1a0", 3), ("[lost]", 1)]]
    batch = write_batch(tmp_path, 0, {"cpu": rows}, counters={"lock": {"samples": 75, "lost": 25}})
    lines = section(report(batch), "Lost")
    assert lines[0] == "Lost: 10.0% of cpu; 25 lock samples. Incomplete stacks: 0%."
    assert lines[1] == "Unnamed: 30.0% of cpu."
    assert lines[2].startswith("To get symbols for service,")


def test_incomplete_stacks_are_a_share_of_the_time_and_not_of_the_samples(report, tmp_path):
    rows = [
        (["main", "wait_briefly"], [98, SECOND], {}),
        (["[truncated]", "recurse"], [1, 2 * SECOND], {}),
        (["[unwind failed: unreadable stack]", "wait_long"], [1, 7 * SECOND], {}),
    ]
    counters = {"lock": {"samples": 100, "truncated": 1, "unwind_failures": 1}}
    batch = write_batch(tmp_path, 0, {"lock": rows}, counters=counters)
    assert section(report(batch), "Lost")[0] == "Lost: 0%. Incomplete stacks: 90.0% of delay."


def test_a_runtimes_function_is_named_rather_than_its_interpreter(report, tmp_path):
    rows = [
        (["cpython`Py_Main", "python`Cart.read", "cpython`PyNumber_Add", "libc`memcpy"], [2, 2 * SECOND], {}),
        (["cpython`Py_Main", "cpython`gc_collect"], [1, SECOND], {}),
    ]
    assert ranked(report(write_batch(tmp_path, 0, {"cpu": rows})), "CPU") == ["Cart.read", "gc_collect"]


def test_a_java_method_is_named_rather_than_the_stub_that_it_calls(report, tmp_path):
    stubs = ["_complete_monitor_locking_Java", "monitorenter_nofpu Runtime1 stub"]
    rows = [(["java`call_stub", "java`Cart.add", f"java`{stub}"], [1, SECOND], {}) for stub in stubs]
    rows.append((["java`call_stub", "java`[unknown Java method]"], [1, SECOND], {}))
    assert ranked(report(write_batch(tmp_path, 0, {"cpu": rows})), "CPU") == ["Cart.add", "[unknown"]


def test_holders_deadlocks_and_the_longest_stalls_are_listed(report, shop):
    summary = report(shop)
    assert section(summary, "Contended locks")[1:] == [
        "config_lock in shop (100): 20.0 s",
        "100% waiter: read_config",
        "100% held by: reload_config < on_signal < main, while itself waiting",
    ]
    assert section(summary, "Deadlock") == [
        "Deadlock of 2 threads in shop (100), seen from 12:00:50 to 12:01:00",
        "debit (300) waits for ledger_lock, held by thread 301, in debit < main",
        "credit (301) waits for account_lock, held by thread 300, in credit < main",
    ]
    assert section(summary, "Longest waits")[1].startswith("5.00 s at 12:00:32.500 worker-1 (101), lock in read_config")
    assert section(summary, "Longest runs")[1].startswith("285 ms at 12:00:11.000 worker-2 (102) in list_keys < serve")
    assert "Deadlock" not in report("--to", "40s", shop)
    assert "Longest runs" not in report("--thread", "worker-1", shop)


def test_the_waits_of_idle_threads_and_housekeepers_are_not_stalls(report, tmp_path):
    housekeeper = ["libc`clone3", "libc`start_thread", "libc`pthread_cond_timedwait", "libc`__futex_wait"]
    rows = [
        (["wait_for_job"], [1, 9 * SECOND], thread(1, "spare") | {"wait": "condition"}),
        (housekeeper, [9, 8 * SECOND], thread(2, "purger") | {"wait": "condition"}),
        (["borrow_connection"], [9, 7 * SECOND], thread(3, "worker") | {"wait": "condition"}),
    ]
    waits = [
        labels
        | {"start_ns": START_NS, "duration_ns": values[1], "stack": [name.split("`")[-1] for name in stack[::-1]]}
        for stack, values, labels in rows
    ]
    batch = write_batch(tmp_path, 0, {"offcpu": rows}, longest_waits=waits)
    summary = report(batch)
    assert section(summary, "Longest waits")[1:] == [
        "7.00 s at 12:00:00.000 worker (3), condition in borrow_connection"
    ]
    assert ranked(summary, "Waiting for work") == ["pthread_cond_timedwait"]
    assert len(section(report("--idle", batch), "Longest waits")[1:]) == 3


def test_an_applications_lock_is_charged_to_its_caller_and_titles_tell_namesakes_apart(report, tmp_path):
    backends = [thread(pid, "postgres", pid, "postgres") for pid in (1, 2)]
    stack = ["XLogFlush", "LWLockAcquireOrWait", "PGSemaphoreLock", "libc`sem_wait"]
    rows = [(stack, [5, SECOND], backend | {"wait": "lock"}) for backend in backends]
    wait = backends[0] | {"start_ns": START_NS, "duration_ns": SECOND, "wait": "lock", "title": "postgres: COMMIT"}
    titles = [backends[1] | {"title": "postgres: walwriter"}]
    summary = report(write_batch(tmp_path, 0, {"offcpu": rows}, longest_waits=[wait], processes=titles))
    assert ranked(summary, "Off-CPU") == ["XLogFlush"]
    assert '"postgres: walwriter"' in section(summary, "Time budget")
    assert section(summary, "Longest waits")[1].endswith('"postgres: COMMIT"')


def test_an_unknown_holder_is_said_to_be_unknown(report, tmp_path):
    batch = write_batch(tmp_path, 0, {"lock": [(["wait"], [1, SECOND], thread(1, "a"))]})
    assert section(report(batch), "Contended locks")[-1] == "100% held by: not known"


@pytest.mark.parametrize(
    ("arguments", "seconds"),
    [
        ([], 72),
        (["--from", "10s", "--to", "30s"], 24),
        (["--from", "31s", "--to", "32s"], 12),
        (["--from", "-20s"], 24),
        (["--to", "2026-01-01T12:00:30Z"], 36),
        (["--from", "2026-01-01 14:00:40.000+02:00"], 24),
        (["--pid", "7,100"], 72),
        (["--process", "sh*"], 72),
        (["--thread", "worker-[12]"], 36),
        (["--thread", "103"], 18),
        (["--label", "tid=10[123]", "--label", "thread_name=*-1"], 18),
        (["--function", "parse"], 6),
        (["--function", "tcp_*", "--thread", "101", "--to", "40s"], 3),
    ],
)
def test_filters(total, shop, arguments, seconds):
    assert total(*arguments, shop) == seconds * SECOND


def test_folded_and_json_values_are_exact(report, tmp_path):
    large = 2**60 + 1
    rows = [(["a", "b", "a"], [1, large], {"k": 1}), (["a", "b", "a"], [1, 2], {"k": 2}), ([], [1, 5], {})]
    batch = write_batch(tmp_path, 0, {"cpu": rows})
    assert report("--format", "folded", batch) == f"[no stack] 5\na;b;a {large + 2}\n"
    (cpu,) = json.loads(report("--format", "json", "--type", "cpu", batch))["types"]
    assert cpu["total"] == large + 7
    assert cpu["functions"][0] == {"name": "a", "flat": large + 2, "cum": large + 2, "own": large + 2}


def merged_profile(quartet, tmp_path, *arguments):
    with (tmp_path / "merged").open("wb") as output:
        quartet.run("report", "--format", "pprof", *arguments, stdout=output).finish()
    return parse_profile((tmp_path / "merged").read_bytes())


def test_pprof_output_merges_windows_and_keeps_labels(quartet, shop, tmp_path):
    merged = merged_profile(quartet, tmp_path, shop)
    assert merged.sample_types == [name for names in SAMPLE_TYPES.values() for name in names]
    assert (merged.time_nanos, merged.duration_nanos) == (START_NS, 60 * SECOND)
    assert merged.samples.total("inuse_space") == 26 * MIB
    cpu = merged_profile(quartet, tmp_path, "--type", "cpu", "--function", "checksum", shop)
    assert [(sample.labels["tid"], sample.values) for sample in cpu.samples] == [
        (tid, {"cpu": 12 * SECOND}) for tid in range(101, 105)
    ]


def test_a_diff_is_normalised_by_duration_in_every_format(quartet, report, shop, tmp_path):
    window = shop_window(0)
    window["cpu"].append((["serve", "new_feature"], [100, SECOND], thread(101, "worker-1")))
    arguments = ["--diff", shop, write_batch(tmp_path, 0, window)]
    summary = report(*arguments)
    assert section(summary, "CPU")[:3] == [
        "CPU: 13.0 s (+1.00 s, +8.3%)",
        "+1.00 s 0 s -> 1.00 s new_feature +8.3% ±2.1%",
        "0 s 8.00 s -> 8.00 s checksum",
    ]
    assert section(summary, "In use")[1] == "-5.00 MiB 6.00 MiB -> 1.00 MiB keep_session -19.2% ±18.7%"
    assert f"start_thread;serve;checksum {8 * SECOND} {8 * SECOND}\n" in report("--format", "folded", *arguments)
    assert json.loads(report("--format", "json", "--type", "cpu", *arguments))["types"][0]["base_total"] == 12 * SECOND
    assert merged_profile(quartet, tmp_path, "--type", "cpu", *arguments).samples.total("cpu") == SECOND


def test_names_stay_text_in_the_terminal_and_in_folded_output(report, tmp_path):
    name = "a\x1b]0;x\x07\x9b2J\n\udcffb;c 1"
    stall = thread(1, name) | {"start_ns": START_NS, "duration_ns": 5, "stack": [name], "wait": name, "title": name}
    stall = {key: value.replace("\udcff", "") if isinstance(value, str) else value for key, value in stall.items()}
    labels = thread(1, name, comm=name) | {"lock": name, "holder": name, "holder_stack": name}
    rows = [([name], [1, 1], labels)]
    batch = write_batch(tmp_path, 0, {"cpu": rows, "lock": rows}, longest_waits=[stall | {"stack": [name[:9]]}])
    for form in ("text", "json"):
        output = report("--format", form, batch)
        assert "2J\ufffd\ufffdb" in output
        assert output.replace("\n", "").isprintable()
    assert report("--format", "folded", batch) == "a\ufffd]0:x\ufffd\ufffd\ufffd2J\ufffd\ufffdb:c 1 1\n"


@pytest.mark.parametrize("pack", [bytes, gzip.compress], ids=["plain", "gzipped"])
def test_any_pprof_file_is_read_from_a_path_or_a_pipe(processes, report, tmp_path, pack):
    rows = [([f"site_{index}", "libc`malloc"], [1, index * MIB], {}) for index in range(1, 8)]
    path = tmp_path / "heap"
    path.write_bytes(pack(encode_profile(["objects/count", "space/bytes"], rows)))
    assert ranked(report(path), "space") == ["site_7", "site_6", "site_5", "site_4", "site_3"]
    assert processes.output("sh", "-c", 'cat "$1" | "$0" report --long -', QUARTET, path) == report(path)
