# SPDX-License-Identifier: GPL-2.0-only
"""`numadrain cat` against `trace-cmd report`, on a recording that the emulated machine makes."""
import re
import subprocess
import tempfile
from itertools import zip_longest
from pathlib import Path
from typing import Iterator

from tests.harness import REPOSITORY
from tests.harness.sandbox import Command

from . import Failure
from .figures import OURS, Readings
from .readers import compare_readers

NAME = "cat-ftrace"
ROUNDS = 3
TITLE = "Printing an ftrace recording, against trace-cmd report"

# Each gives the time, the CPU and the event's name.
_OUR_LINE = re.compile(rb"^(?P<time>\S+) \S+ \[(?P<cpu>\d+)\] \w+:(?P<name>\w+)")
_THEIR_LINE = re.compile(rb"\[(?P<cpu>\d+)\] +(?P<time>\d+\.\d{9}): (?P<name>\w+):")

_GUEST_SCRIPT = """cd /mnt/node0
trace-cmd record -o /mnt/out/trace.dat --compression none -C mono -b 30000 -e sched -e syscalls \
    sh -c 'for i in 1 2; do dd if=/dev/zero bs=1 count=100000 | cat >/dev/null & done; wait'"""


def _events_of(command: Command, line_form: "re.Pattern[bytes]") -> Iterator[tuple[bytes, ...]]:
    with subprocess.Popen(command, stdout=subprocess.PIPE) as reader:
        assert reader.stdout
        for match in filter(None, map(line_form.search, reader.stdout)):
            yield match.group("time", "cpu", "name")


def _count_same_events(numadrain: Path, recording: Path) -> int:
    count = 0
    for ours, theirs in zip_longest(
            _events_of([numadrain, "cat", recording], _OUR_LINE),
            _events_of(["trace-cmd", "report", "-t", "-i", recording], _THEIR_LINE)):
        if ours != theirs:
            raise Failure(f"event {count} is {ours}, but trace-cmd has {theirs}")
        count += 1
    return count


def samples(consumers: dict[str, Path], rounds: int) -> Iterator[tuple[str, Readings]]:
    with tempfile.TemporaryDirectory() as name:
        folder, recording = Path(name), Path(name, "trace.dat")
        subprocess.run([REPOSITORY / "tests/guest/numa-guest", "--out", folder, "--",
                        "sh", "-c", _GUEST_SCRIPT], check=True, capture_output=True)
        events = _count_same_events(consumers[OURS], recording)
        subprocess.run(["trace-cmd", "split", "-i", recording, "-o", folder / "tenth.dat",
                        "-e", str(events // 10)], check=True, capture_output=True)
        (tenth,) = folder.glob("tenth.dat*")
        yield from compare_readers(consumers[OURS], ["trace-cmd", "report", "-i"], recording,
                                   events, 5, (tenth, recording), rounds)
