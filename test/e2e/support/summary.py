"""Reads what `quartet report` prints."""

import re


def section(summary: str, title: str) -> list[str]:
    """The heading and lines of the one part that starts with `title`, with white space collapsed."""
    parts = [part for part in summary.split("\n\n") if part.startswith(title)]
    assert len(parts) == 1, f"no single part {title!r} in:\n{summary}"
    return [" ".join(line.split()) for line in parts[0].splitlines()]


def ranked(summary: str, title: str) -> list[str]:
    """The functions of one ranking, in order."""
    matches = (
        re.match(r"<?[\d.]+% [\d.]+ (?:[mun]?s |h |[KMGT]?i?B )?(\S+)", line) for line in section(summary, title)
    )
    return [match[1] for match in matches if match]


def parse_folded(text: str) -> dict[str, int]:
    lines = [line.rpartition(" ") for line in text.splitlines()]
    stacks = {stack: int(value) for stack, _, value in lines}
    assert len(stacks) == len(lines), "a stack has two lines"
    return stacks
