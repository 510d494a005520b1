"""The verifier of Linux 6.1 rounds each function's stack up to 32 bytes, and allows 512 along a chain of calls. A newer
one rounds less and takes more, so this adds the frames up as that verifier does."""

import re
from dataclasses import dataclass, field

import pytest

from support.paths import BUILD

pytestmark = pytest.mark.tools("llvm-objdump")

LIMIT_BYTES = 512
INSTRUCTION = re.compile(r" +(\d+):\t((?:[0-9a-f]{2} ?)+)\t(.*)")


@dataclass
class Function:
    name: str
    frame_bytes: int = 1
    callees: list = field(default_factory=list)  # names, and numbers of instructions in .text


def functions_of(listing):
    """By their names, and those in .text also by their first instructions."""
    functions, function, section, text, frame_pointers = {}, None, "", "", set()
    for line, following in zip(lines := listing.splitlines(), [*lines[1:], ""], strict=True):
        if title := re.fullmatch(r"Disassembly of section (.*):", line):
            section = title[1]
        elif (label := re.fullmatch(r"([0-9a-f]+) <(.*)>:", line)) and not label[2].startswith("LBB"):
            function = functions[label[2]] = Function(label[2])
            if section == ".text":
                functions[int(label[1], 16) // 8] = function
        elif instruction := INSTRUCTION.fullmatch(line):
            text = instruction[3]
            symbol = following.split()[-1] if "R_BPF_" in following else None
            offsets = re.findall(r"r10 - (\w+)", text)
            if (step := re.fullmatch(r"(r\d) \+= -(\w+)", text)) and step[1] in frame_pointers:
                offsets.append(step[2])
            frame_pointers = set(re.findall(r"^(r\d) = r10$", text))
            function.frame_bytes = max([function.frame_bytes, *(int(offset, 0) for offset in offsets)])
            if instruction[2].startswith("85 10"):
                start = 0 if symbol else int(instruction[1])
                function.callees.append(symbol if symbol not in (None, ".text") else start + 1 + int(text[5:], 0))
            elif symbol == ".text":  # a callback
                function.callees.append(int(text.split()[2], 0) // 8)
    return functions


def deepest_chain(functions, function):
    """Its bytes, and its names. A call of one of the kernel's functions has no entry."""
    chains = [deepest_chain(functions, functions[callee]) for callee in function.callees if callee in functions]
    below_bytes, names = max(chains, default=(0, []))
    return below_bytes + -(-function.frame_bytes // 32) * 32, [function.name, *names]


def test_the_check_rounds_each_frame_of_a_chain():
    listing = """Disassembly of section .text:
0000000000000000 <inner>:
       0:\t7b 1a b8 ff 00 00 00 00\t*(u64 *)(r10 - 72) = r1
0000000000000008 <outer>:
       1:\tbf a2 00 00 00 00 00 00\tr2 = r10
       2:\t07 02 00 00 d8 ff ff ff\tr2 += -40
       3:\t85 00 00 00 01 00 00 00\tcall 1
       4:\t85 10 00 00 fb ff ff ff\tcall -5
"""
    functions = functions_of(listing)
    assert deepest_chain(functions, functions["outer"]) == (96 + 64, ["outer", "inner"])


def test_no_bpf_object_has_a_chain_of_calls_that_linux_6_1_refuses(processes, note):
    chains = []
    for path in (BUILD / "generated").glob("*.debug.o"):
        functions = functions_of(processes.output("llvm-objdump", "-dr", path))
        chains += [deepest_chain(functions, function) for function in functions.values()]
    total_bytes, names = max(chains)
    note(f"{total_bytes} bytes in {' > '.join(names)} (limit {LIMIT_BYTES})")
    assert total_bytes <= LIMIT_BYTES
