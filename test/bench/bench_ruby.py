"""RuboCop's top methods against stackprof's, and the memory that 50 Ruby processes take."""

import json
import re
from collections import Counter

from comparison import Bench, print_value
from profile_comparison import print_peak_memory, print_top_ten
from support.rubies import RUBIES, UNKNOWN, WORKLOADS, ruby_names
from whole_stacks import fault_of

WORKER = """
require 'erb'; require 'json'; require 'optparse'; require 'rdoc'; require 'yaml'
puts 'ready'; $stdout.flush
loop do
  YAML.load(JSON.parse(JSON.pretty_generate(price: [1, 2])).to_yaml)
  ERB.new('<%= OptionParser.new { |parser| parser.on("-v") }.help %>').result
  RDoc::Markdown.parse("# Prices\\n\\n* one *two*").accept(RDoc::Markup::ToHtml.new(RDoc::Options.new))
  sleep 1
end
"""


def run(bench: Bench) -> None:
    bench.require("ruby")
    many_processes(bench, RUBIES[0])
    bench.require("rubocop", "stackprof")
    against_stackprof(bench)


def many_processes(bench: Bench, ruby: str) -> None:
    workers = [bench.processes.start_ready(ruby, "-e", WORKER) for _ in range(3 if bench.quick else 50)]
    waits = print_peak_memory(bench, f"{len(workers)} processes", workers).samples("offcpu")
    for worker in workers:
        worker.kill()
    named = waits.under("<main>").not_under(UNKNOWN).total("off_cpu") / waits.total("off_cpu")
    print_value("their off-CPU time with Ruby frames", [100 * named], "%")


def method_of(label: str) -> str:
    """stackprof counts a block as the method that holds it."""
    return re.sub(r"^((block( \(\d+ levels\))?|rescue|ensure) in )+", "", label)


def against_stackprof(bench: Bench) -> None:
    """Both watch one process for the same seconds. A sample counts for its innermost method, in Ruby or in C."""
    library = bench.processes.output("/usr/bin/ruby", "-e", "print RbConfig::CONFIG['rubylibdir']")
    seconds = 2 if bench.quick else 25
    target = bench.processes.start_ready("/usr/bin/ruby", WORKLOADS / "inspect.rb", library, seconds)
    recorder = bench.quartet.attach(target, "-F", 499, "--profiles", "cpu")
    target.send()
    target.finish(10 * seconds + 60)
    samples = recorder.finish().samples("cpu").not_under("StackProf.results")
    profile = json.loads((bench.processes.folder / "stackprof.json").read_text())

    ours, theirs = Counter[str](), Counter[str]()
    for sample in samples.under("StackProf.run"):
        ours[method_of(ruby_names(sample)[-1])] += sample.values["samples"]
    for frame in profile["frames"].values():
        theirs[method_of(frame["name"])] += frame["samples"]
    whole = samples.where(lambda sample: not fault_of(sample) and sample.has("<main>"))
    print_value("whole and named", [100 * whole.total("samples") / samples.total("samples")], "%")
    print_top_ten(ours, theirs)
