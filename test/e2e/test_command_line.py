"""Options, help, and what bad input gets."""

import re

import pytest

from support.paths import QUARTET, ROOT


def assert_one_line(process, status, text, folder):
    assert (process.returncode, process.stdout) == (status, "")
    assert len(process.stderr.splitlines()) == 1, process.stderr
    assert process.stderr.startswith("quartet: ")
    assert text in process.stderr
    assert not list(folder.rglob("batch.json"))
    assert not (folder / "ran").exists()


RUN = ["--", "touch", "ran"]


@pytest.mark.parametrize(
    ("arguments", "status", "text"),
    [
        (["frobnicate"], 2, "unknown command frobnicate"),
        (["record"], 2, "needs a target"),
        (["record", "--perio", "1", *RUN], 2, "unknown option --perio"),
        (["record", "-Z", *RUN], 2, "unknown option -Z"),
        (["record", "--period", *RUN], 2, "--period needs a value"),
        (["record", "--period", "0", *RUN], 2, "--period 0: must be at least 1s"),
        (["record", "-d", "soon", *RUN], 2, "--duration soon: expected a time"),
        (["record", "--profiles", "cpu,heap", *RUN], 2, "unknown profile heap"),
        (["record", "--alloc-interval=12Q", *RUN], 2, "expected a size"),
        (["record", "--max-memory", "1M", *RUN], 2, "must be at least"),
        (["record", "--label", "zone", *RUN], 2, "KEY=VALUE"),
        (["record", "--upload", "not a url", *RUN], 2, "--upload"),
        (["record", "--engine", "\x1b[2J", *RUN], 2, "--engine \ufffd[2J"),
        (["record", "--control", "tcp:1", *RUN], 2, "expected unix:PATH"),
        (["record", "--control", "fd:7,8", *RUN], 2, "descriptor 7 is not open"),
        (["record", "--delay=-1", *RUN], 2, "needs --control"),
        (["record", "-p", "1,x"], 2, "expected process ids"),
        (["agent", "-p", "2147483647", "stray"], 2, "unexpected argument stray"),
        (["ctl"], 2, "needs a command"),
        (["ctl", "--control", "unix:absent", "ping"], 1, "no Quartet listens on absent"),
        (["record", "-p", "2147483647"], 1, "cannot attach to PID 2147483647: no such process"),
        (["record", "--", "no-such-program"], 1, "cannot run no-such-program: command not found"),
        (["record", "--", "/"], 1, "cannot run /: is a directory"),
        (["record", "--control", "unix:absent/socket", *RUN], 1, "cannot listen on absent/socket"),
    ],
)
def test_bad_input_gets_one_line_and_leaves_nothing(quartet, tmp_path, arguments, status, text):
    assert_one_line(quartet.run(*arguments), status, text, tmp_path)
    assert not (tmp_path / "quartet-profiles").exists()


@pytest.mark.root
def test_an_unusable_output_folder_keeps_the_command_from_running(quartet, tmp_path):
    assert_one_line(quartet.run("record", "-o", "/dev/null/out", *RUN), 1, "/dev/null/out", tmp_path)


@pytest.mark.root
def test_an_exec_that_fails_late_makes_no_batch(quartet, tmp_path):
    script = tmp_path / "script"
    script.write_text("#!/no/such/interpreter\n")
    script.chmod(0o755)
    assert_one_line(quartet.run("record", "--", script), 1, f"cannot run {script}", tmp_path)


@pytest.mark.root
@pytest.mark.tools("setpriv")
def test_a_lack_of_privilege_names_the_remedy(quartet, tmp_path):
    powerless = ["setpriv", "--bounding-set=-all", "--inh-caps=-all"]
    assert_one_line(quartet.run("record", "--engine", "bpf", *RUN, prefix=powerless), 1, "CAP_BPF", tmp_path)
    assert not (tmp_path / "quartet-profiles").exists()


def test_a_bad_variable_is_named_unless_a_flag_overrides_it(quartet):
    env = {"QUARTET_PERIOD": "never", "QUARTET_LABEL": r"a=1\,2,oops"}
    assert "QUARTET_PERIOD: --period never" in quartet.run("record", env=env).stderr
    assert "QUARTET_LABEL: --label oops" in quartet.run("record", "--period=1", env=env).stderr
    assert "needs a target" in quartet.run("record", "--period=1", "--label", "b=2", env=env).stderr


def test_help_gives_each_commands_own_defaults_and_knows_every_option_of_the_manual(processes):
    commands = re.findall(r"^  ([a-z]+) ", processes.output(QUARTET, "--help"), re.M)
    helps = {command: processes.output(QUARTET, command, "--help") for command in commands}
    assert re.search(r"--frequency HZ .*\[99\]", helps["record"])
    assert re.search(r"--frequency HZ .*\[19\]", helps["agent"])
    documented = re.findall(r"^\| `(?:-\w, )?(--[a-z-]+)", (ROOT / "docs/usage.md").read_text(), re.M)
    assert len(documented) > 20
    assert [option for option in documented if option not in helps["record"] + helps["agent"]] == []
    assert re.fullmatch(r"quartet \d+\.\d+\.\d+\n", processes.output(QUARTET, "--version"))
