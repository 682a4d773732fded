# SPDX-License-Identifier: GPL-2.0-only
"""Telling whether a consumer keeps anything of work that has ended."""
import re
from collections import Counter

import pytest

from support import is_sanitized, kibibytes
from tests.harness import wait_until


def holdings(consumer):
    """Its descriptors and shared mappings, by name."""
    names = [*consumer.descriptors().values(),
             *re.findall(r"(?m)^\S+ ...s \S+ \S+ \S+ +(.*)$", consumer.read("maps"))]
    return Counter(re.sub(r"\[\d+\]", "", name) for name in names)


def check_no_leak(daemon, work, rounds, growth_kib):
    """The first round sizes the pools and the heap; the others may not add to them."""
    daemon.trace().destroy()
    idle = holdings(daemon.consumer)

    def work_and_settle():
        work()
        try:
            wait_until(lambda: not holdings(daemon.consumer) - idle, "the consumer to let go")
        except AssertionError:
            pytest.fail(f"leaked: {holdings(daemon.consumer) - idle}")
        return kibibytes(daemon.consumer, "RssAnon")

    def memory_after_a_trim():
        """The end of the last channel trims the heap. What is freed later waits for the next."""
        session = daemon.trace()
        daemon.sandbox.emit(events=1)
        session.destroy()
        return kibibytes(daemon.consumer, "RssAnon")

    memory = [work_and_settle() for _ in range(rounds)]
    if not is_sanitized(daemon.consumer):  # there, LeakSanitizer judges at exit
        wait_until(lambda: memory_after_a_trim() - memory[0] < growth_kib,
                   f"memory to go back after {memory} KiB")
