# SPDX-License-Identifier: GPL-2.0-only
"""Real LTTng daemons, programs and traces, for the tests and the benchmark.

    with Sandbox() as sandbox, Sessiond(sandbox, NUMADRAIN, config="io: sync") as daemon:
        session = daemon.trace("--subbuf-size=1M")
        emitted = sandbox.emit(threads=2, events=1000)
        session.destroy()
        read_trace(session.output).check(emitted)

A failed check raises AssertionError, and a machine that lacks something raises Unavailable.
"""
from .build import (BUILD, DECODES_CTF_2, EMIT, LTTNG_MINOR, NUMADRAIN, REPOSITORY, STOCK,
                    Unavailable, workload)
from .emitter import Emitted, Emitter
from .mounts import Mount
from .packets import Packet, check_indexes, read_packets, stream_files
from .ports import free_port
from .process import Process
from .sandbox import Sandbox, ordinary_user
from .service import Service, status, status_command
from .session import Session
from .sessiond import Sessiond
from .trace import Lost, Trace, babeltrace, read_trace
from .waiting import DEADLINE, wait_until

__all__ = [
    "BUILD", "DEADLINE", "DECODES_CTF_2", "EMIT", "Emitted", "Emitter", "LTTNG_MINOR", "Lost",
    "Mount", "NUMADRAIN", "Packet", "Process", "REPOSITORY", "STOCK", "Sandbox", "Service",
    "Session", "Sessiond", "Trace", "Unavailable", "babeltrace", "check_indexes", "free_port",
    "ordinary_user", "read_packets", "read_trace", "status", "status_command", "stream_files",
    "wait_until", "workload",
]
