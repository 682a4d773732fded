# SPDX-License-Identifier: GPL-2.0-only
"""One consumer under a session daemon of its own, and the loads that are run through it."""
import io
import json
import os
import time
from contextlib import ExitStack, contextmanager, redirect_stderr
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Iterator, Mapping, Optional

from tests.harness import (DEADLINE, STOCK, Emitted, Emitter, Sandbox, Session, Sessiond,
                           stream_files)
from tests.harness.network import FAR_ADDRESS, Cables
from tests.harness.sandbox import User

from . import GIB, MIB, counters, scratch
from .remote import Remote, Route, start_remote
from .verify import check_overwritten_trace, check_trace

RING_BYTES = 8 * MIB
RINGS = ("--subbuf-size=1M", "--num-subbuf=8")
ALL_CPUS = min(len(os.sched_getaffinity(0)), 256)  # emit's limit


@dataclass(frozen=True)
class Load:
    rate: float = 600  # MiB/s; 0 for as fast as the program can
    size: int = 1000
    threads: int = ALL_CPUS
    rings: tuple[str, ...] = RINGS
    packet_size: int = MIB  # of those rings
    rotate_every: str = ""
    cpus: tuple[int, ...] = ()  # by default, all


@dataclass(frozen=True)
class Recording:
    """A load whose trace has been checked."""

    emitted: Emitted
    lost: int
    stored_bytes: int
    seconds: float  # until the trace was on the disk
    stopped_after: float  # until `lttng stop` returned
    consumer_cpu: float
    server_cpu: float
    kernel_cpu: Optional[float]  # of all kernel threads, if they can be seen
    cached_share: float
    memory: int


def space_for(seconds: float) -> int:
    """The most that a trial writes. A faster load ends early."""
    return int(max(seconds, 1) * 1.5 * GIB)


@dataclass(frozen=True)
class Rig:
    who: str
    consumer: Path
    daemon: Sessiond
    folders: list[Path]
    seconds: float  # of a load
    remote: Optional[Remote]

    @property
    def is_numadrain(self) -> bool:
        """Either side may be given either program."""
        return self.consumer.name != STOCK.name

    @contextmanager
    def session(self, *channel_options: str, create: tuple[str, ...] = ()) -> Iterator[Session]:
        """A started session. Its files are deleted afterwards."""
        create += self.remote.create if self.remote else ()
        session = self.daemon.trace(*channel_options, create=create,
                                    output=self.folders[0] / "trace")
        yield replace(session, output=self.remote.folder) if self.remote else session
        self.daemon.lttng("destroy", "--all")
        scratch.empty(self.folders)

    def emitter(self, load: Load, seconds: float) -> Emitter:
        """A program that has its rings, and waits for go()."""
        most_events = space_for(self.seconds) // load.size // load.threads
        wrapper = ("taskset", "--cpu-list", ",".join(map(str, load.cpus))) if load.cpus else ()
        return self.daemon.sandbox.emitter(self.daemon.user, threads=load.threads, pin=True,
                                           size=load.size, rate=load.rate, seconds=seconds,
                                           events=most_events, wrapper=wrapper).ready()

    def record(self, load: Load, seconds: float) -> Recording:
        with self.session(*load.rings) as session:
            return self._record(session, load, seconds)

    def _record(self, session: Session, load: Load, seconds: float) -> Recording:
        emitter, consumer = self.emitter(load, seconds), self.daemon.keeper
        if load.rotate_every:
            session.lttng("enable-rotation", f"--timer={load.rotate_every}")

        consumer_cpu = -counters.family_cpu_seconds(consumer)
        server_cpu = -self._server_cpu()
        kernel_clocks = counters.kernel_thread_cpu_seconds()
        start = time.monotonic()
        emitted = emitter.finish(seconds + DEADLINE)
        memory = counters.memory_beyond_rings(consumer)
        if load.rotate_every:
            session.lttng("disable-rotation", "--timer")
        session.stop()
        stopped_after = time.monotonic() - start
        scratch.flush(self.folders)
        elapsed = time.monotonic() - start
        consumer_cpu += counters.family_cpu_seconds(consumer)
        server_cpu += self._server_cpu()
        kernel_cpu = counters.growth(kernel_clocks, counters.kernel_thread_cpu_seconds())

        lost, overwritten = count_losses(session), session.lost_packets()
        session.destroy()
        files = stream_files(session.output)
        cached_share = counters.cached_bytes(files) / sum(file.stat().st_size for file in files)
        stored = (check_overwritten_trace(session.output, emitted) if overwritten
                  else check_trace(session.output, emitted, lost))
        return Recording(emitted, emitted.events - stored // load.size, stored, elapsed,
                         stopped_after, consumer_cpu, server_cpu,
                         kernel_cpu if kernel_clocks else None, cached_share, memory)

    def _server_cpu(self) -> float:
        return counters.family_cpu_seconds(self.remote.server) if self.remote else 0


def count_losses(session: Session) -> int:
    """Of a stopped session. Only a packet can report a loss, and a full ring has no room for
    one, so a second stop adds an empty packet to the drained rings."""
    session.start()
    session.stop()
    return session.discarded_events() % 2 ** 63  # stock adds that when a rotation meets a loss


@contextmanager
def start_rig(who: str, consumer: Path, folders: list[Path], seconds: float,
              config: Mapping[str, object] = {}, route: Optional[Route] = None,
              user: Optional[User] = None) -> Iterator[Rig]:
    """Traces go to the first folder. Given several, numadrain routes to all of them."""
    keys: dict[str, object] = {}
    if len(folders) > 1 and not route:
        keys["disks"] = list(map(str, folders))
    with Sandbox() as sandbox, ExitStack() as stack:
        remote = None
        if route and route.over_veth:
            cables = Cables(sandbox, 1)
            route = replace(route, host=FAR_ADDRESS, near=cables.near, far=cables.far)
        if route:
            remote = stack.enter_context(
                start_remote(sandbox, route, consumer.name != STOCK.name, folders[0]))
            keys.update(remote.config)
        if user:
            for folder in folders:
                stack.callback(os.chown, folder, os.geteuid(), -1)
                os.chown(folder, user.pw_uid, -1)
        daemon = Sessiond(sandbox, consumer, json.dumps({**keys, **config}), user,
                          wrapper=route.near if route else ())
        try:
            yield Rig(who, consumer, daemon, folders, seconds, remote)
        finally:
            with redirect_stderr(io.StringIO()):  # where the harness copies the daemon's log
                daemon.close()
