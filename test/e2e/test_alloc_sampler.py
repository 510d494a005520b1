"""libquartet_alloc.so with no profiler present. The workloads read its table themselves."""

import os
import platform
import re
import shutil
from pathlib import Path

import pytest

from support.allocation import ALLOCATORS, allocator_libraries, usage_by_function, with_sampler, without_sampler
from support.paths import ROOT, SHIM, Unavailable, workload

ACTIVE, BYPASSED = 1, 2
SOURCES = ROOT / "test/workloads"
COMPILE_FLAGS = ["-O2", "-fPIE", "-pie", "-D_GNU_SOURCE", f"-I{SOURCES}"]


def run(processes, *command, **options):
    process = processes.run(*command, **options)
    process.finish()
    assert "ld.so" not in process.stderr
    return process.figures


def assert_table_holds_the_live_blocks(figures, functions):
    usage = usage_by_function(figures)
    assert len(usage) == functions
    assert {name: used["table_bytes"] for name, used in usage.items()} == {
        name: used["inuse_space"] for name, used in usage.items()
    }


@pytest.mark.parametrize("allocator", ALLOCATORS)
@pytest.mark.parametrize("program", ["alloc_functions", "alloc_operators", "alloc_operators_static_runtime"])
def test_the_table_holds_exactly_the_live_blocks(processes, program, allocator):
    figures = run(processes, workload(program), env=with_sampler(1, allocator))
    assert_table_holds_the_live_blocks(figures, 12)


@pytest.mark.parametrize("allocator", ALLOCATORS)
def test_a_new_handlers_exception_arrives_as_it_would_without_the_sampler(processes, allocator):
    sampled = run(processes, workload("alloc_operators"), env=with_sampler(1, allocator))
    alone = run(processes, workload("alloc_operators"), env=without_sampler(allocator))
    assert sampled["caught_handlers_error"] == alone["caught_handlers_error"]


def test_it_works_in_a_musl_program(processes):
    figures = run(processes, workload("alloc_functions_musl"), env=with_sampler(1))
    assert figures["status"] == ACTIVE
    assert_table_holds_the_live_blocks(figures, 12)


@pytest.mark.tools("readelf")
def test_it_asks_for_no_library_no_version_and_nothing_newer_than_glibc_2_17(processes):
    assert not re.search("NEEDED|VERNEED|RELR|TEXTREL", processes.output("readelf", "--dynamic", SHIM))
    symbols = processes.output("readelf", "--dyn-syms", "--wide", SHIM)
    required = set(re.findall(r"GLOBAL +DEFAULT +UND (\S+)", symbols))
    assert required == {"__environ", "__errno_location", "abort", "dl_iterate_phdr", "getauxval"}


def test_it_works_on_an_old_glibc(processes, tmp_path):
    if not os.environ.get("OLD_GLIBC_SYSROOT"):
        raise Unavailable("set OLD_GLIBC_SYSROOT to a tree with glibc 2.17, its headers and its start files")
    sysroot = Path(os.environ["OLD_GLIBC_SYSROOT"])
    loader = next(sysroot.glob("lib64/ld-linux*"))
    program = tmp_path / "functions"
    old = [f"--sysroot={sysroot}", f"-B{sysroot}/usr/lib64", f"-L{sysroot}/usr/lib64", f"-L{sysroot}/lib64"]
    loading = f"-Wl,--dynamic-linker={loader},-rpath,{loader.parent}"
    processes.output("gcc", *old, loading, *COMPILE_FLAGS, SOURCES / "alloc/functions.c", "-o", program)
    figures = run(processes, program, env=with_sampler(1))
    assert_table_holds_the_live_blocks(figures, 12)


@pytest.mark.skipif(platform.machine() == "aarch64", reason="the other tests cover this machine's architecture")
@pytest.mark.tools("clang", "aarch64-linux-gnu-ld.bfd", "qemu-aarch64")
@pytest.mark.parametrize("source", ["functions.c", "operators.cpp"])
def test_it_works_on_arm64(processes, tmp_path, source):
    libraries = Path("/usr/aarch64-linux-gnu")
    if not list(Path("/usr/lib/gcc-cross/aarch64-linux-gnu").glob("*/libstdc++.so")):
        raise Unavailable("needs the C and C++ cross libraries for arm64")
    (tmp_path / "CMakeLists.txt").write_text(
        "cmake_minimum_required(VERSION 3.22)\nproject(cross C)\ninclude(GNUInstallDirs)\n"
        f"set(PROJECT_SOURCE_DIR {ROOT})\ninclude({ROOT}/cmake/parts/shim.cmake)\n"
    )
    cross = ["SYSTEM_NAME=Linux", "SYSTEM_PROCESSOR=aarch64", "C_COMPILER=clang", "C_COMPILER_TARGET=aarch64-linux-gnu"]
    processes.output("cmake", "-G", "Ninja", "-B", "cross", *(f"-DCMAKE_{setting}" for setting in cross))
    processes.output("cmake", "--build", "cross")
    compiler = ["clang++", "-std=c++17", "-fsized-deallocation"] if source.endswith(".cpp") else ["clang"]
    processes.output(*compiler, "--target=aarch64-linux-gnu", *COMPILE_FLAGS, SOURCES / "alloc" / source, "-o", "arm")
    preload = f"LD_PRELOAD={tmp_path}/cross/{SHIM.name}"
    emulator = ["qemu-aarch64", "-L", libraries, "-E", preload, "-E", "QUARTET_ALLOC_INTERVAL=1"]
    assert_table_holds_the_live_blocks(run(processes, *emulator, "./arm"), 12)


@pytest.mark.parametrize("plugin", ["alloc_operators.so", "alloc_operators_static_runtime.so"])
def test_a_cxx_runtime_may_arrive_later_in_a_scope_of_its_own(processes, plugin):
    figures = run(processes, workload("alloc_host"), workload(plugin), env=with_sampler(1))
    assert_table_holds_the_live_blocks(figures, 12)


def test_a_plugin_keeps_its_own_operator_new(processes):
    figures = run(processes, workload("alloc_host"), workload("alloc_pool.so"), env=with_sampler(1))
    assert figures["from_own_pool"] == 1


def test_it_can_be_linked_in_beside_a_static_cxx_runtime(processes):
    figures = run(processes, workload("alloc_operators_linked"), env={"QUARTET_ALLOC_INTERVAL": 1})
    assert_table_holds_the_live_blocks(figures, 12)


@pytest.mark.parametrize("allocator", ALLOCATORS)
@pytest.mark.parametrize("program", ["alloc_jemalloc_functions", "alloc_jemalloc_functions_lazy"])
def test_jemallocs_own_functions_release_blocks_and_mislead_nobody(processes, program, allocator):
    figures = run(processes, workload(program), env=with_sampler(1, allocator))
    assert_table_holds_the_live_blocks(figures, 3)
    alone = run(processes, workload(program), env=without_sampler(allocator))
    assert figures["found_jemalloc"] == alone["found_jemalloc"]


def test_a_plugin_keeps_its_own_jemalloc(processes):
    figures = run(processes, workload("alloc_host"), workload("alloc_own_jemalloc.so"), env=with_sampler(1))
    assert figures["released_by_own_copy"] == 1


def test_a_second_copy_of_the_sampler_changes_nothing(processes, tmp_path):
    env = with_sampler(1) | {"LD_PRELOAD": f"{SHIM}:{shutil.copy(SHIM, tmp_path)}"}
    figures = run(processes, workload("alloc_host"), workload("alloc_operators.so"), env=env)
    assert_table_holds_the_live_blocks(figures, 12)


@pytest.mark.parametrize("sanitizer", ["address", "thread"])
def test_a_program_with_a_sanitizer_still_starts(processes, tmp_path, sanitizer):
    (tmp_path / "main.c").write_text(
        '#include "alloc/blocks.h"\nEXERCISE(use_malloc, malloc(size), free(block))\n'
        "int main(void) { PRINT_USAGE(use_malloc); }\n"
    )
    processes.output("gcc", f"-fsanitize={sanitizer}", *COMPILE_FLAGS, "main.c", "-o", "sanitized")
    env = {"ASAN_OPTIONS": "detect_leaks=0"}
    if processes.run("./sanitized", env=env).returncode != 0:
        raise Unavailable(f"the {sanitizer} sanitizer does not work on this kernel")
    assert_table_holds_the_live_blocks(run(processes, "./sanitized", env=env | with_sampler(1)), 1)


def test_it_says_when_the_programs_malloc_does_not_lead_to_it(processes):
    assert run(processes, workload("alloc_touch_own_allocator"), env=with_sampler())["status"] == BYPASSED
    behind = {"LD_PRELOAD": ":".join([*allocator_libraries("jemalloc"), str(SHIM)]), "QUARTET_ALLOC_INTERVAL": 1}
    figures = run(processes, workload("alloc_functions"), env=behind)
    assert figures["status"] == BYPASSED
    assert {used["table_bytes"] for used in usage_by_function(figures).values()} == {0}


@pytest.mark.parametrize(("text", "expected"), [("64k", 65536), ("nonsense", 524288)])
def test_the_weights_in_the_table_add_up_to_the_live_heap(processes, assert_close, text, expected):
    figures = run(processes, workload("alloc_split"), 4096, env=with_sampler(text))
    assert figures["interval_bytes"] == expected
    usage = usage_by_function(figures)
    assert usage["churn_small"]["table_bytes"] == usage["churn_medium"]["table_bytes"] == 0
    for name in ("keep_half_of_large", "keep_few_of_huge"):
        assert_close(name, usage[name]["table_bytes"], usage[name]["inuse_space"], 0.08)


@pytest.mark.parametrize("program", ["alloc_forks", "alloc_forks_musl"])
def test_forked_processes_sample_different_calls(processes, program):
    lines = [line.split() for line in processes.output(workload(program), env=with_sampler()).splitlines()]
    assert len(lines) == 13
    assert len({addresses for _, addresses, _ in lines}) == 13
    assert len({ids for _, _, ids in lines}) == 13


@pytest.mark.parametrize(
    ("suffix", "allocator"), [*(("", allocator) for allocator in ALLOCATORS), pytest.param("_musl", "glibc", id="musl")]
)
def test_threads_plugins_and_forks_survive_having_everything_sampled(processes, suffix, allocator):
    command = [workload(f"alloc_stress{suffix}"), workload(f"alloc_tls{suffix}.so"), 200]
    process = processes.run(*command, env=with_sampler(1, allocator))
    assert process.returncode == 42, process.stderr
