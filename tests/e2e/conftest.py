# SPDX-License-Identifier: GPL-2.0-only
"""Fixtures. A test that starts a daemon through them fails if the consumer ends badly."""
import grp
import os
from contextlib import ExitStack, suppress

import pytest

from collecting import Network
from tests.harness import (NUMADRAIN, STOCK, Mount, Sandbox, Service, Sessiond, Unavailable,
                           ordinary_user)
from tests.harness.linux import hide_kernel_tracing
from tests.harness.relayd import Relayd


@pytest.fixture(scope="session", autouse=True)
def no_kernel_tracing():
    """Only the guest's tests may trace a kernel. Without a mount namespace, we cannot mount."""
    if os.geteuid() == 0:
        with suppress(Unavailable):
            hide_kernel_tracing()


@pytest.fixture
def mount():
    """mount("xfs") is a new file system that lasts for the test."""
    with ExitStack() as stack:
        yield lambda *arguments: stack.enter_context(Mount(*arguments))


@pytest.fixture
def sandbox(mount):  # so that mounts outlive the processes that use them
    with Sandbox({"LTTNG_UST_ALLOW_BLOCKING": "1"}) as sandbox:
        yield sandbox


@pytest.fixture
def consumer(request):
    return STOCK if request.config.getoption("stock") else NUMADRAIN


@pytest.fixture
def start_service(sandbox):
    """Takes the options of Service. `start_daemon(config=service.config)` attaches to it."""
    with ExitStack() as stack:
        yield lambda *config, **options: stack.enter_context(Service(sandbox, *config, **options))


@pytest.fixture
def start_relay(sandbox):
    """Takes the options of Relayd."""
    with ExitStack() as stack:
        yield lambda **options: stack.enter_context(Relayd(sandbox, **options))


@pytest.fixture
def relay(start_relay):
    return start_relay()


@pytest.fixture
def start_daemon(sandbox, consumer, start_service, start_relay):  # so that those outlive daemons
    """Takes the options of Sessiond."""
    with ExitStack() as stack:
        yield lambda **options: stack.enter_context(Sessiond(sandbox, consumer, **options))


@pytest.fixture
def collectors():
    with ExitStack() as stack:
        yield stack


@pytest.fixture
def network(sandbox, collectors, start_daemon):  # so that collectors outlive their senders
    return Network(collectors, sandbox, start_daemon)


@pytest.fixture
def daemon(start_daemon):
    return start_daemon()


@pytest.fixture
def disk(sandbox):
    """An empty folder to name in `disks`."""
    path = sandbox.folder / "disk"
    path.mkdir()
    return path


@pytest.fixture(params=["unrouted", pytest.param("routed", marks=pytest.mark.own)])
def routing(request, disk):
    """Runs a test twice: gives a configuration without `disks`, then one with."""
    return f"disks: [{disk}]\n" if request.param == "routed" else ""


@pytest.fixture
def each_daemon(start_daemon, routing):
    return start_daemon(config=routing)


@pytest.fixture(params=["uid", "pid"])
def buffers(request):
    """Runs a test twice: gives the channel option for per-user, then per-process buffers."""
    return f"--buffers-{request.param}"


@pytest.fixture
def tracing_group():
    """A group that lets the ordinary user command root's daemon."""
    return grp.getgrgid(ordinary_user().pw_gid)
