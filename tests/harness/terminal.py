# SPDX-License-Identifier: GPL-2.0-only
"""Where a reader of the manual types its examples."""
import os
import re
import signal
import subprocess
from contextlib import suppress
from pathlib import Path
from typing import Optional

from .build import EMIT, NUMADRAIN, REPOSITORY
from .examples import Block
from .sandbox import Command, Sandbox, User
from .waiting import DEADLINE, wait_until

_OF_THE_MACHINE = re.compile(
    r"(?<![\w./~-])/(dev/shm|etc|home|mnt|root|run|srv|tmp|usr|var)/[\w./-]*")


class Terminal:
    """A shell in the user's home, with numadrain in its PATH and emit as `./myapp`.

    Its configuration is that of the user's Service or Sessiond. The absolute paths of an example
    are moved into the home. A test must replace its hosts."""

    def __init__(self, sandbox: Sandbox, user: Optional[User] = None) -> None:
        self.sandbox, self.user = sandbox, user
        self.home = sandbox.home(user)
        self.config_file = self.home / "numadrain.yaml"
        self.config_file.touch()
        self._give_away(self.config_file)
        self._jobs: list[Job] = []
        self._env = {
            "NUMADRAIN_CONFIG": str(self.config_file),
            "C_INCLUDE_PATH": str(REPOSITORY / "consumerd/include"),
            "PATH": f"{sandbox.reachable(NUMADRAIN, user).parent}:{self.home}:{os.environ['PATH']}"}
        for folder in ("docs", "scripts"):
            (self.home / folder).symlink_to(REPOSITORY / folder)
        self.add_program("myapp", f"exec {sandbox.reachable(EMIT, user)} --pin >/dev/null")

    def __enter__(self) -> "Terminal":
        return self

    def __exit__(self, *exception: object) -> None:
        for job in self._jobs:
            job.send(signal.SIGKILL)

    def add_program(self, name: str, script: str) -> None:
        (self.home / name).write_text(f"#!/bin/sh\n{script}\n")
        (self.home / name).chmod(0o755)

    def place(self, path: str) -> Path:
        """Where an example's absolute path is. What a reader would have mounted exists."""
        moved = self.home / path.lstrip("/")
        if path.startswith(("/mnt/", "/srv/")):
            moved.mkdir(parents=True, exist_ok=True)
            self._give_away(moved)
        return moved

    def localize(self, block: Block) -> str:
        def move(path: "re.Match[str]") -> str:
            is_ours = Path(path[0]).is_relative_to(self.sandbox.folder)
            return path[0] if is_ours else str(self.place(path[0]))

        assert not re.search(r"\bexample\.(org|com|net)|\b0\.0\.0\.0|\bsudo\b", block.commands), \
            f"this would reach beyond the sandbox:\n{block.commands}"
        return _OF_THE_MACHINE.sub(move, block.commands)

    def check(self, block: Block, status: int = 0) -> str:
        """Makes it the configuration, and returns what `numadrain check` says."""
        self.config_file.write_text(self.localize(block))
        return self.type("numadrain check", status)

    def type(self, commands: str, status: int = 0) -> str:
        """Returns both outputs as one. The first command to fail ends it."""
        result = self.sandbox.run(self._shell(commands), self.user, self._env, check=False)
        assert result.returncode == status, f"{commands}\ngave {result.returncode}: {result.stdout}"
        return result.stdout

    def run(self, block: Block) -> str:
        """Also compares a transcript with what is printed."""
        printed = self.type(self.localize(block))
        block.check_shape(printed)
        return printed

    def start(self, block: Block) -> "Job":
        log = self.sandbox.folder / f"job-{len(self._jobs)}.log"
        with open(log, "w") as file:
            popen = self.sandbox.start(self._shell(f"{self.localize(block)}wait"),
                                       self.user, self._env, stdout=file, start_new_session=True)
        self._jobs.append(Job(popen, log))
        return self._jobs[-1]

    def _shell(self, commands: str) -> Command:
        return ["bash", "-o", "pipefail", "-ec", f"exec 2>&1; cd\n{commands}"]

    def _give_away(self, path: Path) -> None:
        if self.user:
            os.chown(path, self.user.pw_uid, self.user.pw_gid)


class Job:
    """Commands that go on while the test does something else."""

    def __init__(self, popen: "subprocess.Popen[str]", log: Path) -> None:
        self._popen, self._log = popen, log

    @property
    def printed(self) -> str:
        return self._log.read_text(errors="replace")

    def wait_for(self, text: str) -> None:
        def has_come() -> bool:
            ended = self._popen.poll() is not None
            assert text in self.printed or not ended, f"it ended without {text!r}:\n{self.printed}"
            return text in self.printed

        wait_until(has_come, repr(text))

    def finish(self) -> str:
        assert self._popen.wait(DEADLINE) == 0, self.printed
        return self.printed

    def send(self, number: signal.Signals) -> None:
        if self._popen.poll() is None:
            with suppress(ProcessLookupError):
                os.killpg(self._popen.pid, number)
