# SPDX-License-Identifier: GPL-2.0-only
"""What babeltrace2 finds in a trace of emit's numbered events."""
import re
import subprocess
import tempfile
from collections import defaultdict
from dataclasses import dataclass, field
from enum import Enum, auto
from pathlib import Path
from typing import Union

from .waiting import DEADLINE
from .emitter import Emitted

Writer = tuple[int, int]  # tag and thread

_EVENT = re.compile(rb"\{ tag = (\d+), thread = (\d+), number = (\d+),")


class Lost(Enum):
    """Which of each writer's events may be missing, where nothing can count them."""
    OLDEST = auto()
    NEWEST = auto()
    AT_BOTH_ENDS = auto()
    IN_TOLD_GAPS = auto()  # also at the ends; babeltrace2 must warn of any gap between them


@dataclass
class Trace:
    # Each writer's numbers in time order, as runs of consecutive ones.
    runs: dict[Writer, list[range]] = field(default_factory=lambda: defaultdict(list))
    discarded_events: int = 0
    discarded_packets: int = 0

    @property
    def events(self) -> int:
        return sum(len(run) for runs in self.runs.values() for run in runs)

    def of(self, emitted: Emitted, thread: int = 0) -> list[range]:
        return self.runs.get((emitted.tag, thread), [])

    def check_order(self) -> None:
        for writer, runs in self.runs.items():
            for earlier, later in zip(runs, runs[1:]):
                assert earlier.stop < later.start, \
                    f"writer {writer}: event {later.start} follows event {earlier.stop - 1}"

    def check(self, *emitted: Emitted, lost: Union[int, Lost] = 0) -> None:
        """The trace has these runs' events but `lost`, once each, in order."""
        self.check_order()
        counts = {(run.tag, thread): count
                  for run in emitted for thread, count in enumerate(run.threads)}
        for writer, runs in self.runs.items():
            assert runs[-1].stop <= counts.get(writer, 0), f"writer {writer}: stray {runs[-1]}"
            assert not isinstance(lost, Lost) or self._allows(lost, runs, counts[writer]), \
                f"writer {writer} emitted {counts[writer]}, and {runs} is more than {lost} allows"
        if not isinstance(lost, Lost):
            total = sum(counts.values())
            assert self.events + lost == total, (
                f"{total} emitted, but {self.events} stored and {lost} reported lost; "
                f"the trace tells of {self.discarded_events} discarded")

    def _allows(self, lost: Lost, runs: list[range], emitted: int) -> bool:
        if len(runs) > 1:
            return lost is Lost.IN_TOLD_GAPS and self.discarded_events + self.discarded_packets > 0
        return not ((lost is Lost.OLDEST and runs[0].stop < emitted) or
                    (lost is Lost.NEWEST and runs[0].start > 0))

    def _add(self, lines: bytes) -> None:
        for tag, thread, digits in _EVENT.findall(lines):
            runs, number = self.runs[int(tag), int(thread)], int(digits)
            if runs and runs[-1].stop == number:
                runs[-1] = range(runs[-1].start, number + 1)
            else:
                runs.append(range(number, number + 1))


def babeltrace(*arguments: Union[str, Path]) -> str:
    result = subprocess.run(["babeltrace2", *arguments], capture_output=True, text=True,
                            timeout=DEADLINE)
    assert result.returncode == 0, f"babeltrace2 failed:\n{result.stderr[-3000:]}"
    return result.stdout


def read_trace(*folders: Path) -> Trace:
    """Fails unless babeltrace2 reads all of the folders."""
    trace = Trace()
    with tempfile.TemporaryFile("w+") as errors:
        # babeltrace2 2.1 loops for ever on some damage.
        with subprocess.Popen(["timeout", "--signal=KILL", str(10 * DEADLINE), "babeltrace2",
                               "--clock-cycles", "--no-delta", *folders],
                              stdout=subprocess.PIPE, stderr=errors) as reader:
            assert reader.stdout
            while lines := reader.stdout.read(1 << 20) + reader.stdout.readline():
                trace._add(lines)
        errors.seek(0)
        said = errors.read()
    assert reader.returncode == 0, f"babeltrace2 failed:\n{said[-3000:]}"
    trace.discarded_events = sum(map(int, re.findall(r"discarded (\d+) event", said)))
    trace.discarded_packets = sum(map(int, re.findall(r"discarded (\d+) packet", said)))
    return trace
