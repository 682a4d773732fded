# SPDX-License-Identifier: GPL-2.0-only
"""Loads for a stalled disk that turn out the same however busy the machine is.

The channels let writers wait for room. A patient program does, so on a stalled disk it ends only
if the reserve takes its packets. A hasty one does not, and loses what finds the ring full."""
import os
import re

from support import FIRST_CPU
from tests.harness import status, wait_until

KIB, MIB = 1 << 10, 1 << 20
EVENT = 1000
PACKET, RING = 64 * KIB, MIB
THREADS = min(2, len(os.sched_getaffinity(0)))


def channel(packet=PACKET, ring=RING):
    return f"--subbuf-size={packet}", f"--num-subbuf={ring // packet}", "--blocking-timeout=inf"


def patient(sandbox, amount, **options):
    """`amount` is in bytes per thread. The rate only spares it most of the tracer's long naps."""
    options = {"size": EVENT, "rate": 32, **options}
    return sandbox.emitter(events=amount // options["size"], pin=True, **options)


def hasty(sandbox, amount, **options):
    return sandbox.emitter(events=amount // EVENT, size=EVENT, pin=True, **options,
                           wrapper=["env", "--unset=LTTNG_UST_ALLOW_BLOCKING"])


def burst(daemon, sandbox, amount=2 * RING, **options):
    """Faster than any ring can be drained, as the consumer is paused."""
    emitter = hasty(sandbox, amount, **options).ready()
    with daemon.consumer.paused():
        return emitter.finish()


def settle(session, sandbox, **options):
    """Leaves a started session with its files made and its metadata written. Returns the load."""
    emitted = sandbox.emit(events=10, size=EVENT, pin=True, **{"threads": THREADS, **options})
    session.stop()
    session.start()
    return emitted


def streams(engine, cpu=FIRST_CPU):
    """Oldest first."""
    return sorted((each for each in status(engine)["streams"] if each["cpu"] == cpu),
                  key=lambda each: each["id"])


def node(engine):
    """That of the first CPU, which needs a stream."""
    now = status(engine)
    number = next(each["node"] for each in now["streams"] if each["cpu"] == FIRST_CPU)
    return next(each for each in now["nodes"] if each["node"] == number)


def total(engine, counter):
    return sum(each[counter] for each in status(engine)["nodes"])


def wait_for_sink(engine, state):
    return wait_until(lambda: [each for each in status(engine)["sinks"] if each["state"] == state],
                      f"a sink to be {state}")


def wait_until_drained(engine):
    def drained():
        now = status(engine)
        return (all(each["state"] == "ok" and not each["writes_in_flight"] for each in now["sinks"])
                and not any(each["reserve_used_bytes"] for each in now["nodes"]))

    wait_until(drained, "the backlog to be stored")


def exhaust(engine, sandbox, reserve, **options):
    """On a stalled disk, gives one stream all that it may have of an empty reserve: eight times
    what it leaves. Returns the program, which cannot end before the stall does."""
    emitter = patient(sandbox, reserve + 2 * RING, **options).go()
    wait_until(lambda: node(engine)["reserve_used_bytes"] > reserve * 8 // 9 - PACKET,
               "the stream to have its share of the reserve")
    return emitter


def needed_and_available(text):
    """The two figures of a refusal for memory, in bytes."""
    found = re.search(r"needs .*?\((\d+) bytes\).* available \((\d+) bytes\)", text)
    assert found, f"no figures in: {text}"
    return int(found[1]), int(found[2])
