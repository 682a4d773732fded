# SPDX-License-Identifier: GPL-2.0-only
"""The benchmark behind scripts/bench. docs/benchmark.md has the method."""

MIB = 1 << 20
GIB = 1 << 30


class Failure(Exception):
    """The benchmark cannot go on, for the reason in the message."""
