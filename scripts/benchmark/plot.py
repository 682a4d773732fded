# SPDX-License-Identifier: GPL-2.0-only
"""The results as a picture: a panel for each figure, a bar for each median, a dot per round."""
import math
import statistics
from dataclasses import replace
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure  # type: ignore[import]

from .figures import DISK, LINK, OURS, STOCK, Row
from .report import number

_COLOURS = {STOCK: "#a0a0a0", OURS: "#2a7ab9", DISK: "#d9c58b", LINK: "#d9c58b"}
_COLUMNS = 3
_HEADLINES = [("busy", "Events lost"), ("cpu", "Consumer CPU"),
              ("rate-all", "Highest loss-free rate")]


def draw(rows: list[Row], folder: Path) -> None:
    """bench.png has the figures with a target, or all if none has one. headline.png is the
    README's, if its figures were measured."""
    _draw_panels([row for row in rows if row.figure.target] or rows, folder / "bench.png")
    headlines = [replace(row, figure=replace(row.figure, target=None))
                 for row in rows if (row.measure, row.figure.name) in _HEADLINES]
    if len(headlines) == len(_HEADLINES):
        _draw_panels(headlines, folder / "headline.png")


def _draw_panels(rows: list[Row], path: Path) -> None:
    columns = min(len(rows), _COLUMNS)
    lines = math.ceil(len(rows) / columns)
    picture = Figure(figsize=(4.6 * columns, 1.6 * lines), layout="constrained")
    for place, row in enumerate(rows, start=1):
        _draw_panel(picture.add_subplot(lines, columns, place), row)
    picture.savefig(path, dpi=110)


def _draw_panel(axes: Any, row: Row) -> None:
    shown = [who for who in _COLOURS if row.of(who)]
    for line, who in enumerate(shown):
        samples = row.of(who)
        median = statistics.median(samples)
        axes.barh(line, median, color=_COLOURS[who])
        axes.plot(samples, [line] * len(samples), "k.", markersize=4)
        axes.annotate(number(median), (max(samples), line), xytext=(6, 0), va="center",
                      textcoords="offset points", fontsize=9)
    target = row.figure.target
    if target and row.of(STOCK):
        scale = statistics.median(row.of(STOCK)) if target.relative else 1
        axes.axvline(target.bound * scale, color="#c0392b", linestyle="--", linewidth=1)
        axes.set_xlabel(f"target: {target}", color="#c0392b", fontsize=8)
    axes.set_title(f"{row.title}\n{row.figure.name.replace('`', '')}, {row.figure.unit}",
                   loc="left", fontsize=9)
    axes.set_yticks(range(len(shown)), shown)
    axes.tick_params(labelsize=8)
    axes.invert_yaxis()
    axes.set_xlim(0, axes.get_xlim()[1] * 1.15)
    axes.spines[["top", "right"]].set_visible(False)
