"""Containers share what is read from a file only if it is the same one, so none can choose another's names."""

import os
import re
import shutil
from pathlib import Path

import pytest

from support.control import Dialogue
from support.paths import workload
from support.resources import open_files

pytestmark = [pytest.mark.root, pytest.mark.tools("objcopy", "unshare")]

CPU_ONLY = ["--profiles", "cpu"]
OVERLAY = 'mount -t overlay overlay -o lowerdir=image,upperdir="$0/upper",workdir="$0/work" root'
# Through the loader, since a file that was started by exec cannot be written.
LOADER = re.search(r"/\S+/ld-linux\S+", Path("/proc/self/maps").read_text())[0]


def forge(path):
    """Renames a function, and keeps the file's size, build id, ends and time."""
    status = path.stat()
    with path.open("r+b") as file:
        data = file.read()
        file.seek(0)
        file.write(data.replace(b"\0work\0", b"\0evil\0"))
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))


@pytest.fixture
def program(tmp_path):
    (tmp_path / "image").mkdir()
    (tmp_path / "root").mkdir()
    path = Path(shutil.copy(workload("record_flood"), tmp_path / "image" / "app"))
    with path.open("ab") as file:
        file.write(bytes(8192))
    return path


def start(processes, *command):
    dialogue = Dialogue(processes, *command)
    assert dialogue.read() == "ready"
    return dialogue


def start_container(processes, name, preparation="true"):
    for folder in ("upper", "work"):
        (processes.folder / name / folder).mkdir(parents=True)
    script = f"{OVERLAY} && {preparation} && exec {LOADER} root/app"
    return start(processes, "unshare", "--mount", "sh", "-c", script, name)


def seen_by(container, tmp_path):
    return Path(f"/proc/{container.pid}/root{tmp_path}/root/app")


def names_of(recorder, *targets):
    for target in targets:
        target.ask("burn 200")
    samples = recorder.stop().samples("cpu")
    return [{name for sample in samples.labelled(pid=target.pid) for name in sample.names} for target in targets]


def test_a_forged_copy_names_only_its_own_process(quartet, processes, program, tmp_path):
    forge(Path(shutil.copy2(program, tmp_path / "app")))
    forger, other = start(processes, tmp_path / "app"), start(processes, program)
    forged, true = names_of(quartet.attach([forger.process, other.process], *CPU_ONLY), forger, other)
    assert "evil" in forged
    assert true & {"work", "evil"} == {"work"}


def test_a_container_cannot_forge_the_file_after_it_has_been_shared(quartet, processes, program, tmp_path):
    forger, other = start_container(processes, "a"), start_container(processes, "b")
    recorder = quartet.attach([forger.process, other.process], *CPU_ONLY)
    forge(seen_by(forger, tmp_path))
    recorder.wait_for_batches(len(recorder.batches) + 2)
    assert names_of(recorder, other)[0] & {"work", "evil"} == {"work"}


def test_a_container_keeps_its_names_after_it_changes_the_mode_of_its_program(quartet, processes, program, tmp_path):
    container = start_container(processes, "a")
    recorder = quartet.attach(container.process, *CPU_ONLY)
    seen_by(container, tmp_path).chmod(0o700)
    recorder.wait_for_batches(len(recorder.batches) + 2)
    assert "work" in names_of(recorder, container)[0]


@pytest.mark.parametrize("mount", ["overlay", "bind"])
def test_a_debug_file_serves_only_the_containers_that_have_it(quartet, processes, program, tmp_path, mount):
    debug = tmp_path / "app.debug"
    processes.output("objcopy", "--only-keep-debug", program, debug)
    processes.output("objcopy", "--strip-all", f"--add-gnu-debuglink={debug}", program)
    forge(debug)
    if mount == "overlay":
        forger, other = start_container(processes, "a", "cp app.debug root"), start_container(processes, "b")
    else:
        (tmp_path / "image" / ".debug").mkdir()
        script = "mount -t tmpfs none image/.debug && cp app.debug image/.debug && exec image/app"
        forger, other = start(processes, "unshare", "--mount", "sh", "-c", script), start(processes, program)
    forged, true = names_of(quartet.attach([forger.process, other.process], *CPU_ONLY), forger, other)
    assert "evil" in forged
    assert "evil" not in true
    assert any(name.startswith("app+0x") for name in true)


def test_the_containers_of_one_image_share_one_open_file_which_outlasts_the_first(quartet, processes, program):
    containers = [start_container(processes, str(number)) for number in range(20)]
    recorder = quartet.attach([container.process for container in containers], *CPU_ONLY)
    assert sum(path.endswith("/app") for path in open_files(recorder.process.pid).values()) == 1
    containers[0].process.kill()
    assert "work" in names_of(recorder, containers[-1])[0]
