# SPDX-License-Identifier: GPL-2.0-only
"""Memory claimed at start: `rings`, and what happens in a cgroup that has too little."""
import os
import subprocess
from contextlib import ExitStack, suppress

import pytest

from stalls import MIB, channel, needed_and_available, patient
from support import POSSIBLE_CPUS, check_trace, is_sanitized
from tests.harness import wait_until
from tests.harness.cgroup import MemoryGroup

pytestmark = pytest.mark.own

LIMIT, LEFT = 256 * MIB, 16 * MIB
LARGE = 64 * MIB >> (POSSIBLE_CPUS - 1).bit_length()  # per CPU: 32 to 64 MiB in all
LARGE_CHANNEL = channel(LARGE // 8, LARGE)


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


def ring_files(process):
    """The status of each ring file that it has open, by inode."""
    files = {}
    for number, name in process.descriptors().items():
        with suppress(FileNotFoundError):
            if name.startswith("/memfd:numadrain-ring-"):
                found = os.stat(f"/proc/{process.pid}/fd/{number}")
                files[found.st_ino] = found
    return files


def mapped_rings(program):
    return {int(line.split()[4]) for line in program.read("maps").splitlines()
            if "/memfd:numadrain-ring-" in line}


def claims(service):
    now = service.status()
    return now["ring_claims_ready"], now["ring_claims"]


def test_each_entry_is_a_filled_file_for_each_cpu(start_service):
    service = start_service("rings: [1MiB, 2MiB]")
    files = sorted(ring_files(service.process).values(), key=lambda each: each.st_size)
    assert len(files) == 2 * POSSIBLE_CPUS and claims(service) == (2, 2)
    for file, size in zip(files, [MIB] * POSSIBLE_CPUS + [2 * MIB] * POSSIBLE_CPUS):
        assert file.st_blocks * 512 >= file.st_size >= size * 5 // 4


def test_a_channel_takes_the_smallest_entry_that_fits(start_service, start_daemon, sandbox):
    service = start_service("rings: [4MiB, 512KiB, 1MiB]")
    files = ring_files(service.process)
    fitting = set(sorted(files, key=lambda each: files[each].st_size)[POSSIBLE_CPUS:-POSSIBLE_CPUS])
    session = start_daemon(config=service.config).trace(*channel(ring=MIB))
    emitter = patient(sandbox, 2 * MIB).ready()
    assert mapped_rings(emitter.process) == fitting and claims(service) == (2, 3)
    emitted = emitter.finish()
    session.destroy()
    check_trace(session.output, emitted)


def test_a_channel_that_fits_no_entry_gets_new_memory(start_service, start_daemon, sandbox):
    service = start_service("rings: [512KiB]")
    session = start_daemon(config=service.config).trace(*channel(ring=MIB))
    emitted = sandbox.emit()
    assert claims(service) == (1, 1)
    session.destroy()
    check_trace(session.output, emitted)


def test_a_claim_comes_back_as_new_files(start_service, start_daemon, sandbox):
    """A program may keep its mapping, and must not see the next channel's events through it."""
    service = start_service("rings: [1MiB]")
    session = start_daemon(config=service.config).trace(*channel(ring=MIB))
    emitter = sandbox.emitter().ready()
    lent = mapped_rings(emitter.process)
    assert len(lent) == POSSIBLE_CPUS and claims(service) == (0, 1)
    emitter.finish()
    session.destroy()
    wait_until(lambda: claims(service) == (1, 1), "the claim to be taken back")
    assert len(ring_files(service.process).keys() - lent) == POSSIBLE_CPUS


def test_sessions_start_when_applications_have_the_rest(group, start_service, start_daemon,
                                                        sandbox):
    service = start_service(f"rings: [{LARGE}]", wrapper=group.wrapper)
    if is_sanitized(service.process):  # their shadow memory outgrows what is left
        pytest.skip("needs a build without sanitizers")
    daemon = start_daemon(config=service.config)
    hog = group.fill(sandbox, leaving=LEFT)
    for _ in range(2):
        session = daemon.trace(*LARGE_CHANNEL)
        emitted = patient(sandbox, MIB).finish()
        assert claims(service) == (0, 1)
        session.destroy()
        check_trace(session.output, emitted)
        wait_until(lambda: claims(service) == (1, 1), "the claim to be taken back")
    assert service.status()["refused"] == group.oom_kills == 0 and hog.poll() is None


def test_without_a_claim_that_channel_is_refused(group, start_service, start_daemon, sandbox):
    service = start_service(wrapper=group.wrapper)
    daemon = start_daemon(config=service.config)
    hog = group.fill(sandbox, leaving=LEFT)
    session = daemon.trace(*LARGE_CHANNEL)
    sandbox.emit()
    text = service.status()["refusals"][0]["text"]
    needed, available = needed_and_available(text)
    assert needed >= LARGE * POSSIBLE_CPUS > available and text in service.log
    assert group.oom_kills == 0 and hog.poll() is None
    session.destroy()

    hog.communicate()
    session = daemon.trace(*LARGE_CHANNEL)
    emitted = sandbox.emit()
    session.destroy()
    check_trace(session.output, emitted)


@pytest.mark.parametrize("config, least", [("reserve: 512MiB", 512 * MIB),
                                           ("rings: [256MiB]", 256 * MIB * POSSIBLE_CPUS)],
                         ids=["reserve", "rings"])
def test_start_up_fails_with_the_bytes_needed_and_available(group, start_service, config, least):
    service = start_service(config, wrapper=group.wrapper, wait=False)
    service.expected_status = 1
    assert service.wait() == 1
    (message,) = service.messages("error")
    needed, available = needed_and_available(message)
    assert config.partition(":")[0] in message
    assert needed >= least and LIMIT // 2 < available < LIMIT and group.oom_kills == 0


def test_an_inherited_memory_policy_is_dropped(start_service):
    interleaved = ["numactl", "--interleave=all"]
    if subprocess.call([*interleaved, "grep", "-q", "interleave", "/proc/self/numa_maps"]):
        pytest.skip("needs a kernel that lets it set a memory policy")
    service = start_service(wrapper=interleaved)
    (drain, *_) = service.process.threads("nd-drain")
    assert "interleave" not in drain.read("numa_maps")
