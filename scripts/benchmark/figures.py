# SPDX-License-Identifier: GPL-2.0-only
"""What is measured, what it is held to, and the samples taken."""
import math
import operator
import statistics
from dataclasses import dataclass, field
from typing import NamedTuple, Optional

STOCK, OURS, DISK, LINK = "stock", "numadrain", "fio", "iperf3"

_COMPARISONS = {"at most": operator.le, "at least": operator.ge, "under": operator.lt}


@dataclass(frozen=True)
class Target:
    comparison: str
    bound: float
    relative: bool = True  # a bound on the ratio to stock, not on numadrain's own figure

    def holds(self, value: float) -> bool:
        return bool(_COMPARISONS[self.comparison](value, self.bound))

    def __str__(self) -> str:
        bound = f"{self.bound:,.0f}" if self.bound >= 100 else f"{self.bound:.3g}"
        return f"{self.comparison} {bound}" + (" × stock" if self.relative else "")


@dataclass(frozen=True)
class Figure:
    name: str
    unit: str
    target: Optional[Target] = None


Readings = dict[Figure, float]


class Spread(NamedTuple):
    median: float
    low: float
    high: float


def spread(values: list[float]) -> Optional[Spread]:
    return Spread(statistics.median(values), min(values), max(values)) if values else None


@dataclass
class Row:
    """One figure under one load: a sample for each round, by who produced it."""

    measure: str
    title: str
    figure: Figure
    samples: dict[str, list[float]] = field(default_factory=dict)

    def of(self, who: str) -> list[float]:
        return self.samples.get(who, [])

    @property
    def ratios(self) -> list[float]:
        """Round by round, so that a slow drift of the machine cancels out."""
        pairs = list(zip(self.of(OURS), self.of(STOCK)))
        if all(stock <= 0 for _, stock in pairs):
            return []
        return [ours / stock if stock > 0 else math.inf if ours > 0 else 1.0
                for ours, stock in pairs]

    @property
    def verdict(self) -> str:
        """By the median. "Unsteady" says that some round fell on the target's other side."""
        target = self.figure.target
        if not target:
            return ""
        values = self.ratios if target.relative else self.of(OURS)
        if not values:
            return "unknown"
        word = "met" if target.holds(statistics.median(values)) else "MISSED"
        return word if len(set(map(target.holds, values))) == 1 else f"{word}, unsteady"


class Results:
    def __init__(self) -> None:
        self._rows: dict[tuple[str, Figure], Row] = {}
        self.notes: list[str] = []

    @property
    def rows(self) -> list[Row]:
        return list(self._rows.values())

    def add(self, measure: str, title: str, who: str, readings: Readings) -> None:
        for figure, value in readings.items():
            row = self._rows.setdefault((measure, figure), Row(measure, title, figure))
            row.samples.setdefault(who, []).append(value)

    def note(self, text: str) -> None:
        if text not in self.notes:
            self.notes.append(text)
