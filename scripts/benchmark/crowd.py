# SPDX-License-Identifier: GPL-2.0-only
"""Many senders at once, each with a session daemon of its own, and one collector under TLS."""
import io
import time
from contextlib import ExitStack, redirect_stderr
from pathlib import Path

from tests.harness import Sandbox, Sessiond
from tests.harness.collector import Certificates, Collector, Site

from . import GIB, MIB, counters, scratch
from .figures import Figure, Readings, Target
from .verify import check_trace

SENDERS = 100
RATE = 2  # MiB/s each

# The bounds of docs/collector.md.
_BASE_MEMORY, _MEMORY_PER_CONNECTION, _MEMORY_PER_STREAM = 16 * MIB, 1.5 * MIB, 64 << 10
_BASE_DESCRIPTORS, _DESCRIPTORS_PER_STREAM = 32, 5


def measure(consumer: Path, folders: list[Path], seconds: float) -> Readings:
    names = [f"host{number}" for number in range(SENDERS)]
    with redirect_stderr(io.StringIO()), ExitStack() as stack:
        home = stack.enter_context(Sandbox())
        certificates = Certificates(home.folder / "tls")
        certificates.make("sender", *names)
        site = Site(home, folders[0], certificates=certificates)
        collector = stack.enter_context(Collector(home, site.collector_config()))
        daemons = [stack.enter_context(Sessiond(
            stack.enter_context(Sandbox()), consumer,
            site.sender_config(name=name, tls=certificates.of(name), spool="off")))
            for name in names]
        sessions = [daemon.trace("--subbuf-size=256K", "--num-subbuf=8") for daemon in daemons]
        emitters = [daemon.sandbox.emitter(pin=True, size=1000, rate=RATE, seconds=2 * seconds)
                    .ready() for daemon in daemons]

        cpu = -counters.family_cpu_seconds(collector.process)
        serial_cpu = -counters.drain_cpu_seconds(collector.process)
        for emitter in emitters:
            emitter.go()
        time.sleep(seconds)
        runs = [emitter.finish() for emitter in emitters]
        for session in sessions:
            session.stop()
        cpu += counters.family_cpu_seconds(collector.process)
        serial_cpu += counters.drain_cpu_seconds(collector.process)
        status, descriptors = collector.status(), len(collector.process.descriptors())
        memory = int(collector.process.status("VmHWM").split()[0]) << 10

        lost = [session.discarded_events() for session in sessions]
        stored = sum(check_trace(site.folder(session, name), run, count)
                     for session, name, run, count in zip(sessions, names, runs, lost))
    scratch.empty(folders)

    connections, streams = len(status["senders"]), len(status["streams"])
    memory_bound = (sum(node["reserve_bytes"] + _BASE_MEMORY for node in status["nodes"])
                    + connections * _MEMORY_PER_CONNECTION + streams * _MEMORY_PER_STREAM)
    descriptor_bound = _BASE_DESCRIPTORS + connections + streams * _DESCRIPTORS_PER_STREAM
    return {
        Figure("Events lost", "events", Target("at most", 0, relative=False)): sum(lost),
        Figure("Collector's peak memory", "MiB",
               Target("at most", round(memory_bound / MIB), relative=False)): memory / MIB,
        Figure("Collector's descriptors", "open",
               Target("at most", descriptor_bound, relative=False)): descriptors,
        Figure("Collector CPU", "s/GiB"): cpu / (stored / GIB),
        Figure("Of that, its drain threads'", "s/GiB"): serial_cpu / (stored / GIB),
    }
