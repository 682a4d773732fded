# SPDX-License-Identifier: GPL-2.0-only
"""The default reserve in a cgroup that it shares with a program that wants most of it."""
import subprocess
import sys
from contextlib import ExitStack

import pytest

from stalls import MIB, channel, hasty, node, patient, settle, total, wait_until_drained
from support import check_trace, is_sanitized, reserve_memory
from tests.harness import read_trace, wait_until
from tests.harness.accounts import check_accounts, journalled
from tests.harness.cgroup import MemoryGroup
from tests.harness.flight import flight_config

pytestmark = pytest.mark.own

LIMIT = 400 * MIB  # of which the default reserve is a sixteenth
LEFT = 16 * MIB


@pytest.fixture
def groups():
    with ExitStack() as stack:
        yield stack


@pytest.fixture
def sandbox(groups, sandbox):  # so that a group outlives its processes
    return sandbox


@pytest.fixture
def group(groups):
    return groups.enter_context(MemoryGroup(LIMIT))


@pytest.fixture
def disk(mount):
    return mount("ext4", 64)


@pytest.fixture
def daemon(group, start_daemon, disk):
    return start_daemon(config=f"disks: [{disk.path}]", wrapper=group.wrapper)


def trace(daemon, *options, **keywords):
    session = daemon.trace(*channel(), *options, **keywords)
    if is_sanitized(daemon.consumer):
        pytest.skip("needs a build without a sanitizer's own memory")
    return session


def test_a_stall_kills_nobody_and_is_ridden_out_once_there_is_room(group, daemon, sandbox, disk):
    session = trace(daemon)
    emitted = [settle(session, sandbox)]
    hog = group.fill(sandbox, leaving=LEFT)
    with disk.frozen():
        emitted.append(hasty(sandbox, 2 * LEFT, rate=128).finish())
        assert 0 < total(daemon, "reserve_peak_bytes") < LEFT // 2
    assert group.oom_kills == 0 and hog.poll() is None
    hog.communicate()
    wait_until_drained(daemon)
    with disk.frozen():
        emitted.append(patient(sandbox, LEFT + 2 * MIB, rate=128).finish())
    session.destroy()
    assert check_accounts(session.output, *emitted).discarded_events > 0
    assert "reserve_full" in journalled(session.output)
    assert any("memory is short" in message for message in daemon.messages())


def test_a_backlog_makes_way_for_a_program_that_grows(group, daemon, sandbox, disk):
    session = trace(daemon)
    emitted = [settle(session, sandbox)]
    with disk.frozen():
        emitted.append(patient(sandbox, LEFT + 4 * MIB, rate=128).finish())
        hog = group.fill(sandbox, leaving=6 * MIB)
        wait_until(lambda: total(daemon, "reserve_used_bytes") < LEFT // 2, "packets to be shed")
    wait_until_drained(daemon)
    hog.communicate()
    emitted.append(patient(sandbox, MIB).finish())
    session.destroy()
    assert group.oom_kills == hog.returncode == 0

    stored = read_trace(session.output)
    oldest, newest = stored.of(emitted[1])
    assert oldest.start == 0 and newest.stop == emitted[1].events
    assert journalled(session.output, "packets") == {"reserve_full": stored.discarded_packets}


def test_the_page_cache_is_not_in_its_way(group, daemon, sandbox, disk):
    session = trace(daemon)
    before = settle(session, sandbox)
    read_holes = "import sys; f = open(sys.argv[1], 'w+b'); f.truncate(int(sys.argv[2]))\n" \
                 "while f.read(1 << 20): pass"
    subprocess.run([*group.wrapper, sys.executable, "-c", read_holes, disk.path / "holes",
                    str(LIMIT)], check=True)
    with disk.frozen():
        during = patient(sandbox, LEFT + 2 * MIB, rate=128).finish()
    session.destroy()
    check_trace(session.output, before, during)


def test_history_gives_memory_back_to_a_program_that_grows(group, start_daemon, sandbox):
    daemon = start_daemon(config=flight_config(), wrapper=group.wrapper)
    trace(daemon, "--discard", create=("--snapshot",))
    patient(sandbox, 2 * LEFT, rate=128).finish()
    full = reserve_memory(daemon.consumer)
    assert node(daemon)["reserve_used_bytes"] > 12 * MIB
    hog = group.fill(sandbox, leaving=6 * MIB)

    def has_shrunk():
        patient(sandbox, 4 * MIB, rate=128).finish()
        return full - reserve_memory(daemon.consumer) > 4 * MIB

    wait_until(has_shrunk, "history to shrink")
    assert node(daemon)["reserve_used_bytes"] > 0
    assert group.oom_kills == 0 and hog.poll() is None
