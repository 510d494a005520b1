"""Symbols come from the code that ran, whatever happens to processes and files."""

import json
import re
import shutil

import pytest

from support.paths import workload

pytestmark = pytest.mark.root

CPU_ONLY = ["--profiles", "cpu", "-F", 1999]
WORK_MS = 300


@pytest.fixture
def assert_found(assert_close):
    """Checks a function's time, under `name` if it should have another. Runs this short are only good to 15%."""

    def check(samples, figures, function, name=None):
        __tracebackhide__ = True
        measured = samples.under("main", name or function).total("cpu")
        stolen = figures.get(f"{function}.blocked", 0)
        assert_close(function, measured, figures[function], 0.15, samples.describe("cpu"), stolen)

    return check


def copy(name, destination):
    destination.unlink(missing_ok=True)
    return shutil.copy(workload(name), destination)


def let_finish(recorder, *targets):
    for target in targets:
        target.send()
        target.finish()
    return recorder.finish()


@pytest.mark.tools("strip")
def test_a_stripped_function_is_an_offset_and_not_its_neighbour(quartet, processes, tmp_path, assert_found):
    library = tmp_path / "libbare.so"
    processes.output("strip", "-o", library, workload("libplugin_a.so"))
    batches, figures = quartet.record([workload("scripted_a"), "load", library, "call", WORK_MS], *CPU_ONLY)
    samples = batches.samples("cpu")
    assert_found(samples, figures, "plugin_a", f"libbare.so+{figures['plugin_a.offset']:#x}")
    assert not samples.under("cold_neighbour")


@pytest.mark.parametrize("replaced", ["before the attach", "after the attach"])
def test_replaced_files_keep_the_names_of_the_running_build(quartet, processes, tmp_path, assert_found, replaced):
    def install(build):
        copy(f"scripted_{build}", tmp_path / "program")
        copy(f"libplugin_{build}.so", tmp_path / "plugin.so")

    install("a")
    target = processes.start_ready("./program", "load", "./plugin.so", "wait", "work", WORK_MS, "call", WORK_MS)
    if replaced == "before the attach":
        install("b")
    recorder = quartet.attach(target, *CPU_ONLY)
    if replaced == "after the attach":
        install("b")
    samples = let_finish(recorder, target).samples("cpu")
    assert_found(samples, target.figures, "work_a")
    assert_found(samples, target.figures, "plugin_a")


def test_one_path_is_two_programs_in_two_mount_namespaces(quartet, processes, tmp_path, assert_found):
    path = tmp_path / "program"
    path.touch()
    script = f'mount --bind "$0" "$1" && exec "$1" wait work {WORK_MS}'
    targets = {
        build: processes.start_ready("unshare", "--mount", "sh", "-c", script, workload(f"scripted_{build}"), path)
        for build in "ab"
    }
    recorder = quartet.attach(list(targets.values()), *CPU_ONLY)
    samples = let_finish(recorder, *targets.values()).samples("cpu")
    for build, target in targets.items():
        assert_found(samples.labelled(pid=target.pid), target.figures, f"work_{build}")


@pytest.mark.tools("strip")
def test_a_stripped_copy_does_not_hide_its_twins_names(quartet, processes, tmp_path, assert_found):
    processes.output("strip", "-o", tmp_path / "bare", workload("scripted_a"))
    bare = processes.start_ready("./bare", "wait", "work", WORK_MS)
    twin = processes.start_ready("sh", "-c", f'echo ready; read line; exec "$0" work {WORK_MS}', workload("scripted_a"))
    recorder = quartet.attach([bare, twin], *CPU_ONLY)
    bare.send()
    bare.finish()
    recorder.process.wait_until(lambda: recorder.batches.samples("cpu").labelled(pid=bare.pid), "the copy's samples")
    assert_found(let_finish(recorder, twin).samples("cpu").labelled(pid=twin.pid), twin.figures, "work_a")


def overwrite(path, offset, data):
    with open(path, "r+b") as file:
        file.seek(offset)
        file.write(data)


def record_damaged_plugin(quartet, processes, library, offset, data):
    """The damage is done after loading, to bytes that the running code does not read."""
    copy("libplugin_a.so", library)
    target = processes.start_ready(workload("scripted_a"), "load", library, "wait", "call", WORK_MS, "work", WORK_MS)
    overwrite(library, offset, data)
    return let_finish(quartet.attach(target, *CPU_ONLY), target), target.figures


def in_file(samples, path):
    return samples.where(lambda sample: sample.user_frames and sample.user_frames[0].mapping.endswith(path.name))


def test_a_malformed_file_is_skipped_and_counted(quartet, processes, tmp_path, assert_found, assert_close):
    library = tmp_path / "libbroken.so"
    batches, figures = record_damaged_plugin(quartet, processes, library, 4, b"\xee" * 60)
    samples = batches.samples("cpu")
    assert_found(samples, figures, "work_a")
    assert_close("unnamed", in_file(samples, library).total("cpu"), figures["plugin_a"], 0.15, samples.describe("cpu"))
    assert in_file(samples, library) == in_file(samples, library).at(re.compile(r"^libbroken\.so\+0x"))
    assert batches.counter("profiler", "files_malformed") >= 1


@pytest.mark.tools("readelf")
@pytest.mark.parametrize("section", [".eh_frame", ".symtab", ".debug_info"])
def test_a_garbled_section_loses_no_time(quartet, processes, tmp_path, assert_found, assert_close, section):
    listing = processes.output("readelf", "--wide", "--sections", workload("libplugin_a.so"))
    offset, size = (int(field, 16) for field in re.search(rf" \{section} +\w+ +\w+ (\w+) (\w+)", listing).groups())
    library = tmp_path / "libgarbled.so"
    garbage = bytes((index * 151 + 7) % 256 for index in range(size))
    batches, figures = record_damaged_plugin(quartet, processes, library, offset, garbage)
    samples = batches.samples("cpu")
    assert_found(samples, figures, "work_a")
    assert_close("plugin", in_file(samples, library).total("cpu"), figures["plugin_a"], 0.15, samples.describe("cpu"))


def test_a_file_truncated_after_dlclose_loses_no_time(quartet, tmp_path, assert_found, assert_close):
    library = copy("libplugin_a.so", tmp_path / "libcut.so")
    steps = ["load", library, "call", WORK_MS, "unload", "truncate", library, "work", WORK_MS]
    # One window, so that names are looked up only after the file is empty.
    batches, figures = quartet.record([workload("scripted_a"), *steps], *CPU_ONLY, period="1m")
    samples = batches.samples("cpu")
    assert_found(samples, figures, "work_a")
    plugin = in_file(samples, library)
    assert_close("plugin", plugin.total("cpu"), figures["plugin_a"], 0.15, samples.describe("cpu"))
    if not plugin.under("plugin_a"):
        assert plugin == plugin.at(re.compile(r"^libcut\.so\+0x"))
        assert batches.counter("profiler", "files_malformed") + batches.counter("profiler", "files_unreadable") >= 1


def test_a_forked_child_outlives_its_parent(quartet, assert_found):
    steps = ["load", workload("libplugin_a.so"), "orphan", "sleep", 1200, "work", WORK_MS, "call", WORK_MS]
    batches, figures = quartet.record([workload("scripted_a"), *steps], *CPU_ONLY)
    samples = batches.samples("cpu").labelled(pid=figures["orphan"])
    assert_found(samples, figures, "work_a")
    assert_found(samples, figures, "plugin_a")


def test_exec_puts_other_names_at_the_same_address(quartet, assert_found):
    command = [workload("scripted_a"), "work", WORK_MS, "exec", workload("scripted_b"), "work", 2 * WORK_MS]
    batches, figures = quartet.record(command, *CPU_ONLY, period="1m")
    assert figures["work_a.address"] == figures["work_b.address"]
    for build in "ab":
        assert_found(batches.samples("cpu").labelled(comm=f"scripted_{build}"), figures, f"work_{build}")


def test_libraries_loaded_in_turn_at_one_address_keep_their_names(quartet, assert_found):
    steps = ["work", 100]
    for build, duration_ms in (("a", WORK_MS), ("b", 2 * WORK_MS)):
        steps += ["load", workload(f"libplugin_{build}.so"), "call", duration_ms, "unload"]
    batches, figures = quartet.record([workload("scripted_a"), *steps], *CPU_ONLY, period="1m")
    assert figures["plugin_a.address"] == figures["plugin_b.address"]
    assert_found(batches.samples("cpu"), figures, "plugin_a")
    assert_found(batches.samples("cpu"), figures, "plugin_b")


@pytest.mark.tools("strip")
@pytest.mark.parametrize("launched", [True, False], ids=["launched", "attached"])
def test_awkward_names_are_valid_text_in_every_output(quartet, processes, tmp_path, assert_close, launched):
    program = bytes(tmp_path) + b"/a) \xff\n(b"
    library = bytes(tmp_path) + b"/lib \xfe\n;x).so"
    shutil.copy(bytes(workload("scripted_a")), program)
    processes.output("strip", "-o", library, workload("libplugin_a.so"))
    # The kernel keeps 15 bytes of a name, which cuts the last euro sign.
    command = [program, "load", library, "wait", "call", WORK_MS, "name", "x€€€€€".encode(), "work", WORK_MS]
    if launched:
        recorder = quartet.start_recorder("-F", 1999, command=command)
        target = recorder.process
    else:
        target = processes.start_ready(*command)
        recorder = quartet.attach(target, "-F", 1999)
    batches = let_finish(recorder, target)

    # The reader refuses a string that is not UTF-8.
    for batch in batches:
        for file in batch.manifest["profiles"]:
            assert not any("\n" in text for text in batch.profile(file.partition(".")[0]).strings)
        json.dumps(batch.manifest, ensure_ascii=False).encode()
    samples = batches.samples("cpu")
    plugin = samples.under("main", re.compile(r"^lib .+x\)\.so\+0x"))
    assert_close("plugin", plugin.total("cpu"), target.figures["plugin_a"], 0.15, samples.describe("cpu"))
    assert {sample.labels["thread_name"] for sample in plugin} == {"a) \ufffd\ufffd(b"}
    assert all(sample.labels["thread_name"].startswith("x€€€€\ufffd") for sample in samples.under("work_a"))

    # Encoding fails on what was not UTF-8 in an output.
    text = quartet.run("report", "--long", recorder.output).stdout.encode()
    assert "a) \ufffd\ufffd(b".encode() in text
    assert b"x).so+0x" in text
    folded = quartet.run("report", "--format", "folded", "--type", "cpu", recorder.output).stdout
    assert b"work_a" in folded.encode()
    assert all(line.rpartition(" ")[2].isdigit() for line in folded.splitlines())
    recorder.process.stderr.encode()
