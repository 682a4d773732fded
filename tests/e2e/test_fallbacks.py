# SPDX-License-Identifier: GPL-2.0-only
"""Without io_uring, O_DIRECT, mbind or locked memory: the same trace, and one line about it."""
import pytest

from support import LOSSLESS, check_trace
from tests.harness import ordinary_user, workload

pytestmark = pytest.mark.own


def record_twice(daemon, sandbox, folder=None):
    """Two sessions, so that a warning per file or per session shows. Returns the warnings."""
    sessions = [daemon.trace(*LOSSLESS, output=folder and folder / name) for name in "ab"]
    emitted = sandbox.emit(threads=2, events=700, size=1000, user=daemon.user)
    for session in sessions:
        session.destroy()
        check_trace(session.output, emitted)
    assert daemon.messages("error") == []
    return daemon.messages("warning")


def count(word, lines):
    return sum(word in line for line in lines)


def uses_io_uring(daemon):
    return "anon_inode:[io_uring]" in daemon.consumer.descriptors().values()


@pytest.mark.parametrize("denied", ["io_uring", "O_DIRECT", "mbind", "io_uring,O_DIRECT,mbind"])
def test_a_denied_feature_is_given_up_and_named_once(start_daemon, sandbox, denied):
    warnings = record_twice(start_daemon(wrapper=[workload("deny"), denied]), sandbox)
    for feature in denied.split(","):
        assert count(feature, warnings) == 1, warnings


def test_nothing_is_given_up_where_all_is_allowed(daemon, sandbox, mount):
    warnings = record_twice(daemon, sandbox, mount("ext4").path)
    assert count("O_DIRECT", warnings) == 0
    assert uses_io_uring(daemon) == (count("io_uring", warnings) == 0)


@pytest.mark.parametrize("limit", [0, 64 * 1024])
def test_without_locked_memory(start_daemon, sandbox, limit):
    daemon = start_daemon(user=ordinary_user(), wrapper=["prlimit", f"--memlock={limit}"])
    warnings = record_twice(daemon, sandbox)
    assert len(set(warnings)) == len(warnings) and count("lock", warnings) <= 1


def test_io_sync_leaves_io_uring_alone(start_daemon, sandbox):
    daemon = start_daemon(config="io: sync")
    assert count("io_uring", record_twice(daemon, sandbox)) == 0
    assert not uses_io_uring(daemon)


def test_io_uring_that_is_demanded_is_not_given_up(start_daemon):
    daemon = start_daemon(config="io: io_uring", wrapper=[workload("deny"), "io_uring"])
    daemon.expected_status = 1
    assert daemon.create().lttng("enable-event", "--userspace", "--all", check=False).returncode
    assert count("io_uring", daemon.messages("error")) == 1


def test_a_refused_priority_is_named(start_daemon, sandbox):
    daemon = start_daemon(config="priority: fifo:7", user=ordinary_user(),
                          wrapper=["prlimit", "--rtprio=0"])
    assert count("priority", record_twice(daemon, sandbox)) == 1
