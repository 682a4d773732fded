# SPDX-License-Identifier: GPL-2.0-only
"""The ways in which one engine follows another."""
import os
import re
import signal
from contextlib import suppress

from tests.harness import NUMADRAIN, Process, status, wait_until
from tests.harness.process import group_members

CONTROL = "control: control\n"


def restarts(daemon):
    with suppress(AssertionError):  # no engine answers
        return status(daemon)["restarts"]
    return -1


class Engines:
    """A session daemon, and its engine: its keeper's own for "own", and else a service."""

    def __init__(self, how, start_service, start_daemon, config=CONTROL, **options):
        self.how, self._start_service, self.config = how, start_service, config
        self.service = None if how == "own" else start_service(config)
        self.daemon = start_daemon(config=config, **options)
        self.count = 0

    def restart(self, while_away=lambda: None):
        """Returns once the next engine has the sessions."""
        if self.how == "own":
            with self.daemon.keeper.paused():
                os.kill(self.daemon.consumer.pid, signal.SIGKILL)
                while_away()
        elif self.how == "hand_over":
            self.daemon.sandbox.run([NUMADRAIN, "restart", "-c", self.service.config_file])
        else:
            with self.daemon.keeper.paused():  # or a slow machine could outlast its patience
                if self.how == "killed":
                    self.service.popen.kill()
                    self.service.expected_status = -signal.SIGKILL
                    while_away()
                    self.service = self._start_service(self.config)
            if self.how == "stopped":
                assert self.service.stop() == 0
                while_away()
                self.service = self._start_service(self.config)
        self.count += 1
        wait_until(lambda: restarts(self.daemon) >= self.count, "the next engine")


def engines_of(service):
    """Those that `numadrain restart` has started stay in the group of the first."""
    return [each for each in group_members(service.popen.pid) if each.alive
            and re.search(r"^\S*numadrain run", " ".join(each.argv))]


def serving(engine):
    return Process(status(engine)["pid"])
