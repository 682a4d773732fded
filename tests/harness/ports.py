# SPDX-License-Identifier: GPL-2.0-only
"""Loopback ports for servers that bind them later."""
import atexit
import random
import socket
from contextlib import ExitStack, suppress

from .build import Unavailable

# Below those that Linux gives to outgoing connections, any of which could take one meanwhile.
_PORTS = range(20000, 32768)

_claims = ExitStack()
atexit.register(_claims.close)


def free_port() -> int:
    """One that is unused, and that no test in any process gets while this one lives."""
    for port in random.SystemRandom().sample(_PORTS, 100):
        with suppress(OSError), ExitStack() as attempt:
            attempt.enter_context(socket.socket(socket.AF_UNIX)).bind(f"\0numadrain-test-{port}")
            socket.create_server(("127.0.0.1", port)).close()
            _claims.push(attempt.pop_all())
            return port
    raise Unavailable(f"needs a free port on 127.0.0.1 from {_PORTS[0]} to {_PORTS[-1]}")
