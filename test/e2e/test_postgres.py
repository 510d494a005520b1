"""The distribution's PostgreSQL, whose locks use no futex, against its own account of who waits."""

import os
import pwd
import shutil
import tempfile
from collections import Counter
from pathlib import Path

import pytest

from support.batches import Batches

PROGRAMS = max((path.parent for path in Path("/usr/lib/postgresql").glob("*/bin/postgres")), default=None)
CLIENTS = 8

pytestmark = [pytest.mark.root, pytest.mark.skipif(not PROGRAMS, reason="PostgreSQL's server is not installed")]

SAMPLE_WAITS = """
create temporary table seen (kind text);
do $$ begin
    for round in 1..{rounds} loop
        perform pg_stat_clear_snapshot();
        insert into seen select coalesce(wait_event_type, 'none')
            from pg_stat_activity where application_name = 'pgbench';
        perform pg_sleep(0.002 + random() * 0.006);
    end loop;
end $$;
select kind, count(*) from seen group by kind;
"""


@pytest.fixture
def server(processes):
    # The server refuses to run as root, and a socket's path has to be short.
    nobody = pwd.getpwnam("nobody")
    folder = Path(tempfile.mkdtemp(prefix="quartet-pg-"))
    os.chown(folder, nobody.pw_uid, nobody.pw_gid)
    as_nobody = [
        "setpriv",
        f"--reuid={nobody.pw_uid}",
        f"--regid={nobody.pw_gid}",
        "--clear-groups",
        "env",
        "-C",
        folder,
    ]
    processes.output(*as_nobody, PROGRAMS / "initdb", "--no-sync", "--no-locale", "-U", "root", "data")
    process = processes.start(*as_nobody, PROGRAMS / "postgres", "-D", "data", "-h", "", "-k", folder, "-F")
    process.connection = ["-h", folder, "-U", "root"]
    process.wait_until(
        lambda: processes.run(PROGRAMS / "pg_isready", *process.connection).returncode == 0, "the server"
    )
    processes.output(PROGRAMS / "createdb", *process.connection, "root")
    yield process
    process.signal(3)  # SIGQUIT, which its children get from it: they are in sessions of their own
    process.wait()
    shutil.rmtree(folder)


def test_lock_share_matches_pg_stat_activity(server, processes, quartet, note):
    psql = [PROGRAMS / "psql", *server.connection, "--quiet", "--no-psqlrc", "--tuples-only", "--no-align", "-c"]
    processes.output(PROGRAMS / "pgbench", *server.connection, "--initialize", "--scale=1")
    processes.start(PROGRAMS / "pgbench", *server.connection, f"--client={CLIENTS}", "--time=600")
    query = "select pid from pg_stat_activity where application_name = 'pgbench'"
    recorder = quartet.attach(server)
    backends = server.wait_until(
        lambda: len(pids := processes.output(*psql, query).split()) == CLIENTS and set(map(int, pids)), "the clients"
    )
    first = len(recorder.batches) + 1
    rows = processes.output(*psql, SAMPLE_WAITS.format(rounds=500)).split()
    batches = Batches(recorder.stop()[first:])

    seen = Counter({kind: int(count) for kind, count in (row.split("|") for row in rows)})
    truth = (seen["Lock"] + seen["LWLock"] + seen["BufferPin"]) / seen.total()
    delay = batches.samples("lock").where(lambda sample: sample.labels.get("pid") in backends).total("delay")
    share = delay / (CLIENTS * (batches[-1].end_ns - batches[0].start_ns))
    note(f"lock share {share:.1%}, pg_stat_activity {truth:.1%} (limit 10 points)")
    assert truth > 0.3
    assert abs(share - truth) <= 0.1, batches.samples("offcpu").describe("off_cpu")

    titles = {process["pid"]: process["title"] for process in batches[0].manifest["processes"]}
    assert all(titles[pid].startswith("postgres: root root [local]") for pid in backends), titles
    assert "postgres: checkpointer" in titles.values()
