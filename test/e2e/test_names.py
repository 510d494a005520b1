"""Different functions have different names, and one function has the same name in every run."""

import re

import pytest

from support.paths import workload

pytestmark = pytest.mark.root


@pytest.mark.parametrize("build", ["namesakes", "namesakes_lto"])
def test_cxx_functions_of_one_name_are_told_apart(quartet, build):
    recorder = quartet.start_recorder("--profiles", "cpu", "-F", 997, command=[workload(build)])
    samples = recorder.finish().samples("cpu").under("work")
    callers = {sample.names[sample.names.index("work") + 1] for sample in samples}
    long = {name for name in callers if name.startswith("Holder<PairWithARatherLongName<")}
    assert {name.rpartition("::")[2] for name in long} == {"fill", "drain"}
    assert all(len(name) < 1024 for name in long)
    assert callers - long == {
        "Grid::Grid(int)",
        "Grid::Grid(Grid const&)",
        "Grid::scan()",
        "Grid::scan() const",
        "Grid::clear",
        "(anonymous namespace)::Reader::step",
        "(anonymous namespace)::Sender::step",
        "shop::checkout::{lambda#1}::operator()",
        "shop::checkout::{lambda#2}::operator()",
    }
    folded = quartet.run("report", "--format", "folded", "--function", "Grid::scan", recorder.output).stdout
    assert set(re.findall(r";(Grid::[^;]*);", folded)) == {"Grid::scan()", "Grid::scan() const"}


def test_a_long_go_name_keeps_its_method(quartet):
    batches, _ = quartet.record([workload("go_generic")], "--profiles", "cpu", "-F", 499)
    names = {name for sample in batches.samples("cpu") for name in sample.names if name.startswith("main.(*ledger[")}
    assert {name.rpartition("])")[2] for name in names} == {".credit", ".debit"}
    assert all(len(name) < 1024 for name in names)
