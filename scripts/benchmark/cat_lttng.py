# SPDX-License-Identifier: GPL-2.0-only
"""`numadrain cat` and `stats` against babeltrace2."""
from pathlib import Path
from typing import Iterator

from tests.harness import Sandbox, Sessiond

from .figures import OURS, Readings
from .readers import compare_counters, compare_readers

NAME = "cat-lttng"
ROUNDS = 3
TITLE = "Printing and counting an LTTng trace, against babeltrace2"

# Each of two streams is then longer than the 8 MiB of it that libbabeltrace2 maps at a time.
_EVENTS = 600_000


def samples(consumers: dict[str, Path], rounds: int) -> Iterator[tuple[str, Readings]]:
    with (Sandbox({"LTTNG_UST_ALLOW_BLOCKING": "1"}) as sandbox,
          Sessiond(sandbox, consumers[OURS]) as daemon):
        def record(events: int) -> Path:
            session = daemon.trace("--subbuf-size=1M", "--num-subbuf=8", "--blocking-timeout=inf")
            sandbox.emit(threads=2, events=events // 2, pin=True)
            session.destroy()
            return session.output

        short, long = record(_EVENTS), record(10 * _EVENTS)
        yield from compare_readers(consumers[OURS], ["babeltrace2"], short, _EVENTS, 1,
                                   (short, long), rounds)
        yield from compare_counters(consumers[OURS], long, 10 * _EVENTS, rounds)
