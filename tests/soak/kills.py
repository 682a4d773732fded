# SPDX-License-Identifier: GPL-2.0-only
"""Kills engines at random moments, under load and rotation."""
import time

from tests.harness import Sandbox, Sessiond, wait_until
from tests.harness.collector import Collector, Site

from .books import Account, Holdings
from .machines import Machine

KILLS_PER_ROUND = 25
# A ring outlasts most restarts, so some rounds lose events and others do not.
RINGS = ("--subbuf-size=64K", "--num-subbuf=16")
LOAD = {"threads": 2, "pin": True, "size": 1000, "rate": 3, "seconds": 600}


class Killed(Machine):
    """A drop-in with an engine of its own, which writes files or sends to a collector."""

    def start(self, sends):
        self.sandbox = self.enter_context(Sandbox())
        self._site = Site(self.sandbox)
        if sends:
            self.enter_context(Collector(self.sandbox, self._site.collector_config()))
        self.daemon = self.enter_context(
            Sessiond(self.sandbox, config=self._site.sender_config() if sends else ""))
        session, name = self.trace(*RINGS), "a collector" if sends else "files"
        self.account = Account(f"to {name}", session,
                               self._site.folder(session) if sends else session.output)
        self.holdings = Holdings(f"the keeper, to {name}"), Holdings(f"the engine, to {name}")

    def play_round(self):
        session = self.account.session
        load = self.sandbox.emitter(**LOAD).go()
        session.lttng("enable-rotation", "--timer=150ms")
        for number in range(KILLS_PER_ROUND):
            # A keeper backs off from engines that die young, so each fifth one lives longer.
            time.sleep(self.dice.uniform(0, 0.1) ** 2 * 10 + 0.6 * (number % 5 == 0))
            self.daemon.kill_engine()
        emitted = load.interrupt()
        session.lttng("disable-rotation", "--timer")
        wait_until(lambda: not session.lttng("rotate", check=False).returncode, "a last rotation")
        self.account.close_round()
        wait_until(lambda: not self._site.spooled_bytes(), "the spool to be delivered")
        for holdings, process in zip(self.holdings, (self.daemon.keeper, self.daemon.consumer)):
            holdings.sample(process)
        self.account.settle(emitted)


def kill_engines(kills, dice):
    for sends in (False, True):
        with Killed(dice) as machine:
            machine.start(sends)
            for number in range(max(4, kills // 2 // KILLS_PER_ROUND)):
                machine.play_round()
                print(f"{(number + 1) * KILLS_PER_ROUND:5} kills: {machine.account}", flush=True)
            for each in machine.holdings:
                print(each)
                each.check()
