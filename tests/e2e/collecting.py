# SPDX-License-Identifier: GPL-2.0-only
"""A sender, a collector, and a cable between them that can fail."""
import socket
import subprocess
import threading
import time
from contextlib import suppress

from tests.harness import status, wait_until
from tests.harness.collector import Collector, Site


class Network:
    def __init__(self, stack, sandbox, start_daemon):
        self._stack, self.sandbox, self._start_daemon = stack, sandbox, start_daemon
        self.site = Site(sandbox)

    def collector(self, more="", wrapper=(), **keys):
        return self._stack.enter_context(
            Collector(self.sandbox, self.site.collector_config(more, **keys), wrapper=wrapper))

    def sender(self, more="", wrapper=(), **keys):
        return self._start_daemon(config=self.site.sender_config(more, **keys), wrapper=wrapper)

    def cable(self):
        return self._stack.enter_context(Cable(self.site.address))

    def wait_for_delivery(self):
        wait_until(lambda: not list(self.site.spool.glob("*.spool")), "the spool to be delivered")


def link_of(engine):
    return status(engine)["links"][0]


def backlog(engine):
    return sum(link["backlog_bytes"] for link in status(engine)["links"])


class Cable:
    """Passes connections on to the collector. What it does not pass, it swallows."""

    def __init__(self, destination):
        host, port = destination.rsplit(":", 1)
        self._destination = host, int(port)
        self._listener = socket.create_server(("127.0.0.1", 0))
        self._sockets = []
        self.address = f"127.0.0.1:{self._listener.getsockname()[1]}"
        self.passes_records = self.passes_replies = True
        self.pause = 0  # seconds, after each 64 KiB
        threading.Thread(target=self._accept, daemon=True).start()

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()
        self.snap()

    def snap(self):
        """Ends the present connections, wherever in a record they are."""
        while self._sockets:
            with suppress(OSError), self._sockets.pop() as each:
                each.shutdown(socket.SHUT_RDWR)

    def _accept(self):
        with suppress(OSError):
            while True:
                near, _ = self._listener.accept()
                try:
                    far = socket.create_connection(self._destination)
                except OSError:
                    near.close()
                    continue
                self._sockets += near, far
                for ends in ((near, far, "passes_records"), (far, near, "passes_replies")):
                    threading.Thread(target=self._carry, args=ends, daemon=True).start()

    def _carry(self, source, destination, switch):
        whole = True
        with suppress(OSError):
            while data := source.recv(1 << 16):
                whole = whole and getattr(self, switch)
                if whole:
                    destination.sendall(data)
                    time.sleep(self.pause)
        if whole and getattr(self, switch):
            with suppress(OSError):
                destination.shutdown(socket.SHUT_RDWR)


def remove(path):
    """The collector may write its state into a folder while that is being emptied."""
    assert path.exists()
    wait_until(lambda: subprocess.run(["rm", "-rf", path]).returncode == 0, f"{path} to go")
