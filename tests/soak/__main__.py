# SPDX-License-Identifier: GPL-2.0-only
"""Mixes sessions, sinks and mishaps. Fails unless every event is accounted for, and memory and
descriptors stay flat."""
import argparse
import random
import time
from collections import Counter

from tests.harness import Unavailable

from .kills import kill_engines
from .machines import Local, Sender

MIN_ROUNDS = 4


def soak(seconds, dice):
    with Local(dice) as local, Sender(dice) as sender:
        machines, mishaps, rounds = (local, sender), Counter(), 0
        for machine in machines:
            machine.start()
        start = time.monotonic()
        while (elapsed := time.monotonic() - start) < seconds or rounds < MIN_ROUNDS:
            # Only a collector that lives on can show a leak.
            sender.spares_the_collector = elapsed > seconds / 4
            names = [name for machine in machines for name in machine.play_round()]
            mishaps.update(names)
            rounds += 1
            print(f"{elapsed:5.0f} s: {', '.join(names)}", flush=True)

        holdings = [each for machine in machines for each in machine.holdings]
        print(f"\n{rounds} rounds, with", ", ".join(f"{n} {name}" for name, n in mishaps.items()))
        print(*local.accounts, *sender.accounts, *holdings, sep="\n", flush=True)
        for each in holdings:
            each.check()


parser = argparse.ArgumentParser(prog="scripts/soak", description=__doc__)
parser.add_argument("--minutes", type=float, default=30, help="default: 30")
parser.add_argument("--kills", type=int, default=1000, help="of engines, first; default: 1000")
parser.add_argument("--seed", type=int, default=1, help="of the mishaps; default: 1")
options = parser.parse_args()
try:
    if options.kills:
        kill_engines(options.kills, random.Random(options.seed))
    if options.minutes:
        soak(60 * options.minutes, random.Random(options.seed))
except Unavailable as lack:
    parser.exit(1, f"scripts/soak: {lack}\n")
print("Every event is accounted for, and nothing grew.")
