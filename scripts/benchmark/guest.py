# SPDX-License-Identifier: GPL-2.0-only
"""Running one of the benchmark's modules in an emulated machine."""
import subprocess
import sys
from typing import Iterator

from tests.harness import BUILD, REPOSITORY
from tests.harness.sandbox import Command

from . import Failure


def run(module: str, machine: Command, rounds: int, *arguments: object,
        seconds_a_round: int = 120) -> Iterator[list[str]]:
    """The words of each line that it prints. `machine` has numa-guest's options."""
    with subprocess.Popen(
            [REPOSITORY / "tests/guest/numa-guest", *machine,
             "--timeout", str(180 + seconds_a_round * rounds),
             "--", "env", f"NUMADRAIN_BUILD={BUILD}", sys.executable, "-m", module, str(rounds),
             *map(str, arguments)],
            cwd=REPOSITORY, stdout=subprocess.PIPE, text=True) as guest:
        assert guest.stdout
        try:
            yield from map(str.split, guest.stdout)
            guest.wait()
        finally:
            guest.terminate()
    if guest.returncode != 0:
        raise Failure(f"the emulated machine ended with status {guest.returncode}")
