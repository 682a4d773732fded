# SPDX-License-Identifier: GPL-2.0-only
"""Says on standard error how far the run has come."""
import sys
import time


class Progress:
    """One line that is rewritten on a terminal; a line for each step elsewhere."""

    def __init__(self, steps: int) -> None:
        self._steps = steps
        self._done = 0
        self._start = time.monotonic()

    def begin(self, step: str) -> None:
        self._done += 1
        minutes, seconds = divmod(int(time.monotonic() - self._start), 60)
        line = f"[{self._done}/{self._steps}, {minutes}:{seconds:02}] {step}"
        print(f"\033[K{line}\r" if sys.stderr.isatty() else f"{line}\n", end="", file=sys.stderr,
              flush=True)

    def __enter__(self) -> "Progress":
        return self

    def __exit__(self, *exception: object) -> None:
        if sys.stderr.isatty():
            print("\033[K", end="", file=sys.stderr, flush=True)
