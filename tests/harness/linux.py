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
_libc = ctypes.CDLL(None, use_errno=True)


@functools.cache
def keep_mounts_private() -> None:
    """From now on our mounts reach our children alone, and end with us however we end."""
    if _libc.unshare(_CLONE_NEWNS) != 0:
        raise Unavailable(f"needs a mount namespace: {os.strerror(ctypes.get_errno())}")
    subprocess.run(["mount", "--make-rprivate", "/"], check=True)
    subprocess.run(["mount", "--make-rshared", "/"], check=True)


@contextmanager
def adopting_orphans() -> Iterator[None]:
    """Descendants that lose their parent meanwhile become our children, to be waited for."""
    _libc.prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    try:
        yield
    finally:
        _libc.prctl(_PR_SET_CHILD_SUBREAPER, 0, 0, 0, 0)
