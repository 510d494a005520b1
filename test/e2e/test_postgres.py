"""The distribution's PostgreSQL, whose locks use no futex, against its own account of who waits."""

from collections import Counter

import pytest

from support.batches import Batches
from support.postgres import running_postgres

CLIENTS = 8

pytestmark = pytest.mark.root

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
    with running_postgres(processes) as server:
        yield server


def test_lock_share_matches_pg_stat_activity(server, processes, quartet, note):
    psql = server.client_command("psql", "--quiet", "--no-psqlrc", "--tuples-only", "--no-align", "-c")
    processes.output(*server.client_command("pgbench", "--initialize", "--scale=1"))
    processes.start(*server.client_command("pgbench", f"--client={CLIENTS}", "--time=600"))
    query = "select pid from pg_stat_activity where application_name = 'pgbench'"
    recorder = quartet.attach(server.process)
    backends = server.process.wait_until(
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
    assert all(titles[pid] == "postgres: client backend" for pid in backends), titles
    assert "postgres: checkpointer" in titles.values()
