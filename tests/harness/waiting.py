# SPDX-License-Identifier: GPL-2.0-only
"""Deadlines. They tell a hang from progress, and are far too long to say anything of speed."""
import os
import time
from typing import Callable, Optional, TypeVar

DEADLINE = float(os.environ.get("NUMADRAIN_TEST_DEADLINE", 60))

T = TypeVar("T")


def wait_until(condition: Callable[[], Optional[T]], what: str, deadline: float = DEADLINE) -> T:
    """Returns the first true value of `condition`."""
    end = time.monotonic() + deadline
    pause = 0.002
    while not (value := condition()):
        if time.monotonic() > end:
            raise AssertionError(f"waited {deadline:g} s for {what}")
        time.sleep(pause)
        pause = min(pause * 1.5, 0.1)
    return value
