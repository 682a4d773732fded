# SPDX-License-Identifier: GPL-2.0-only
"""A place where LTTng's daemons, client and programs find each other and no one else."""
import grp
import itertools
import os
import pwd
import shutil
import subprocess
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import Any, Mapping, Optional, Sequence, Union

from .build import EMIT, Unavailable
from .linux import keep_mounts_private
from .waiting import DEADLINE
from .emitter import Emitted, Emitter

Command = Sequence[Union[str, Path]]
User = pwd.struct_passwd

# Root's LTTng paths are fixed, so root needs other folders under the same names.
_HOLD_NAMESPACE = """mount -t tmpfs -o mode=755 run /run && mount -t tmpfs shm /dev/shm &&
                     echo ready && exec cat"""


def ordinary_user() -> Optional[User]:
    """The `user` argument that gives an unprivileged process, whoever we are."""
    return pwd.getpwnam("nobody") if os.geteuid() == 0 else None


class Sandbox:
    """Owns a scratch folder and the processes started through it; for root, /run and /dev/shm too.

    `env` is for every process. Only root can name a `user`."""

    def __init__(self, env: Mapping[str, str] = {}) -> None:
        self._started: list["subprocess.Popen[str]"] = []
        self._tags = itertools.count(1)
        self._holder = self._hold_namespace() if os.geteuid() == 0 else None
        if not self._holder:
            _refuse_shared_daemon()
        self.folder = Path(tempfile.mkdtemp(prefix="nd-")).resolve()
        self.folder.chmod(0o755)
        self.env = {name: value for name, value in os.environ.items()
                    if not name.startswith(("LTTNG_", "XDG_", "NUMADRAIN_CONFIG", "NOTIFY_SOCKET"))}
        self.env.update(LTTNG_UST_REGISTER_TIMEOUT="-1", LC_ALL="C", **env)

    def __enter__(self) -> "Sandbox":
        return self

    def __exit__(self, *exception: object) -> None:
        for popen in reversed(self._started):
            with suppress(BrokenPipeError), popen:
                popen.kill()
        shutil.rmtree(self.folder)

    def home(self, user: Optional[User] = None) -> Path:
        path = self.folder / (user.pw_name if user else "home")
        if not path.exists():
            path.mkdir()
            if user:
                os.chown(path, user.pw_uid, user.pw_gid)
        return path

    def outside(self, path: Union[str, Path]) -> Path:
        """Our name for what the sandbox's processes call `path`."""
        return Path(f"/proc/{self._holder.pid}/root{path}" if self._holder else path)

    def reachable(self, program: Path, user: Optional[User]) -> Path:
        """The program, or a copy for a user who may be shut out of the build folder."""
        if not user:
            return program
        copy = self.folder / program.name
        if not copy.exists():
            shutil.copy(program, copy)
            copy.chmod(0o755)
            for helper in program.parent.glob(f"{program.name}-*.so"):
                shutil.copy(helper, self.folder)
        return copy

    def start(self, command: Command, user: Optional[User] = None, env: Mapping[str, str] = {},
              **popen_options: Any) -> "subprocess.Popen[str]":
        prefix = ["nsenter", f"--mount=/proc/{self._holder.pid}/ns/mnt"] if self._holder else []
        if user:
            prefix += ["setpriv", f"--reuid={user.pw_uid}", f"--regid={user.pw_gid}",
                       "--init-groups"]
        home = str(self.home(user))
        popen_options.setdefault("stdin", subprocess.DEVNULL)
        popen = subprocess.Popen([*prefix, *command], text=True, **popen_options,
                                 env={**self.env, "HOME": home, "LTTNG_HOME": home,
                                      "XDG_RUNTIME_DIR": home, **env})
        self._started.append(popen)
        return popen

    def run(self, command: Command, user: Optional[User] = None, env: Mapping[str, str] = {},
            check: bool = True, deadline: float = DEADLINE) -> "subprocess.CompletedProcess[str]":
        popen = self.start(command, user, env, stdout=subprocess.PIPE, stderr=subprocess.PIPE)
        shown = " ".join(map(str, command))
        try:
            out, err = popen.communicate(timeout=deadline)
        except subprocess.TimeoutExpired as late:
            threads = subprocess.run(["ps", "-eLo", "pid,ppid,stat,wchan:30,comm"], text=True,
                                     stdout=subprocess.PIPE).stdout
            popen.kill()
            raise AssertionError(
                f"`{shown}` hung for {deadline:g} s: {late.stderr!r}\n{threads}") from None
        assert not check or popen.returncode == 0, f"`{shown}` gave {popen.returncode}: {out}{err}"
        return subprocess.CompletedProcess(command, popen.returncode, out, err)

    def emitter(self, user: Optional[User] = None, env: Mapping[str, str] = {},
                wrapper: Command = (), **options: float) -> Emitter:
        """Starts emit with a new tag. Options are emit's: events=10, pin=True, then_signal=9."""
        tag = int(options.setdefault("tag", next(self._tags)))
        flags = [f"--{name.replace('_', '-')}" + ("" if value is True else f"={value}")
                 for name, value in options.items() if value is not False]
        command: Command = [*wrapper, self.reachable(EMIT, user), "--wait", *flags]
        popen = self.start(command, user, env, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        return Emitter(popen, tag)

    def emit(self, **options: Any) -> Emitted:
        return self.emitter(**options).finish(DEADLINE + options.get("seconds", 0))

    def _hold_namespace(self) -> "subprocess.Popen[str]":
        keep_mounts_private()
        holder = subprocess.Popen(
            ["unshare", "--mount", "--propagation=slave", "sh", "-c", _HOLD_NAMESPACE],
            stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, start_new_session=True)
        self._started.append(holder)
        assert holder.stdout and holder.stdout.readline() == "ready\n", "no private /run"
        return holder


def _refuse_shared_daemon() -> None:
    """The lttng client of a member of `tracing` prefers root's daemon to any other."""
    with suppress(KeyError):
        if (grp.getgrnam("tracing").gr_gid in [os.getgid(), *os.getgroups()]
                and os.path.exists("/run/lttng/client-lttng-sessiond")):
            raise Unavailable("needs root, a user outside the tracing group, "
                              "or root's lttng-sessiond stopped")
