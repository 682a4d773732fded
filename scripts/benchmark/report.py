# SPDX-License-Identifier: GPL-2.0-only
"""The results as Markdown, which also reads well on a terminal, and as JSON."""
import json
import math
from itertools import groupby
from typing import Optional

from .figures import DISK, LINK, OURS, STOCK, Results, Row, spread


def number(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 99.95 else f"{round(value, 4):.3g}"


def _cell(values: list[float]) -> str:
    summary = spread(values)
    if not summary:
        return ""
    median, low, high = map(number, summary)
    return median if low == high else f"{median} ({low} to {high})"


def _cells(row: Row) -> list[str]:
    return [f"{row.figure.name}, {row.figure.unit}", _cell(row.of(STOCK)), _cell(row.of(OURS)),
            _cell(row.ratios), str(row.figure.target or ""), row.verdict]


def _table(rows: list[Row]) -> list[str]:
    table = [["Measure", "Stock", "numadrain", "Ratio", "Target", "Result"]]
    for title, group in groupby(rows, key=lambda row: row.title):
        table += [[f"**{title}**", "", "", "", "", ""], *map(_cells, group)]
    widths = [max(map(len, column)) for column in zip(*table)]
    table.insert(1, ["-" * width for width in widths])
    return ["| " + " | ".join(map(str.ljust, cells, widths)) + " |" for cells in table]


def markdown(results: Results, machine: dict[str, str]) -> str:
    compared = [row for row in results.rows if row.of(STOCK) or row.of(OURS)]
    limits = [f"{row.title}: {who} {verb} {_cell(row.of(who))} {row.figure.unit}."
              for row in results.rows for who, verb in ((DISK, "writes"), (LINK, "sends"))
              if row.of(who)]
    notes = ["Each cell is the median of the rounds, then the lowest and the highest.", *limits,
             *results.notes, "; ".join(f"{key}: {value}" for key, value in machine.items()) + "."]
    return "\n".join([*(_table(compared) + [""] if compared else []),
                      *(f"- {note}" for note in notes)]) + "\n"


def _finite(value: float) -> Optional[float]:
    return value if math.isfinite(value) else None


def as_json(results: Results, machine: dict[str, str]) -> str:
    figures = [{"measure": row.measure, "load": row.title, "figure": row.figure.name,
                "unit": row.figure.unit, "samples": row.samples,
                "ratios": list(map(_finite, row.ratios)),
                "target": row.figure.target and vars(row.figure.target),
                "result": row.verdict or None} for row in results.rows]
    return json.dumps({"machine": machine, "figures": figures, "notes": results.notes},
                      indent=2) + "\n"
