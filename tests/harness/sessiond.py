# SPDX-License-Identifier: GPL-2.0-only
"""A private lttng-sessiond and the consumer it starts."""
import itertools
import os
import re
import signal
import sys
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Mapping, Optional

from .build import NUMADRAIN, workload
from .linux import adopting_orphans
from .process import GONE, Process
from .relayd import Relayd
from .sandbox import Command, Sandbox, User
from .session import Client, Session
from .waiting import DEADLINE, wait_until

SANITIZER_REPORT = re.compile(r"(ERROR|WARNING|SUMMARY|FATAL): \w+Sanitizer|runtime error:")


class Sessiond:
    """Leaving the `with` block stops the daemon, and fails unless its consumers ended well.

    `config` is numadrain's YAML; `wrapper` is a command that execs the daemon; `options` and `env`
    are the daemon's. The consumer inherits from all of them. Members of `group` may use root's
    daemon."""

    def __init__(self, sandbox: Sandbox, consumer: Path = NUMADRAIN, config: str = "",
                 user: Optional[User] = None, wrapper: Command = (), options: Command = (),
                 env: Mapping[str, str] = {}, kernel: bool = False,
                 program: str = "lttng-sessiond", group: str = "tracing") -> None:
        assert consumer.exists(), f"{consumer} is missing"  # the daemon would wait for ever
        self.sandbox = sandbox
        self.user = user
        self.lttng = Client(sandbox, user, group)
        self.expected_status = 0  # of the consumer; minus N for death by signal N
        self.home = sandbox.home(user)
        self.config_file = self.home / "numadrain.yaml"
        self.config_file.write_text(config)
        is_root = os.geteuid() == 0 and not user
        self.run_folder = sandbox.outside("/run/lttng") if is_root else self.home / ".lttng"
        self._log_file = self.home / "sessiond.log"
        self._names = (f"s{number}" for number in itertools.count())
        self._consumers: list[Process] = []
        self._closed = False

        no_sessions = self.home / "no-sessions"
        no_sessions.mkdir(exist_ok=True)
        with open(self._log_file, "w"), open(self._log_file, "a") as log:
            self.popen = sandbox.start(
                ["setpriv", "--pdeathsig=TERM", *wrapper, "env", "--unset=LTTNG_UST_ALLOW_BLOCKING",
                 f"LD_PRELOAD={sandbox.reachable(workload('report-exit.so'), user)}", program,
                 f"--load={no_sessions}", f"--group={group}",
                 *([] if kernel else ["--no-kernel"]), *options],
                user, {"LTTNG_CONSUMERD64_BIN": str(sandbox.reachable(consumer, user)),
                       "NUMADRAIN_CONFIG": str(self.config_file),
                       "LTTNG_APP_TIMEOUT": str(int(DEADLINE)), **env},
                stdout=log, stderr=log, start_new_session=True)
        self.process = Process(self.popen.pid)
        wait_until(self._is_listening, "lttng-sessiond to listen")

    def __enter__(self) -> "Sessiond":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    @property
    def consumer(self) -> Process:
        """The process that drains for `keeper`: its own engine, or else itself."""
        return next(iter(self._engines()), self.keeper)

    @property
    def keeper(self) -> Process:
        """The first consumer that the daemon started, at its first user-space or kernel command."""
        if not self._consumers:
            self._find_consumers()
        assert self._consumers, f"no consumer is running:\n{self.log}"
        return self._consumers[0]

    @property
    def log(self) -> str:
        """The standard error of the daemon and its consumers."""
        return self._log_file.read_text(errors="replace")

    def messages(self, level: str = "warning|error") -> list[str]:
        """What numadrain has said so far."""
        return re.findall(rf"^numadrain: (?:{level}): (.*)$", self.log, re.MULTILINE)

    def create(self, *options: str, output: Optional[Path] = None, name: str = "",
               user: Optional[User] = None, relay: Optional[Relayd] = None) -> Session:
        """Creates a session, by default with an output folder in its user's home."""
        name, user = name or next(self._names), user or self.user
        if relay:
            output, options = relay.folder(name), (*options, f"--set-url={relay.url(name)}")
        output = output or self.sandbox.home(user) / name
        session = Session(replace(self.lttng, user=user), name, output,
                          relay.output if relay else None)
        elsewhere = any(option.startswith(("--no-output", "--set-url")) for option in options)
        session.lttng("create", *options, *([] if elsewhere else [f"--output={output}"]))
        return session

    def trace(self, *channel_options: str, create: tuple[str, ...] = (), name: str = "",
              output: Optional[Path] = None, user: Optional[User] = None,
              relay: Optional[Relayd] = None) -> Session:
        """A started session with one channel, "chan", that records emit's events."""
        session = self.create(*create, output=output, name=name, user=user, relay=relay)
        session.add_channel(*channel_options)
        session.start()
        return session

    def kill(self) -> None:
        """Ends the daemon as a crash would. Its consumer lives on until close() reaps it."""
        self._end_daemon(signal.SIGKILL)

    def kill_consumer(self) -> None:
        """Ends the keeper and its engine at once, so that neither can finish the files."""
        engines = self._engines()
        os.kill(self.keeper.pid, signal.SIGSTOP)
        for process in (*engines, self.keeper):
            os.kill(process.pid, signal.SIGKILL)
        wait_until(lambda: not any(each.alive for each in (*engines, self.keeper)),
                   "the consumer to die")

    def kill_engine(self, how: signal.Signals = signal.SIGKILL) -> None:
        """Returns once the keeper has started another."""
        old = wait_until(self._engines, "an engine")[-1]
        os.kill(old.pid, how)
        wait_until(lambda: [each for each in self._engines() if each != old], "another engine")

    def close(self) -> None:
        if self._closed:
            return
        self._closed = True
        try:
            self._end_daemon(signal.SIGTERM)
            statuses = [self._exit_status(consumer) for consumer in self._consumers]
        finally:
            self._end_group()
            sys.stderr.write(re.sub(r"(?m)^reaped \d+ with wait status 0\n", "", self.log))
        assert not SANITIZER_REPORT.search(self.log), f"a sanitizer reported:\n{self.log}"
        assert self.popen.returncode in (0, -signal.SIGKILL), \
            f"lttng-sessiond ended with {self.popen.returncode}:\n{self.log}"
        for status in statuses:
            assert status == self.expected_status, f"the consumer ended with {status}:\n{self.log}"

    def _is_listening(self) -> bool:
        assert self.popen.poll() is None, f"lttng-sessiond did not start:\n{self.log}"
        with suppress(PermissionError):  # /proc shuts us out during an exec
            sockets = " ".join(self.process.listening_sockets())
            return "client-lttng-sessiond" in sockets and "lttng-ust-sock" in sockets
        return False

    def _engines(self) -> list[Process]:
        found = []
        for child in self.keeper.children():
            with suppress(*GONE):
                if child.name == "numadrain" and not child.status("State").startswith("Z"):
                    found.append(child)
        return found

    def _find_consumers(self) -> None:
        for child in self.process.children():
            with suppress(*GONE):
                if child not in self._consumers and child.name != "lttng-runas":
                    self._consumers.append(child)

    def _end_daemon(self, how: signal.Signals) -> None:
        if self.popen.poll() is not None:
            return
        self._find_consumers()
        with adopting_orphans():
            self.popen.send_signal(how)
            wait_until(lambda: self.popen.poll() is not None, "lttng-sessiond and its consumer")

    def _exit_status(self, consumer: Process) -> int:
        reaped = re.search(rf"reaped {consumer.pid} with wait status (\d+)", self.log)
        if reaped:
            return os.waitstatus_to_exitcode(int(reaped[1]))
        wait_until(lambda: not consumer.alive, "the orphaned consumer to exit")
        return os.waitstatus_to_exitcode(os.waitpid(consumer.pid, 0)[1])

    def _end_group(self) -> None:
        with suppress(ProcessLookupError):
            os.killpg(self.popen.pid, signal.SIGKILL)
        self.popen.wait(DEADLINE)
        with suppress(ChildProcessError):
            while True:
                os.waitpid(-self.popen.pid, 0)
