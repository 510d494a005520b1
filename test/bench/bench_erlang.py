"""Erlang's compiler's top functions against perf's with the same map; the memory that 50 VMs take."""

import bisect
from collections import Counter
from pathlib import Path

from comparison import Bench, print_value
from profile_comparison import print_peak_memory, print_top_ten
from support.processes import Process
from support.samples import Samples

ERL = ["erl", "+JPperf", "map", "+S", "1:1", "+sbwt", "none", "+sbwtdcpu", "none", "+sbwtdio", "none", "-noshell"]
# A release loads all of its modules at the start.
LOAD_ALL = "code:ensure_modules_loaded([list_to_atom(M) || {M, _, _} <- code:all_available()])"
SOURCE = (
    "Forms = [{attribute, 1, module, made} | [begin"
    '  Text = io_lib:format("f~b(L, M) -> [case X of {A, <<B:8, _/binary>>} when A > ~b -> M#{A => B};'
    ' _ -> try X + 1 catch _:_ -> L end end || X <- L].", [N, N]),'
    "  {ok, Tokens, _} = erl_scan:string(lists:flatten(Text)), element(2, erl_parse:parse_form(Tokens))"
    " end || N <- lists:seq(1, %d)]]"
)
COMPILE = (
    'compile:forms(Forms, [export_all]), io:format("ready~n"),'
    "(fun Again() -> {ok, _, _} = compile:forms(Forms, [export_all]), timer:sleep(%d), Again() end)()"
)


def run(bench: Bench) -> None:
    bench.require("erl", "perf")
    against_perf(bench)
    program = f"{SOURCE % 2}, {COMPILE % 2000}"
    machines = [bench.processes.start_ready(*ERL, "-eval", program) for _ in range(3 if bench.quick else 50)]
    batches = print_peak_memory(bench, f"{len(machines)} VMs", machines)
    print_named(batches.samples("cpu"))
    print_value("times that symbols were given up", [batches.counter("profiler", "symbols_shed")], "")
    for machine in machines:
        end(machine)


def end(machine: Process) -> str:
    """Returns its map."""
    machine.kill()
    listing = Path(f"/tmp/perf-{machine.pid}.map")
    text = listing.read_text()
    listing.unlink()
    return text


def print_named(samples: Samples) -> None:
    whole = samples.not_under("[generated code]").where(lambda sample: not sample.names[-1].startswith("["))
    print_value("whole and named", [100 * whole.total("samples") / samples.total("samples")], "%; target at least 99")


def against_perf(bench: Bench) -> None:
    """Both watch the same seconds. A sample counts if its innermost frame is code that the map lists."""
    machine = bench.processes.start_ready(*ERL, "-eval", f"{LOAD_ALL}, {SOURCE % 100}, {COMPILE % 0}")
    data = bench.processes.folder / "perf.data"
    recorder = bench.quartet.attach(machine, "-F", 499, "--profiles", "cpu")
    bench.processes.output(
        "perf", "record", "-F", 503, "-o", data, "-p", machine.pid, "sleep", 2 if bench.quick else 20
    )
    samples = recorder.stop().samples("cpu")
    lines = (line.split(" ", 2) for line in end(machine).splitlines())
    code = sorted((int(start, 16), int(size, 16), symbol) for start, size, symbol in lines)

    print_value("entries in its map", [len(code)], "")
    print_named(samples)
    ours, theirs = Counter[str](), Counter[str]()
    for word in bench.processes.output("perf", "script", "-i", data, "-F", "ip").split():
        start, size, symbol = code[bisect.bisect(code, (int(word, 16) + 1,)) - 1]
        if start <= int(word, 16) < start + size:
            theirs[symbol.removeprefix("$").removesuffix("-CodeInfoPrologue")] += 1
    for sample in samples.where(lambda sample: sample.frames[0].mapping == "[jit]"):
        ours[sample.names[0]] += sample.values["samples"]
    print_top_ten(ours, theirs)
