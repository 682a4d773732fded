# SPDX-License-Identifier: GPL-2.0-only
"""A private lttng-relayd, and babeltrace2 as its live viewer."""
import socket
import sys
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import Optional

from .build import Unavailable
from .process import Process
from .sandbox import Command, Sandbox
from .trace import Trace
from .waiting import DEADLINE, wait_until

_LISTENING = "0A"


class Relayd:
    """Leaving the `with` block stops it, and fails if it had ended by itself.

    It listens on free ports of `address`, and writes under `output`, by default a new folder in
    the sandbox. `wrapper` is a command that execs it."""

    def __init__(self, sandbox: Sandbox, output: Optional[Path] = None, wrapper: Command = (),
                 address: str = "127.0.0.1") -> None:
        self.sandbox = sandbox
        home = Path(tempfile.mkdtemp(prefix="relayd-", dir=sandbox.folder))
        self.output = output or home / "traces"
        self.output.mkdir(parents=True, exist_ok=True)
        self._six = "6" if ":" in address else ""
        self._host = f"[{address}]" if self._six else address
        self._log_file = home / "log"
        self._killed = False
        for _ in range(5):  # another process can take a port first
            if self._start(wrapper):
                return
        raise AssertionError(f"lttng-relayd did not start:\n{self.log}")

    def __enter__(self) -> "Relayd":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    @property
    def log(self) -> str:
        return self._log_file.read_text(errors="replace")

    def url(self, name: str) -> str:
        """For `lttng create --set-url`. The trace is then in folder(name)."""
        return f"net{self._six}://{self._host}:{self.control_port}:{self.data_port}/{name}"

    def folder(self, name: str) -> Path:
        return self.output / socket.gethostname() / name

    def live_url(self, session: str) -> str:
        return f"net://127.0.0.1:{self.live_port}/host/{socket.gethostname()}/{session}"

    def kill(self) -> None:
        """Ends it as a crash would."""
        self._killed = True
        self.popen.kill()
        self.popen.wait(DEADLINE)

    def close(self) -> None:
        ended = None if self._killed else self.popen.poll()
        self.kill()
        sys.stderr.write(self.log)
        assert ended is None, f"lttng-relayd ended with {ended}:\n{self.log}"

    def _start(self, wrapper: Command) -> bool:
        ports = self.control_port, self.data_port, self.live_port = self._free_ports()
        with open(self._log_file, "w") as log:
            self.popen = self.sandbox.start(
                ["setpriv", "--pdeathsig=KILL", *wrapper, "lttng-relayd", f"--output={self.output}",
                 f"--control-port=tcp{self._six}://{self._host}:{self.control_port}",
                 f"--data-port=tcp{self._six}://{self._host}:{self.data_port}",
                 f"--live-port=tcp://127.0.0.1:{self.live_port}"],
                env={"LTTNG_RELAYD_HEALTH": str(self._log_file.with_name("health"))},
                stdout=log, stderr=log, start_new_session=True)
        self.process = Process(self.popen.pid)
        wait_until(lambda: self.popen.poll() is not None or self._listening() >= set(ports),
                   "lttng-relayd to listen")
        return self.popen.poll() is None

    def _free_ports(self) -> list[int]:
        host, family = ("::1", socket.AF_INET6) if self._six else ("127.0.0.1", socket.AF_INET)
        try:
            servers = [socket.create_server((host, 0), family=family) for _ in range(3)]
        except OSError as error:
            raise Unavailable(f"needs {host}: {error}") from None
        ports = [server.getsockname()[1] for server in servers]
        for server in servers:
            server.close()
        return ports

    def _listening(self) -> set[int]:
        with suppress(OSError):  # /proc shuts us out during an exec
            own = set(self.process.descriptors().values())
            rows = [line.split() for table in {"tcp", f"tcp{self._six}"}
                    for line in self.process.read(f"net/{table}").splitlines()]
            return {int(row[1].rpartition(":")[2], 16) for row in rows
                    if row[3] == _LISTENING and f"socket:[{row[9]}]" in own}
        return set()


class Viewer:
    """babeltrace2, attached to a live session. It sees what is recorded from then on."""

    def __init__(self, relay: Relayd, session: str, wrapper: Command = ()) -> None:
        folder = Path(tempfile.mkdtemp(prefix="viewer-", dir=relay.sandbox.folder))
        self._events, self._errors = folder / "events", folder / "errors"
        with open(self._events, "w") as events, open(self._errors, "w") as errors:
            self.popen = relay.sandbox.start(
                [*wrapper, "stdbuf", "--output=L", "babeltrace2", "--clock-cycles", "--no-delta",
                 "--retry-duration=20000", "--input-format=lttng-live", relay.live_url(session)],
                stdout=events, stderr=errors)

        def is_attached() -> bool:
            self._check()
            listing = relay.sandbox.run([*wrapper, "babeltrace2", "--input-format=lttng-live",
                                         f"net://127.0.0.1:{relay.live_port}"]).stdout
            return any(f"/{session} (" in line and " 0 client" not in line
                       for line in listing.splitlines())

        wait_until(is_attached, "babeltrace2 to attach")

    @property
    def text(self) -> str:
        self._check()
        return self._events.read_text(errors="replace")

    def trace(self) -> Trace:
        """What it has shown so far."""
        trace = Trace()
        trace._add(self.text.encode())
        return trace

    def finish(self) -> Trace:
        """Waits for it to notice that the session has been destroyed."""
        wait_until(lambda: self.popen.poll() is not None, "babeltrace2 to end")
        return self.trace()

    def _check(self) -> None:
        assert not self.popen.poll(), f"babeltrace2 failed:\n{self._errors.read_text()[-3000:]}"
