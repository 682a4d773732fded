# SPDX-License-Identifier: GPL-2.0-only
"""Numbered ftrace events, and recordings of them. Only for the guest: it changes the kernel."""
import json
import re
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Iterable, Optional

from .accounts import read_ending
from .build import BUILD, NUMADRAIN
from .sandbox import Command, Sandbox

TRACEFS = Path("/sys/kernel/tracing")
WORKLOADS = BUILD / "tests/guest/workload"

# It never fires, so every event that is lost is one of ours.
QUIET_EVENT = "module:module_free"

_MARK = r"mark (?P<tag>\w+) (?P<cpu>\d+) (?P<number>\d+)"
_IN_CAT = re.compile(_MARK + r"|\[(?P<on>\d+)\] GAP: (?P<lost>\d*)")
_IN_REPORT = re.compile(_MARK + r"|CPU:(?P<on>\d+) \[(?P<lost>\d*) ?EVENTS DROPPED")


def instances(pattern: str = "numadrain-*") -> list[str]:
    """By default, without those that only name tasks."""
    return sorted(path.name for path in (TRACEFS / "instances").glob(pattern))


def endings(folder: Path) -> dict[int, str]:
    """By CPU: "in_order" or "cut"."""
    return {int(path.stem.rpartition("_")[2]): read_ending(path)[0]["ended"]
            for path in folder.glob(".ftrace_*.ended")}


def hide_symbols(sandbox: Sandbox) -> None:
    """Listing the kernel's symbols takes the emulator seconds, and so does reading the list."""
    few = sandbox.folder / "kallsyms"
    few.write_text("ffffffff81000000 T _text\n")
    sandbox.run(["mount", "--bind", few, "/proc/kallsyms"])


def ftrace_config(output: Optional[Path], more: dict[str, Any] = {}, **keys: Any) -> str:
    ftrace = {"events": [QUIET_EVENT], **({"output": output} if output else {}), **keys}
    return json.dumps({"ftrace": ftrace, **more}, default=str)


@dataclass(frozen=True)
class Marks:
    """Each of the CPUs writes "mark TAG CPU NUMBER", `events` times."""

    tag: str
    cpus: tuple[int, ...]
    events: int
    size: int = 200
    rate: int = 0  # on each CPU, a second; 0 for flat out

    def command(self, instance: str = "numadrain-*") -> Command:
        return [WORKLOADS / "mark", instance, self.tag, ",".join(map(str, self.cpus)),
                *map(str, (self.events, self.size, self.rate))]

    def write(self, sandbox: Sandbox) -> "Marks":
        sandbox.run(self.command())
        return self


@dataclass
class Recording:
    """By CPU: the marks as (tag, number), and the gaps as their counts, or None without one."""

    items: dict[int, list[Any]] = field(default_factory=lambda: defaultdict(list))

    @staticmethod
    def parse(text: str, pattern: "re.Pattern[str]" = _IN_CAT) -> "Recording":
        recording = Recording()
        for found in pattern.finditer(text):
            if found["tag"]:
                recording.items[int(found["cpu"])].append((found["tag"], int(found["number"])))
            else:
                recording.items[int(found["on"])].append(int(found["lost"] or 0) or None)
        return recording

    @property
    def lost(self) -> dict[int, int]:
        return dict(+Counter({cpu: sum(item for item in items if isinstance(item, int))
                              for cpu, items in self.items.items()}))

    def numbers(self, tag: str, cpu: int) -> list[int]:
        return [item[1] for item in self.items[cpu] if isinstance(item, tuple) and item[0] == tag]

    def check(self, *runs: Marks) -> None:
        """The runs came one after another. Each gap counts exactly what is missing at its place."""
        for cpu in {*self.items, *(cpu for run in runs for cpu in run.cpus)}:
            emitted = [(run.tag, number) for run in runs if cpu in run.cpus
                       for number in range(run.events)]
            place = 0
            for item in self.items[cpu]:
                assert item is not None, f"CPU {cpu} has a gap without a count"
                assert isinstance(item, int) or emitted[place:place + 1] == [item], \
                    f"CPU {cpu} has {item} in place of {emitted[place:place + 1]}"
                place += item if isinstance(item, int) else 1
            assert place == len(emitted), f"CPU {cpu} accounts for {place} of {len(emitted)} events"

    def check_whole(self, *runs: Marks) -> None:
        self.check(*runs)
        assert not self.lost, f"events are lost: {self.lost}"


def read_with_cat(sandbox: Sandbox, *inputs: Path) -> Recording:
    return Recording.parse(sandbox.run([NUMADRAIN, "cat", *inputs]).stdout)


def trace_cmd_report(sandbox: Sandbox, files: Iterable[Path]) -> str:
    inputs = [word for file in files for word in ("-i", str(file))]
    return sandbox.run(["trace-cmd", "report", *inputs]).stdout


def read_with_trace_cmd(sandbox: Sandbox, folder: Path) -> Recording:
    return Recording.parse(trace_cmd_report(sandbox, sorted(folder.glob("*.dat"))), _IN_REPORT)
