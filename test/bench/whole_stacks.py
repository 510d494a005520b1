"""Which CPU samples have a whole stack, judged from their frames and not from Quartet's counters.

A stack is whole if no frame of it stands for something lost, cut off or unknown, and it reaches the code where its
thread began. A stack of kernel frames alone is whole only in an exit or an exec, where there is no user stack.
Code that is found but has no symbol, as in a stripped compiler, is no fault.
"""

import re
from collections import Counter

from support.samples import Sample, Samples

MISSING = re.compile(r"\[(lost|overflow|truncated|totals only|unwind failed.*|unknown.*)\]")
FIRST_FUNCTION = re.compile(r"_start|_dl_start_user|_*clone3?")
# Without symbols, a first function is known by what it calls, or by its file.
SECOND_FUNCTION = re.compile(r"__libc_start_main.*|start_thread")
UNNAMED_IN_LIBC = re.compile(r"(ld-linux.*|libc\.so\.6)\+0x[0-9a-f]+")
WITHOUT_USER_STACK = re.compile(r"^do_exit$|sys_execve")


def fault_of(sample: Sample) -> str | None:
    if missing := [name for name in sample.names if MISSING.fullmatch(name)]:
        return missing[-1]
    if not sample.user_names:
        return None if sample.has(WITHOUT_USER_STACK) else "no user frames"
    first, second = [*sample.user_names[::-1], ""][:2]
    begins = FIRST_FUNCTION.fullmatch(first) or SECOND_FUNCTION.fullmatch(second) or UNNAMED_IN_LIBC.fullmatch(first)
    return None if begins else f"ends at {first}"


class StackTally:
    def __init__(self) -> None:
        self._samples: Counter[object] = Counter()
        self._faults: Counter[tuple[object, str]] = Counter()
        self._kernel_only = 0

    def add(self, samples: Samples) -> None:
        for sample in samples:
            process, count = sample.labels.get("comm", "?"), sample.values["samples"]
            self._samples[process] += count
            if count and (fault := fault_of(sample)):
                self._faults[process, fault] += count
            elif not sample.user_names:
                self._kernel_only += count

    def print(self) -> None:
        total = self._samples.total()
        assert total, "there are no CPU samples"
        print(f"  whole stacks: {1 - self._faults.total() / total:.2%} of {total} CPU samples; target at least 99%")
        print(f"    samples: {', '.join(f'{process} {count}' for process, count in self._samples.most_common())}")
        print(f"    whole with kernel frames alone, in an exit or an exec: {self._kernel_only}")
        for (process, fault), count in self._faults.most_common():
            print(f"    not whole: {count} of {process}, {fault}")
