"""The distribution's PostgreSQL, with a database of its own on a Unix socket."""

import contextlib
import os
import pwd
import signal
import tempfile
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from support.paths import Unavailable
from support.processes import Process, Processes


def postgres_program(name: str) -> Path:
    folders = [path.parent for path in Path("/usr/lib/postgresql").glob("*/bin/postgres")]
    if not folders:
        raise Unavailable("needs PostgreSQL's server")
    return max(folders) / name


def give_to_nobody(folder: Path) -> list[object]:
    """The server refuses to run as root. Returns a prefix that runs a command as the folder's new owner."""
    nobody = pwd.getpwnam("nobody")
    os.chown(folder, nobody.pw_uid, nobody.pw_gid)
    return ["setpriv", f"--reuid={nobody.pw_uid}", f"--regid={nobody.pw_gid}", "--clear-groups", "env", "-C", folder]


@dataclass
class Postgres:
    process: Process
    folder: Path

    def client_command(self, program: str, *arguments: object) -> list[object]:
        return [postgres_program(program), "-h", self.folder, "-U", "root", *arguments]


@contextlib.contextmanager
def running_postgres(processes: Processes, env: Mapping[str, object] | None = None) -> Iterator[Postgres]:
    """It does not wait for the disk."""
    # A socket's path has to be short.
    with tempfile.TemporaryDirectory(prefix="quartet-pg-") as name:
        folder = Path(name)
        as_nobody = give_to_nobody(folder)
        processes.output(*as_nobody, postgres_program("initdb"), "--no-sync", "--no-locale", "-U", "root", "data")
        settings = ["-D", "data", "-h", "", "-k", folder, "-F"]
        server = Postgres(processes.start(*as_nobody, postgres_program("postgres"), *settings, env=env), folder)
        try:
            is_ready = server.client_command("pg_isready")
            server.process.wait_until(lambda: processes.run(*is_ready).returncode == 0, "the server")
            processes.output(*server.client_command("createdb", "root"))
            yield server
        finally:
            server.process.signal(signal.SIGQUIT)  # which it passes on: its children are in sessions of their own
            server.process.wait()
