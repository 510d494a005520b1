"""The PHPs to profile: the distribution's, or the executables that QUARTET_TEST_PHPS lists with colons."""

import os
import shutil
import signal
import socket
import struct
import subprocess
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from support.paths import Unavailable
from support.processes import Processes

PHPS = os.environ.get("QUARTET_TEST_PHPS", "/usr/bin/php").split(":")


@dataclass(frozen=True)
class PhpBuild:
    path: Path
    minor: int
    extensions: str

    def options(self, jit: str | None = None) -> list[str]:
        """Without `jit` there is no OPcache; "disable" gives OPcache alone."""
        settings = ["opcache.enable=0"]
        if jit:
            settings = ["opcache.enable_cli=1", f"opcache.jit={jit}", "opcache.jit_buffer_size=16M"]
            settings += ["opcache.file_update_protection=0"]
            settings += [f"zend_extension={self.extensions}/opcache.so"] * (self.minor < 5)
        return ["-n", *(word for setting in settings for word in ("-d", setting))]


@cache
def describe_php(php: str) -> PhpBuild:
    if not Path(php).exists():
        raise Unavailable(f"needs {php}")
    program = "echo PHP_MINOR_VERSION, ' ', getenv('PHP_EXTENSIONS') ?: PHP_EXTENSION_DIR;"
    minor, extensions = subprocess.check_output([php, "-n", "-r", program], text=True).split()
    return PhpBuild(Path(php), int(minor), extensions.rstrip("\0"))  # conda pads what it relocates


class FastCgiPool:
    """PHP-FPM with a fixed number of workers or, for a build that lacks it, the same pool by php-cgi."""

    def __init__(self, processes: Processes, build: PhpBuild, workers: int, jit: str | None) -> None:
        self.address = processes.folder / f"pool-{len(list(processes.folder.glob('pool-*')))}"
        fpm, cgi = build.path.parent.parent / f"sbin/php-fpm8.{build.minor}", build.path.with_name("php-cgi")
        if shutil.which(fpm):
            settings = self.address.with_suffix(".conf")
            settings.write_text(
                f"error_log = /dev/stderr\n[shop]\nlisten = {self.address}\npm = static\npm.max_children = {workers}\n"
            )
            self.master = processes.start(fpm, "-F", "-R", "-y", settings, *build.options(jit))
        elif shutil.which(cgi):
            environment = {"PHP_FCGI_CHILDREN": workers, "PHP_FCGI_MAX_REQUESTS": 0}
            options = [*build.options(jit), "-d", "cgi.force_redirect=0"]
            self.master = processes.start(cgi, *options, "-b", self.address, env=environment)
        else:
            raise Unavailable(f"needs {fpm}")
        self.workers: list[int] = []
        self._wait_for_new_workers(workers)

    def _wait_for_new_workers(self, count: int) -> None:
        children = Path(f"/proc/{self.master.pid}/task/{self.master.pid}/children")

        def list_new() -> list[int]:
            return [pid for pid in map(int, children.read_text().split()) if pid not in self.workers]

        self.master.wait_until(lambda: len(list_new()) == count, "its workers")
        self.workers = list_new()

    def replace_workers(self) -> None:
        for pid in self.workers:
            os.kill(pid, signal.SIGKILL)
        self._wait_for_new_workers(len(self.workers))

    def request(self, script: Path, **parameters: object) -> str:
        """The body of the reply."""
        begin, end, parameter, stdin, stdout, responder = 1, 3, 4, 5, 6, 1
        pairs = b""
        for name, value in {"SCRIPT_FILENAME": script, "REQUEST_METHOD": "GET", **parameters}.items():
            text = str(value).encode()
            pairs += struct.pack(">BI", len(name), len(text) | 1 << 31) + name.encode() + text
        records = [(begin, struct.pack(">H6x", responder)), (parameter, pairs), (parameter, b""), (stdin, b"")]
        with socket.socket(socket.AF_UNIX) as connection:
            connection.connect(str(self.address))
            connection.sendall(b"".join(struct.pack(">BBHH2x", 1, kind, 1, len(data)) + data for kind, data in records))
            with connection.makefile("rb") as stream:
                reply, kind = b"", 0
                while kind != end:
                    kind, length, padding = struct.unpack(">xB2xHBx", stream.read(8))
                    data = stream.read(length + padding)[:length]
                    reply += data * (kind == stdout)
        return reply.decode().partition("\r\n\r\n")[2]
