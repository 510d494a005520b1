"""An installation works from any folder. scripts/test-install does the same in a clean root, with the .deb."""

import re
import subprocess

import pytest

from support.batches import load_batches
from support.paths import BUILD, QUARTET, ROOT

EXAMPLE = ROOT / "examples/profile_self.c"


def output(*command, **options):
    result = subprocess.run(list(map(str, command)), capture_output=True, text=True, timeout=120, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    folder = tmp_path_factory.mktemp("install")
    output("cmake", "--install", BUILD, "--prefix", folder / "first")
    return (folder / "first").rename(folder / "moved")


@pytest.fixture(scope="module")
def options_in_help():
    commands = re.findall(r"^  (\w+) ", output(QUARTET, "--help"), re.MULTILINE)
    assert "record" in commands
    return {
        command: set(re.findall(r"^  (?:-\w,|   ) (--[\w-]+)", output(QUARTET, command, "--help"), re.MULTILINE))
        for command in commands
    }


@pytest.mark.root
def test_the_program_finds_its_allocation_sampler(prefix, tmp_path):
    maps = output(prefix / "bin/quartet", "record", "--profiles", "alloc", "-o", tmp_path, "cat", "/proc/self/maps")
    assert re.search(rf"{re.escape(str(prefix))}/lib.*/quartet/libquartet_alloc.so", maps)
    assert load_batches(tmp_path)


@pytest.mark.parametrize("linking", ["shared", "static"])
def test_the_example_builds_with_pkg_config(prefix, tmp_path, linking):
    package = next(prefix.rglob("quartet.pc"))
    assert output(QUARTET, "--version") == f"quartet {output('pkg-config', '--modversion', package)}"
    flags = output("pkg-config", "--cflags", "--libs", *["--static"] * (linking == "static"), package)
    if linking == "static":
        flags = flags.replace("-lquartet", "-l:libquartet.a")
    output("gcc", EXAMPLE, "-o", tmp_path / "example", *flags.split())
    assert ("[libquartet.so.1]" in output("readelf", "--dynamic", tmp_path / "example")) == (linking == "shared")


def test_the_example_builds_with_cmake(prefix, tmp_path):
    (tmp_path / "CMakeLists.txt").write_text(f"""
        cmake_minimum_required(VERSION 3.22)
        project(example C)
        find_package(Quartet 0.1 REQUIRED)
        add_executable(example "{EXAMPLE}")
        target_link_libraries(example Quartet::alloc Quartet::quartet)
    """)
    output("cmake", "-S", tmp_path, "-B", tmp_path / "build", "-G", "Ninja", f"-DCMAKE_PREFIX_PATH={prefix}")
    output("cmake", "--build", tmp_path / "build")
    assert re.search(rf"libquartet.so.1 => {re.escape(str(prefix))}", output("ldd", tmp_path / "build/example"))


@pytest.mark.tools("groff")
def test_the_manual_page_has_every_option(prefix, options_in_help):
    page = prefix / "share/man/man1/quartet.1"
    text = output("groff", "-man", "-ww", "-Tascii", "-P-cbou", page)
    assert not subprocess.run(["groff", "-man", "-ww", "-z", page], capture_output=True, check=True).stderr
    sections = dict(re.findall(r"^   quartet (\w+)\n(.*?)(?=^ {0,3}\S)", text, re.MULTILINE | re.DOTALL))
    for command, options in options_in_help.items():
        assert options - {"--help"} <= set(re.findall(r"--[\w-]+", sections[command]))


def complete_in_bash(prefix, line):
    script = """source "$0"; COMP_WORDS=("$@") COMP_CWORD=$(($# - 1))
        _quartet quartet "${COMP_WORDS[-1]}" "${COMP_WORDS[-2]}"; echo "${COMPREPLY[@]}" """
    file = prefix / "share/bash-completion/completions/quartet"
    return set(output("bash", "-c", script, file, *line.split(" "), cwd=prefix).split())


def complete_in_fish(prefix, line):
    file = prefix / "share/fish/vendor_completions.d/quartet.fish"
    script = "source $argv[1]; complete -C $argv[2]"
    lines = output("fish", "--no-config", "-c", script, file, line, cwd=prefix).splitlines()
    return {line.split("\t")[0].rstrip("/") for line in lines}


@pytest.mark.parametrize(
    "complete", [complete_in_bash, pytest.param(complete_in_fish, marks=pytest.mark.tools("fish"))]
)
def test_a_shell_completes_commands_options_and_values(prefix, options_in_help, complete):
    assert complete(prefix, "quartet re") == {"record", "report"}
    for command, options in options_in_help.items():
        assert complete(prefix, f"quartet {command} --") == options
    assert complete(prefix, "quartet record --engine ") == {"auto", "bpf", "perf"}
    assert complete(prefix, "quartet record -o sh") == {"share"}
    assert complete(prefix, "quartet ctl set_") == {"set_rate", "set_period"}


@pytest.mark.tools("zsh")
def test_zsh_is_given_every_option(prefix, options_in_help):
    script = '_arguments() { print -l -- "$@" }; words=(quartet $1 -) CURRENT=3; source $0'
    for command, options in options_in_help.items():
        given = output("zsh", "-fc", script, prefix / "share/zsh/site-functions/_quartet", command)
        assert set(re.findall(r"^\*?(--[\w-]+)=?\[", given, re.MULTILINE)) == options
