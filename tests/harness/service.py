# SPDX-License-Identifier: GPL-2.0-only
"""`numadrain run`, and asking any running engine for its status."""
import json
import os
import re
import signal
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any, Mapping, Optional, Union

from .build import NUMADRAIN
from .process import Process, group_members
from .sandbox import Command, Sandbox, User
from .sessiond import SANITIZER_REPORT, Sessiond
from .waiting import DEADLINE, wait_until

# An engine that leaves its sessions to another exits at once.
_ABANDONS_THREADS = {"TSAN_OPTIONS": "report_thread_leaks=0"}


class Service:
    """Leaving the `with` block stops the service, and fails unless it ended well.

    The drop-in of a Sessiond attaches if it has the same sandbox, `user` and `config`. Both use one
    file, so a reload reaches both. With `wait=False` the service need not become ready."""

    command, config_name, log_name = "run", "numadrain.yaml", "service.log"

    def __init__(self, sandbox: Sandbox, config: str = "", user: Optional[User] = None,
                 wrapper: Command = (), env: Mapping[str, str] = {}, wait: bool = True) -> None:
        self.sandbox = sandbox
        self.user = user
        self.config = config
        self.expected_status: Optional[int] = 0  # minus N for death by signal N; None for any
        self.config_file = sandbox.home(user) / self.config_name
        self.config_file.write_text(config)
        self._log_file = sandbox.home(user) / self.log_name
        self._closed = False
        with open(self._log_file, "w"), open(self._log_file, "a") as log:
            self.popen = sandbox.start(
                ["setpriv", "--pdeathsig=KILL", *wrapper, sandbox.reachable(NUMADRAIN, user),
                 self.command, "-c", self.config_file],
                user, {**_ABANDONS_THREADS, **env}, stdout=log, stderr=log,
                start_new_session=True)
        self.process = Process(self.popen.pid)
        if wait:
            wait_until(self._is_ready, "the service to be ready")

    def __enter__(self) -> "Service":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    @property
    def log(self) -> str:
        return self._log_file.read_text(errors="replace")

    def messages(self, level: str = "warning|error") -> list[str]:
        return re.findall(rf"^numadrain: (?:{level}): (.*)$", self.log, re.MULTILINE)

    def status(self) -> dict[str, Any]:
        return status(self)

    def reload(self, config: str) -> None:
        """Returns before the service has acted on it."""
        self.config = config
        self.config_file.write_text(config)
        self.popen.send_signal(signal.SIGHUP)

    def stop(self, how: signal.Signals = signal.SIGTERM) -> int:
        self.popen.send_signal(how)
        return self.wait()

    def kill(self) -> None:
        """Ends it and its holder as a crash would."""
        self.kill_engine()
        self._end_holder(signal.SIGKILL)

    def kill_engine(self) -> None:
        self.expected_status = -signal.SIGKILL
        self.stop(signal.SIGKILL)

    def wait(self) -> int:
        wait_until(lambda: self.popen.poll() is not None, "the service to exit")
        return self.popen.returncode

    def close(self) -> None:
        if self._closed:
            return
        self._closed = True
        try:
            ended = self.stop()
        finally:
            self.popen.kill()
            self.popen.wait(DEADLINE)
            self._end_holder()
            sys.stderr.write(self.log)
        assert not SANITIZER_REPORT.search(self.log), f"a sanitizer reported:\n{self.log}"
        assert self.expected_status in (ended, None), f"the service ended with {ended}:\n{self.log}"

    def _end_holder(self, how: signal.Signals = signal.SIGTERM) -> None:
        """It would wait for another engine. It is in the service's group, as any successor is."""
        def has_ended() -> bool:
            return not any(each.alive for each in group_members(self.popen.pid))

        with suppress(ProcessLookupError):
            os.killpg(self.popen.pid, how)
            wait_until(has_ended, "the holder to end")

    def _is_ready(self) -> bool:
        assert self.popen.poll() is None, f"the service did not start:\n{self.log}"
        return "numadrain: ready" in self.log


def status_command(engine: Union[Service, Sessiond], *options: str) -> Command:
    program: Path = engine.sandbox.reachable(NUMADRAIN, engine.user)
    return [program, "status", "-c", engine.config_file, *options]


def status(engine: Union[Service, Sessiond]) -> dict[str, Any]:
    """`numadrain status --json`, for a service or for a session daemon's running drop-in."""
    command = status_command(engine, "--json", "--interval=1ms")
    answer: dict[str, Any] = json.loads(engine.sandbox.run(command, engine.user).stdout)
    return answer
