# SPDX-License-Identifier: GPL-2.0-only
"""System calls that Python 3.11 lacks."""
import ctypes
import functools
import os
import subprocess
from contextlib import contextmanager
from typing import Iterator

from .build import Unavailable

_CLONE_NEWNS = 0x20000
_PR_SET_CHILD_SUBREAPER = 36
_PTRACE_DETACH, _PTRACE_SEIZE, _PTRACE_INTERRUPT = 17, 0x4206, 0x4207
_WALL = 0x40000000
_libc = ctypes.CDLL(None, use_errno=True)


@functools.cache
def keep_mounts_private() -> None:
    """From now on our mounts reach our children alone, and end with us however we end."""
    if _libc.unshare(_CLONE_NEWNS) != 0:
        raise Unavailable(f"needs a mount namespace: {os.strerror(ctypes.get_errno())}")
    subprocess.run(["mount", "--make-rprivate", "/"], check=True)
    subprocess.run(["mount", "--make-rshared", "/"], check=True)


def hide_kernel_tracing() -> None:
    """Takes tracefs, and the place to mount it, out of our children's sight. libtracefs mounts it
    unasked, even for `trace-cmd convert`."""
    keep_mounts_private()
    subprocess.run(["mount", "-t", "tmpfs", "-o", "ro", "hidden", "/sys/kernel"], check=True)


@contextmanager
def adopting_orphans() -> Iterator[None]:
    """Descendants that lose their parent meanwhile become our children, to be waited for."""
    _libc.prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    try:
        yield
    finally:
        _libc.prctl(_PR_SET_CHILD_SUBREAPER, 0, 0, 0, 0)


@contextmanager
def traced(thread: int) -> Iterator[None]:
    if _libc.ptrace(_PTRACE_SEIZE, thread, None, None) != 0:
        raise Unavailable("needs ptrace")
    try:
        yield
    finally:
        _libc.ptrace(_PTRACE_DETACH, thread, None, None)


def halt(thread: int) -> None:
    """Stops one traced thread, and leaves the rest of its process running."""
    _libc.ptrace(_PTRACE_INTERRUPT, thread, None, None)
    reap(thread)


def reap(thread: int, wait: bool = True) -> bool:
    """Whether a traced thread has stopped or ended. Its process cannot end until it is reaped."""
    return os.waitpid(thread, _WALL | (0 if wait else os.WNOHANG))[0] == thread
