# SPDX-License-Identifier: GPL-2.0-only
"""The checks that the other tests rest on can fail."""
import os
from dataclasses import replace

import pytest

from support import FIRST_CPU, PAGE, check_trace


def test_a_consumer_that_dies_fails_the_test(daemon):
    daemon.trace()
    daemon.kill_consumer()
    with pytest.raises(AssertionError, match="the consumer ended with -9"):
        daemon.close()


def test_a_sanitizer_report_fails_the_test(start_daemon):
    daemon = start_daemon(wrapper=["sh", "-c", 'echo "$0" >&2; exec "$@"',
                                   "WARNING: ThreadSanitizer: data race"])
    with pytest.raises(AssertionError, match="a sanitizer reported"):
        daemon.close()


def test_a_wrong_trace_fails_the_check(daemon, sandbox):
    session = daemon.trace()
    emitted = sandbox.emit(events=10, pin=True)
    session.destroy()
    (stream,) = session.output.rglob(f"chan_{FIRST_CPU}")
    (index,) = session.output.rglob(f"chan_{FIRST_CPU}.idx")

    def check_fails(complaint, *runs):
        with pytest.raises(AssertionError, match=complaint):
            check_trace(session.output, *runs)

    check_fails("11 emitted, but 10 stored", replace(emitted, threads=[11]))
    check_fails("stray", replace(emitted, threads=[9]))
    index.write_bytes(index.read_bytes()[:-1] + b"\7")
    check_fails("the index has", emitted)
    index.unlink()
    os.truncate(stream, stream.stat().st_size - PAGE // 2)
    check_fails("babeltrace2 failed", emitted)


def test_a_repeated_event_fails_the_check(daemon, sandbox):
    session = daemon.trace()
    runs = [sandbox.emit(tag=1, events=10) for _ in range(2)]
    session.destroy()
    with pytest.raises(AssertionError, match="event 0 follows event 9"):
        check_trace(session.output, *runs)
