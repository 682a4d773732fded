# SPDX-License-Identifier: GPL-2.0-only
"""The fenced blocks of the README and the manual, for tests to run and to compare with.

A test claims a block by calling `example` with two literal strings. test_examples.py in tests/e2e
finds those calls in every suite, and fails if a block has none."""
import re
from dataclasses import dataclass, replace
from typing import Mapping

from .build import REPOSITORY

PAGES = [REPOSITORY / "README.md", *sorted((REPOSITORY / "docs").glob("*.md"))]

# What differs from one run to the next, in the order in which it is taken out.
_VARYING = [
    (r'"[^"]*"', "STRING"),
    (r"[\d.]+ (B|[KMGT]iB)(/s)?", r"SIZE\2"),
    (r"[\d.]+ (ns|us|ms|s)\b", "TIME"),
    (r"(?<![\w./-])(?!SIZE/s)[\w.-]*/[\w./-]*", "PATH"),
    (r"(?<![\w:])[-+]?\d[\d,.]*(?<![,.])", "0"),
    (r":[\d.]+", ":0"),
    (r"0 (event|packet|folder|stream|channel|snapshot|repair)s\b", r"0 \1"),
    (r"\s+", " "),
]


@dataclass(frozen=True)
class Block:
    page: str
    language: str
    text: str

    def replacing(self, placeholders: Mapping[str, object]) -> "Block":
        text = self.text
        for placeholder, value in placeholders.items():
            assert placeholder in text, f"{self.page} has no {placeholder!r} in:\n{text}"
            text = text.replace(placeholder, str(value))
        return replace(self, text=text)

    def steps(self) -> list["Block"]:
        """Each line of a script, or each command of a transcript with its output."""
        start = r"(?m)^(?=\$ )" if self.language == "console" else r"(?m)^(?=[^\s#])"
        return [replace(self, text=step) for step in re.split(start, self.text) if step.strip()]

    def only(self, pattern: str) -> "Block":
        return self._of([step for step in self.steps() if re.search(pattern, step.text)])

    def without(self, pattern: str) -> "Block":
        return self._of([step for step in self.steps() if not re.search(pattern, step.text)])

    @property
    def commands(self) -> str:
        if self.language != "console":
            return self.text
        return "".join(re.findall(r"(?m)^\$ (.*\n)", self.text))

    @property
    def output(self) -> str:
        return "" if self.language == "sh" else re.sub(r"(?m)^\$ .*\n", "", self.text)

    def check_shape(self, printed: str) -> None:
        """Each line of the sample output was printed, but for its figures, strings and paths."""
        if not self.output:
            return
        by_shape = {_shape(line): line for line in printed.splitlines()}
        for line in filter(None, self.output.splitlines()):
            assert _shape(line) in by_shape, "\n".join(
                [f"{self.page} shows", line, "but only lines like these came:", *by_shape.values()])

    def _of(self, steps: list["Block"]) -> "Block":
        assert steps, f"nothing is left of this block of {self.page}:\n{self.text}"
        return replace(self, text="".join(step.text for step in steps))


def all_blocks() -> list[Block]:
    return [Block(page.name, language, text) for page in PAGES for _, language, text in
            re.findall(r"(?ms)^( *)```(\w*)\n(.*?)^\1```", page.read_text())]


def example(page: str, phrase: str) -> Block:
    """The one block of that page that has the phrase."""
    found = [block for block in all_blocks() if block.page == page and phrase in block.text]
    assert len(found) == 1, f"{len(found)} blocks of {page} have {phrase!r}"
    return found[0]


def _shape(line: str) -> str:
    for pattern, name in _VARYING:
        line = re.sub(pattern, name, line)
    return line.strip()
