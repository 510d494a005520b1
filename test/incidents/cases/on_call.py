"""Faults that on-call engineers meet, at least one for each kind of finding.

These were written from the findings' definitions alone, blind to the rules that produce them.
"""

import os
import shutil
import sys
import time
from pathlib import Path
from types import SimpleNamespace

from harness import PYTHON, SERVICES, free_port, incident, is_listening

JARS = Path("/usr/share/java")
JETTY = [JARS / f"{name}.jar" for name in ("jetty9-server", "jetty9-http", "jetty9-io", "jetty9-util", "servlet-api")]


def with_workers(master, count):
    """A pre-forking server's processes, as pgrep would list them."""
    children = Path(f"/proc/{master.pid}/task/{master.pid}/children")
    master.wait_until(lambda: len(children.read_text().split()) == count, "its workers")
    return [master, *(SimpleNamespace(pid=int(pid)) for pid in children.read_text().split())]


def newest(pattern):
    """The last match of a glob under the root, or the glob itself for `scene.need` to complain of."""
    return max(Path("/").glob(pattern), default=Path("/", pattern))


def serve_jetty(scene, name, *options, jars=(), **env):
    jars = [str(jar) for jar in (*JETTY, *jars)]
    scene.need(*jars)
    class_path = ":".join([*jars, str(scene.folder)])
    scene.build("javac", "-cp", class_path, "-d", scene.folder, SERVICES / f"{name}.java")
    return scene.serve("java", *options, "-cp", class_path, name, **env)


def serve_go(scene, name, **env):
    scene.build("go", "build", "-o", scene.folder / name, SERVICES / f"{name}.go")
    return scene.serve(scene.folder / name, **env)


def start_postgres(scene, *statements):
    """The port of a new server that is not profiled, and has run these statements."""
    programs = newest("usr/lib/postgresql/*/bin")
    scene.need(str(programs), "unshare")
    not_root = ["unshare", "--map-user=65534"]  # PostgreSQL refuses root, and only root may enter the folder
    data, port = scene.folder / "postgres", free_port()
    scene.build(*not_root, programs / "initdb", "--no-sync", "--no-locale", "-A", "trust", "-U", "shop", data)
    settings = ["-h", "127.0.0.1", "-p", port, "-k", "", "-F", "-c", "max_parallel_workers_per_gather=0"]
    server = scene.beside(*not_root, programs / "postgres", "-D", data, *settings)
    server.wait_until(lambda: is_listening(port) and "ready" in (data / "postmaster.pid").read_text(), "recovery")
    commands = [f"--command={statement}" for statement in statements]
    scene.processes.output(programs / "psql", f"postgresql://shop@127.0.0.1:{port}/postgres", *commands)
    return port


@incident("deadlock", "*move_stock*")
def microhttpd_opposite_transfers(scene):
    """Requests move stock one way and a background job the other. Each locks its source first."""
    program = scene.folder / "warehouse"
    scene.build("g++", "-O2", "-g", "-pthread", "-o", program, SERVICES / "warehouse.cc", "-lmicrohttpd")
    service = scene.serve(program)
    scene.load("/dispatch", rate=50 if scene.faulty else 3, warm_up=0 if scene.faulty else 3)
    if scene.faulty:
        time.sleep(3)  # about every second run of the job meets a request
    return service


@incident("lock", "*flagEnabled*")
def go_refresh_under_write_lock(scene):
    """Feature flags are fetched with the write lock held, and their server has become slow."""
    service = serve_go(scene, "feature_flags", BACKEND=scene.backend(0.4 if scene.faulty else 0.002))
    scene.load("/home", rate=30 if scene.faulty else 5)
    return service


@incident("lock", "*open_cart*")
def php_fpm_session_lock(scene):
    """One browser's parallel requests queue for its session file, which stays locked over a remote call."""
    fpm, fpm_port = newest("usr/sbin/php-fpm*"), free_port()
    config = scene.folder / "fpm.conf"
    config.write_text(
        f"[global]\nerror_log = {scene.folder}/fpm.log\n"
        f"[www]\nlisten = 127.0.0.1:{fpm_port}\npm = static\npm.max_children = 10\nclear_env = no\n"
        f"php_admin_value[session.save_path] = {scene.folder}\n"
    )
    backend = scene.backend(0.12 if scene.faulty else 0.002)
    master = scene.serve(fpm, "-n", "-F", "-R", "-y", config, listens=False, BACKEND=backend)
    processes = with_workers(master, 10)
    gateway = scene.beside(sys.executable, SERVICES / "fastcgi_gateway.py", scene.port, fpm_port, SERVICES / "cart.php")
    gateway.wait_for_output("ready\n")
    scene.load("/cart", rate=20 if scene.faulty else 4, warm_up=8)
    return processes


@incident("dependency", "*findOrders*")
def jetty_postgres_missing_index(scene):
    """A migration dropped an index, so PostgreSQL reads the whole table for each request."""
    database = start_postgres(
        scene,
        "CREATE UNLOGGED TABLE orders AS SELECT id, 'user' || id % 50000 || '@example.com' AS email"
        f" FROM generate_series(1, {600_000 if scene.faulty else 100_000}) id",
        *([] if scene.faulty else ["CREATE INDEX ON orders (lower(email))"]),
        "VACUUM ANALYZE orders",
    )
    service = serve_jetty(scene, "OrderHistory", jars=[JARS / "postgresql.jar"], DATABASE=database)
    scene.load("/orders", rate=5, warm_up=10)
    return service


@incident("thread", "*log_access*")
def rust_log_queue_full(scene):
    """The log collector is slow, so the shipping thread's queue is full and handlers block on it."""
    program = scene.folder / "redirector"
    scene.build("rustc", "--edition=2021", "-O", "-g", "-o", program, SERVICES / "redirector.rs")
    service = scene.serve(program, BACKEND=scene.backend(0.1 if scene.faulty else 0.001))
    scene.load("/docs", rate=40 if scene.faulty else 5, warm_up=30 if scene.faulty else 3)
    return service


@incident("throttled", "*invoice_total*")
def puma_cpu_limit_too_low(scene):
    """A limit of 150 millicores, copied from a smaller service."""
    service = scene.serve(
        "puma", "-e", "production", "-t", "5:5", "-b", f"tcp://127.0.0.1:{scene.port}", SERVICES / "invoices.ru"
    )
    scene.load("/invoice", rate=15 if scene.faulty else 2)
    if scene.faulty:
        scene.service_cgroup.limit_cpu(15_000)
    return service


@incident("starved", "*render_statement*")
def gunicorn_beside_backup_job(scene):
    """The nightly backup's checksums run on the one CPU that the service has."""
    one_cpu = ["taskset", "-c", max(os.sched_getaffinity(0))]
    options = ["--workers=2", f"--bind=127.0.0.1:{scene.port}", f"--chdir={SERVICES}"]
    master = scene.serve(*one_cpu, PYTHON, "-m", "gunicorn", *options, "statements:app")
    scene.load("/statement", rate=10 if scene.faulty else 2)
    for _ in range(5 if scene.faulty else 0):
        scene.serve(*one_cpu, "sha256sum", "/dev/zero", listens=False)
    return with_workers(master, 2)


@incident("gc", "*exportPage*")
def jetty_catalogue_outgrew_heap(scene):
    """The cached catalogue no longer fits the old generation, so every collection is a full one."""
    products = 780_000 if scene.faulty else 20_000
    service = serve_jetty(scene, "CatalogueExport", "-Xms128m", "-Xmx128m", "-XX:+UseSerialGC", PRODUCTS=products)
    scene.load("/export", rate=20 if scene.faulty else 3, warm_up=20 if scene.faulty else 6)
    return service


@incident("stall", "keysCommand")
def redis_keys_from_cron(scene):
    """A clean-up job runs KEYS over a large keyspace, and every other client waits for it to end."""
    scene.need("redis-check-rdb", "redis-cli")
    program = scene.folder / "redis-server"
    program.symlink_to(shutil.which("redis-check-rdb"))  # one program, which acts on its name
    options = ["--bind", "127.0.0.1", "--port", scene.port, "--save", "", "--enable-debug-command", "local"]
    service = scene.serve(program, *options)
    client = ["redis-cli", "-p", scene.port]
    scene.processes.output(*client, "debug", "populate", 1_500_000 if scene.faulty else 10_000, "shop:session:eu-west")
    scene.beside(*client, "-r", -1, "-i", 0.05, "incr", "visits")
    search = ["keys"] if scene.faulty else ["scan", 0, "match"]
    scene.beside(*client, "-r", -1, "-i", 3, *search, "*:expired")
    return service


@incident("leak", "*build_receipt*", inject=True)
def aiohttp_replies_kept_for_ever(scene):
    """Replies are kept for clients that retry, and the job that should expire them compares the wrong clocks."""
    service = scene.serve(PYTHON, SERVICES / "receipts.py")
    scene.load("/pay", rate=20 if scene.faulty else 5, warm_up=15)
    return service


@incident("allocation", "*compressEvent*", inject=True)
def go_gzip_writer_per_event(scene):
    """Each small event gets a new gzip writer, and with it about a megabyte of tables."""
    service = serve_go(scene, "event_ingest")
    scene.load("/ingest", rate=20 if scene.faulty else 3)
    return service


@incident("cpu", "*uniqueRecipients*")
def express_quadratic_dedupe(scene):
    """Duplicates are removed by searching an array, which was quick while mailing lists were short."""
    scene.need("/usr/share/nodejs/express")
    service = scene.serve("node", SERVICES / "mailing_list.js", NODE_PATH="/usr/share/nodejs")
    scene.load("/recipients", rate=15 if scene.faulty else 3)
    return service
