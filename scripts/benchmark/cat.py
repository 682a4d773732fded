# SPDX-License-Identifier: GPL-2.0-only
"""`numadrain cat` against `trace-cmd report` and babeltrace2, and its memory on longer traces.

    /usr/bin/python3 -m scripts.benchmark.cat [--dat FILE]

Without a recording, it makes one in the emulated guest. All reading is on the host."""
import argparse
import re
import statistics
import subprocess
import tempfile
from dataclasses import dataclass
from itertools import zip_longest
from pathlib import Path
from typing import Iterator, Optional, Sequence, Union

from tests.harness import NUMADRAIN, REPOSITORY, Sandbox, Sessiond

from . import Failure

Command = Sequence[Union[str, Path]]

ROUNDS = 3
# Each of two streams is then longer than the 8 MiB of it that libbabeltrace2 maps at a time.
LTTNG_EVENTS = 600_000

# Each gives the time, the CPU and the event's name.
OUR_LINE = re.compile(rb"^(?P<time>\S+) \S+ \[(?P<cpu>\d+)\] \w+:(?P<name>\w+)")
THEIR_LINE = re.compile(rb"\[(?P<cpu>\d+)\] +(?P<time>\d+\.\d{9}): (?P<name>\w+):")

GUEST_SCRIPT = """cd /mnt/node0
trace-cmd record -o /mnt/out/trace.dat --compression none -C mono -b 30000 -e sched -e syscalls \
    sh -c 'for i in 1 2; do dd if=/dev/zero bs=1 count=100000 | cat >/dev/null & done; wait'"""


@dataclass(frozen=True)
class Cost:
    seconds: float
    cpu_seconds: float
    peak_mib: float


def cost_of(command: Command) -> Cost:
    result = subprocess.run(["time", "--format=%e %U %S %M", *command], check=True, text=True,
                            stdout=subprocess.DEVNULL, stderr=subprocess.PIPE)
    seconds, user, system, kib = map(float, result.stderr.splitlines()[-1].split())
    return Cost(seconds, user + system, kib / 1024)


def events_of(command: Command, line_form: "re.Pattern[bytes]") -> Iterator[tuple[bytes, ...]]:
    with subprocess.Popen(command, stdout=subprocess.PIPE) as reader:
        assert reader.stdout
        for match in filter(None, map(line_form.search, reader.stdout)):
            yield match.group("time", "cpu", "name")


def count_same_events(recording: Path) -> int:
    count = 0
    for ours, theirs in zip_longest(events_of([NUMADRAIN, "cat", recording], OUR_LINE),
                                    events_of(["trace-cmd", "report", "-t", "-i", recording],
                                              THEIR_LINE)):
        if ours != theirs:
            raise Failure(f"event {count} is {ours}, but trace-cmd has {theirs}")
        count += 1
    return count


def compare_speed(title: str, events: int, theirs: Command, trace: Path) -> None:
    """The programs take turns, and each figure is the median of the rounds."""
    formats = ("text", "jsonl", "chrome")
    rounds = [(cost_of(theirs),
               {name: cost_of([NUMADRAIN, "cat", f"--format={name}", trace]) for name in formats})
              for _ in range(ROUNDS)]
    print(f"{title}, {events:,} events")
    for name in formats:
        rate = statistics.median(events / ours[name].seconds for _, ours in rounds)
        wall = statistics.median(other.seconds / ours[name].seconds for other, ours in rounds)
        cpu = statistics.median(other.cpu_seconds / ours[name].cpu_seconds
                                for other, ours in rounds)
        print(f"  {name:6} {rate / 1e6:.2f} million/s: {wall:.1f} x the speed of {theirs[0]}"
              f" ({cpu:.1f} x by CPU time)")


def compare_memory(short: Path, long: Path) -> None:
    less, more = (cost_of([NUMADRAIN, "cat", trace]).peak_mib for trace in (short, long))
    print(f"  memory {less:.1f} MiB, and {more / less:.2f} x that for ten times the events")


def measure_ftrace(recording: Optional[Path]) -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        if not recording:
            subprocess.run([REPOSITORY / "tests/guest/numa-guest", "--out", folder, "--",
                            "sh", "-c", GUEST_SCRIPT], check=True, capture_output=True)
            recording = folder / "trace.dat"
        events = count_same_events(recording)
        subprocess.run(["trace-cmd", "split", "-i", recording, "-o", folder / "tenth.dat",
                        "-e", str(events // 10)], check=True, capture_output=True)
        (tenth,) = folder.glob("tenth.dat*")
        compare_speed("ftrace", events, ["trace-cmd", "report", "-i", recording], recording)
        compare_memory(tenth, recording)


def measure_lttng() -> None:
    with Sandbox({"LTTNG_UST_ALLOW_BLOCKING": "1"}) as sandbox, Sessiond(sandbox) as daemon:
        def record(events: int) -> Path:
            session = daemon.trace("--subbuf-size=1M", "--num-subbuf=8", "--blocking-timeout=inf")
            sandbox.emit(threads=2, events=events // 2, pin=True)
            session.destroy()
            return session.output

        trace = record(LTTNG_EVENTS)
        compare_speed("LTTng", LTTNG_EVENTS, ["babeltrace2", trace], trace)
        compare_memory(trace, record(10 * LTTNG_EVENTS))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__,
                                     formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--dat", type=Path,
                        help="a trace.dat of about a million events, from one instance")
    measure_ftrace(parser.parse_args().dat)
    measure_lttng()


if __name__ == "__main__":
    main()
