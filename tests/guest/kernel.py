# SPDX-License-Identifier: GPL-2.0-only
"""Kernel sessions, and numbered kernel events to record in them."""
import itertools
import os
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Iterator, Optional, Sequence

from tests.harness import Emitted, Sandbox, Session, Sessiond

from .cpus import online_cpus
from .placement import new_folder

ROOMY = ("--subbuf-size=16K", "--num-subbuf=16")  # holds several calls of log() undrained
TIGHT = ("--subbuf-size=4K", "--num-subbuf=4")  # holds a part of one

_tags = itertools.count(1000)  # apart from those of emit
MESSAGE_SIZE = 200


class Daemons(ExitStack):
    """A kernel session daemon takes seconds to start and stop here, so tests share them."""

    def __init__(self, consumer: Path) -> None:
        super().__init__()
        self._consumer = consumer
        self._by_config: dict[str, Sessiond] = {}

    @contextmanager
    def lend(self, config: str = "") -> Iterator[Sessiond]:
        """One whose consumer has died or hung is not lent again."""
        daemon = self._by_config.pop(config, None) or self._start(config)
        yield daemon
        daemon.lttng("destroy", "--all")
        assert daemon.consumer.alive, f"the consumer has died:\n{daemon.log}"
        self._by_config[config] = daemon

    def _start(self, config: str) -> Sessiond:
        sandbox = self.enter_context(Sandbox())
        return self.enter_context(Sessiond(sandbox, self._consumer, config, kernel=True))


def add_kernel_channel(session: Session, *options: str, name: str = "chan") -> None:
    """One that records log()'s events."""
    session.lttng("enable-channel", "--kernel", name, *options)
    session.lttng("enable-event", "--kernel", f"--channel={name}", "lttng_logger")


def kernel_trace(daemon: Sessiond, *channel_options: str, create: tuple[str, ...] = ()) -> Session:
    """A started session with one such channel, "chan"."""
    session = daemon.create(*create, output=new_folder())
    add_kernel_channel(session, *channel_options)
    session.start()
    return session


def log(cpus: Optional[Sequence[int]] = None, events: int = 200) -> Emitted:
    """Emits `events` on each CPU in turn, worded so that read_trace() takes them for emit's."""
    cpus, tag = cpus or online_cpus(), next(_tags)
    with open("/proc/lttng-logger", "wb", buffering=0) as logger:
        for thread, cpu in enumerate(cpus):
            os.sched_setaffinity(0, {cpu})
            for number in range(events):
                text = f"{{ tag = {tag}, thread = {thread}, number = {number},"
                logger.write(text.ljust(MESSAGE_SIZE).encode())
    os.sched_setaffinity(0, online_cpus())
    total = events * len(cpus)
    return Emitted(tag, [events] * len(cpus), total, total * MESSAGE_SIZE, 0)
