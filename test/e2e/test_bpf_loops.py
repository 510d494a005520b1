"""The verifier of Linux 6.1 refuses a loop that is closed by falling through and not by a jump. The compiler lays loops
out as it likes, and a newer kernel takes them all, so this reads the objects as that verifier does."""

import re

import pytest

from support.paths import BUILD

pytestmark = pytest.mark.tools("llvm-objdump")

INSTRUCTION = re.compile(r" +(\d+):\t(.*)")


def functions_of(listing):
    """Each one's instructions by their number, with the source line that they came from."""
    functions, source = [], ""
    for line in listing.splitlines():
        if (label := re.fullmatch(r"[0-9a-f]+ <(.*)>:", line)) and not label[1].startswith("LBB"):
            functions.append({})
        elif re.fullmatch(r"; \S+:\d+", line):
            source = line[2:]
        elif instruction := INSTRUCTION.fullmatch(line):
            functions[-1][int(instruction[1])] = instruction[2], source
    return functions


def loops_closed_by_falling(code):
    following = dict(zip(code, list(code)[1:], strict=False))

    def successors(number):
        """In the verifier's order, each with whether it may close a loop."""
        text = code[number][0]
        if jump := re.search(r"goto ([+-]\w+)", text):
            target = number + 1 + int(jump[1], 0)
            return [(following[number], True), (target, True)] if text.startswith("if") else [(target, True)]
        return [] if text == "exit" else [(following[number], False)]

    first = next(iter(code))
    path, seen, found = {first: iter(successors(first))}, {first}, []
    while path:
        number = next(reversed(path))
        successor, may_close = next(path[number], (None, True))
        if successor is None:
            del path[number]
        elif successor not in seen:
            seen.add(successor)
            path[successor] = iter(successors(successor))
        elif successor in path and not may_close:
            found.append(code[number][1])
    return found


def test_the_check_knows_both_kinds_of_loop():
    def numbered(*lines):
        return {number: (text, f"line {number}") for number, text in enumerate(lines)}

    assert not loops_closed_by_falling(numbered("r0 = 0", "r0 += 1", "if r0 < 9 goto -2", "exit"))
    assert loops_closed_by_falling(numbered("goto +1", "r0 += 1", "if r0 < 9 goto -2", "exit")) == ["line 1"]


def test_no_bpf_object_has_a_loop_that_linux_6_1_refuses(processes):
    objects = sorted((BUILD / "generated").glob("*.debug.o"))
    assert objects
    for path in objects:
        functions = functions_of(processes.output("llvm-objdump", "-dl", "--no-show-raw-insn", path))
        assert functions
        assert not [source for code in functions for source in loops_closed_by_falling(code)], path.name
