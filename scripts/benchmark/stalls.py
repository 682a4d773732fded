# SPDX-License-Identifier: GPL-2.0-only
"""Trials in which the output is frozen, on a file system that each makes for itself."""
import os
import time
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Iterator

from tests.harness import DEADLINE, Emitted, Mount, Session

from . import MIB, counters, verify
from .figures import OURS, Figure, Readings, Target
from .rig import RING_BYTES, RINGS, Load, Rig, count_losses

_STEADY = Load(rate=200)
_BURST = Load(rate=0, threads=1)
_MARGIN_SECONDS = 0.3  # of load, before and after a stall
_SHORTENING = 0.9

_POSSIBLE_CPUS = os.sysconf("SC_NPROCESSORS_CONF")
_LARGE_RING = max(2 * RING_BYTES, 256 * MIB >> (_POSSIBLE_CPUS - 1).bit_length())


@dataclass(frozen=True)
class Memory:
    """numadrain always has the usual rings."""

    stock_ring: int
    reserve: int  # over all nodes

    @property
    def config(self) -> dict[str, object]:
        return {"reserve": f"{self.reserve // counters.nodes_with_cpus() // MIB}MiB"}

    @property
    def total(self) -> int:
        return RING_BYTES * _POSSIBLE_CPUS + self.reserve

    def rings(self, who: str) -> tuple[str, ...]:
        if who == OURS:
            return RINGS
        return "--subbuf-size=1M", f"--num-subbuf={self.stock_ring // MIB}"


EQUAL_RINGS = Memory(RING_BYTES, 512 * MIB)
EQUAL_MEMORY = Memory(_LARGE_RING, (_LARGE_RING - RING_BYTES) * _POSSIBLE_CPUS)


class _Stalls:
    def __init__(self, memory: Memory, rig: Rig, disk: Mount) -> None:
        self._memory = memory
        self._rig = replace(rig, folders=[disk.path], seconds=3)
        self._disk = disk

    @contextmanager
    def _session(self) -> Iterator[Session]:
        with self._rig.session(*self._memory.rings(self._rig.who)) as session:
            yield session

    def kept(self, load: Load) -> int:
        """The bytes that precede the first lost event, when nothing at all can be written."""
        amount = self._memory.total * 5 // 4
        with self._session() as session:
            emitter = self._rig.daemon.sandbox.emitter(
                threads=load.threads, pin=True, size=load.size, rate=load.rate,
                events=amount // load.size // load.threads).ready()
            session.stop()  # which waits for the files to be made
            session.start()
            with self._disk.frozen():
                emitted = emitter.finish()
            self._finish(session, emitted)
            return verify.events_before_loss(session.output, emitted) * load.size * load.threads

    def share_lost(self, stall: float, margin: float = _MARGIN_SECONDS) -> float:
        with self._session() as session:
            emitter = self._rig.emitter(_STEADY, DEADLINE).go()
            time.sleep(margin)
            with self._disk.frozen():
                time.sleep(stall)
            time.sleep(margin)
            emitted = emitter.interrupt()
            return self._finish(session, emitted) / emitted.events

    def longest(self) -> float:
        """Starts from what the memory holds, and shortens the stall until nothing is lost."""
        stall = self.kept(_STEADY) / MIB / _STEADY.rate
        for attempt in range(1, 8):
            if not self.share_lost(stall):
                return stall
            stall *= _SHORTENING ** attempt
        return 0

    @staticmethod
    def _finish(session: Session, emitted: Emitted) -> int:
        session.stop()
        lost = count_losses(session)
        session.destroy()
        verify.check_trace(session.output, emitted, lost)
        return lost


@contextmanager
def _stalls(memory: Memory, rig: Rig) -> Iterator[_Stalls]:
    with Mount("ext4", 3 * memory.total // MIB + 1024, image_in=rig.folders[0]) as disk:
        yield _Stalls(memory, rig, disk)


def one_second(rig: Rig) -> Readings:
    with _stalls(EQUAL_RINGS, rig) as stalls:
        return {Figure("Events lost", "%", Target("at most", 0, relative=False)):
                100 * stalls.share_lost(1, margin=1.5)}


def limits(memory: Memory, rig: Rig) -> Readings:
    with _stalls(memory, rig) as stalls:
        return {
            Figure("Longest stall survived at 200 MiB/s", "ms"): 1000 * stalls.longest(),
            Figure("Largest burst kept, from one core", "MiB"): stalls.kept(_BURST) / MIB,
        }
