"""What the runtimes cost a node that has none of them, and one that has 50 processes of each.

The first compares an agent in an empty PID namespace with the build that --baseline names. In the second each process
has 200 functions with names of its own, so that no cache of names is shared, and runs some of them once a second.
"""

import argparse
import re
import shutil
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from comparison import Bench, print_ratio, print_value
from running_cost import cost_so_far
from support.dotnets import DOTNET_SETTINGS, DOTNETS, compile_csharp
from support.isolation import PidNamespace, only_child
from support.node import memory_bytes
from support.paths import QUARTET
from support.processes import Processes

FUNCTIONS = 200
CHAIN = 20  # functions call each other in groups of this many
OWN_FUNCTION = re.compile(r"step_\d+_\d+")


@dataclass
class Language:
    """`function` has a name and an expression. `program` has all functions, and those that begin a chain."""

    command: list[str]
    suffix: str
    function: str
    call: str
    first: str
    program: str


LANGUAGES = {
    "python3": Language(
        ["/usr/bin/python3"],
        "py",
        "def {name}(): return {body} + 1",
        "{name}()",
        "{name}",
        "import random, time\ndef work(): return sum(i for i in range(30000))\n@functions\nprint('ready', flush=True)\n"
        "while True: random.choice([@firsts])(); time.sleep(1)",
    ),
    "java": Language(
        ["java", "-Xmx32m", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC"],
        "java",
        "static long {name}() {{ return {body} + 1; }}",
        "{name}()",
        "@class::{name}",
        "class @class { static long work() { long s = 1; for (int i = 0; i < 1000000; i++) s = s * 31 + (s >>> 7);"
        "return s; }\n@functions\npublic static void main(String[] a) throws Exception {"
        'java.util.function.LongSupplier[] all = {@firsts}; System.out.println("ready");'
        "for (;;) { all[(int) (Math.random() * all.length)].getAsLong(); Thread.sleep(1000); } } }",
    ),
    "node": Language(
        ["node"],
        "js",
        "function {name}() {{ return {body} + 1; }}",
        "{name}()",
        "{name}",
        "function work() { let s = 1; for (let i = 0; i < 500000; i++) s = (s * 31 + i) | 0; return s; }\n@functions\n"
        "const all = [@firsts]; console.log('ready');\n"
        "setInterval(() => all[Math.floor(Math.random() * all.length)](), 1000);",
    ),
    "ruby": Language(
        ["ruby", "--disable-gems"],
        "rb",
        "def {name}() = {body} + 1",
        "{name}()",
        ":{name}",
        "def work() = (1..30000).sum { |i| i }\n@functions\nputs 'ready'; $stdout.flush\n"
        "loop { send([@firsts].sample); sleep 1 }",
    ),
    "php": Language(
        ["php"],
        "php",
        "function {name}() {{ return {body} + 1; }}",
        "{name}()",
        "'{name}'",
        "<?php function work() { $s = 0; for ($i = 0; $i < 200000; $i++) $s += $i; return $s; }\n@functions\n"
        '$all = [@firsts]; echo "ready\\n"; for (;;) { $all[array_rand($all)](); sleep(1); }',
    ),
    "dotnet": Language(
        DOTNETS[:1],
        "cs",
        "[System.Runtime.CompilerServices.MethodImpl(8)] static long {name}() => {body} + 1;",  # not inlined
        "{name}()",
        "{name}",
        "class @class { static long work() { long s = 1; for (int i = 0; i < 1000000; i++) s = s * 31 + (s >> 7);"
        "return s; }\n@functions\npublic static void Run() {"
        'System.Func<long>[] all = {@firsts}; System.Console.WriteLine("ready");'
        "for (;;) { all[System.Random.Shared.Next(all.Length)](); System.Threading.Thread.Sleep(1000); } } }",
    ),
    "beam.smp": Language(
        ["erl", "+JPperf", "map", "+S", "1:1", "+sbwt", "none", "+sbwtdcpu", "none", "+sbwtdio", "none", "-noshell"],
        "erl",
        "{name}() -> {body} + 1.",
        "{name}()",
        "fun {name}/0",
        "-module('@class').\n-export([start/0]).\nwork() -> spin(500000) + 1.\n"
        "spin(0) -> 0; spin(Left) -> spin(Left - 1).\n@functions\n"
        'start() -> io:format("ready~n"), serve({@firsts}).\n'
        "serve(All) -> (element(rand:uniform(size(All)), All))(), timer:sleep(1000), serve(All).\n",
    ),
}


def add_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--baseline", type=Path, help="for `runtimes`: an earlier build's quartet (default: this one)")


def write_program(folder: Path, language: Language, number: int) -> Path:
    names = [f"step_{number}_{index}" for index in range(FUNCTIONS)]
    callees = [names[index + 1] if (index + 1) % CHAIN else "work" for index in range(FUNCTIONS)]
    functions = (
        language.function.format(name=name, body=language.call.format(name=callee))
        for name, callee in zip(names, callees, strict=True)
    )
    firsts = (language.first.format(name=name) for name in names[::CHAIN])
    text = language.program.replace("@functions", "\n".join(functions)).replace("@firsts", ", ".join(firsts))
    path = folder / f"Service{number}.{language.suffix}"
    path.write_text(text.replace("@class", path.stem))
    return path


def compile_programs(processes: Processes, language: Language, programs: list[Path]) -> list[list[str | Path]]:
    """The command that runs each."""
    if language.suffix == "java":
        processes.output("javac", *programs)
        return [[*language.command, program.stem] for program in programs]
    if language.suffix == "cs":
        source = processes.folder / "Services.cs"
        main = 'System.Type.GetType(args[0]).GetMethod("Run").Invoke(null, null);'
        source.write_text("\n".join([main, *(program.read_text() for program in programs)]))
        command = compile_csharp(processes, language.command[0], source)
        return [[*command, program.stem] for program in programs]
    if language.suffix == "erl":
        processes.output("erlc", *programs)
        # A map is named for a PID of the namespace, so each VM has a /tmp of its own.
        script = 'mount -t tmpfs tmpfs /tmp && cp "$0.beam" /tmp && cd /tmp && exec "$@" -s "$0"'
        return [["unshare", "--mount", "sh", "-c", script, program.stem, *language.command] for program in programs]
    return [[*language.command, program] for program in programs]


@dataclass
class Start:
    wall_ms: float
    cpu_ms: float
    bpf_kib: float
    resident_mib: float


def start_alone(bench: Bench, quartet: Path) -> Start:
    """Until its control socket answers, by when it is recording."""
    with Processes(bench.processes.folder) as processes:
        prefix = PidNamespace(processes).prefix
        control = processes.folder / f"control-{time.monotonic_ns()}"
        start_s = time.monotonic()
        agent = processes.start(*prefix, quartet, "agent", "-o", "alone", "--control", f"unix:{control}")
        while not control.exists() and agent.returncode is None:
            time.sleep(0.001)
        processes.output(quartet, "ctl", "--control", f"unix:{control}", "status")
        wall_s, cost = time.monotonic() - start_s, cost_so_far(only_child(agent.pid))
        return Start(1000 * wall_s, 1000 * cost.process_s, cost.bpf_bytes / 2**10, cost.resident_bytes / 2**20)


def without_runtimes(bench: Bench, baseline: Path) -> None:
    builds: dict[str, Callable[[], Start]] = {
        "ours": partial(start_alone, bench, QUARTET),
        "baseline": partial(start_alone, bench, baseline),
    }
    runs = bench.interleave(builds)
    for what, field, unit in [
        ("BPF maps and programs", "bpf_kib", "KiB"),
        ("time to start", "wall_ms", "ms"),
        ("CPU time to start", "cpu_ms", "ms"),
        ("resident size", "resident_mib", "MiB"),
    ]:
        ours, theirs = ([getattr(run, field) for run in runs[name]] for name in builds)
        print_ratio(f"no runtime, {what}", ours, theirs, unit)


def with_every_runtime(bench: Bench) -> None:
    folder, count = bench.processes.folder, 2 if bench.quick else 50
    languages = {name: language for name, language in LANGUAGES.items() if shutil.which(language.command[0])}
    with Processes(folder) as processes:
        prefix = PidNamespace(processes).prefix
        for language in languages.values():
            programs = [write_program(folder, language, number) for number in range(count)]
            for command in compile_programs(processes, language, programs):
                processes.start_ready(*prefix, *command, env=DOTNET_SETTINGS)
        period = "2s" if bench.quick else "15s"
        recorder = bench.quartet.start_recorder(subcommand="agent", period=period, prefix=prefix)
        batches = recorder.wait_for_batches(3)
        peak_mib = memory_bytes(only_child(recorder.process.pid)) / 2**20
        print_value(f"{count} processes each of {', '.join(languages)}", [peak_mib], "MiB; target at most 128")
    for counter in ("memory_pressure", "processes_dropped"):
        print(f"    {counter}: {sum(batch.counter('profiler', counter) for batch in batches)}")
    for name in languages:
        working = batches.samples("cpu").labelled(comm=name).under(re.compile(r"(^|[.#:])work(/0)?$"))
        print(f"    {name}: {working.under(OWN_FUNCTION).total('samples')} samples in its own functions")


def run(bench: Bench, options: argparse.Namespace) -> None:
    bench.require("unshare", "nsenter")
    without_runtimes(bench, options.baseline or QUARTET)
    with_every_runtime(bench)
