# SPDX-License-Identifier: GPL-2.0-only
"""Fixtures. A test that starts a daemon through them fails if the consumer ends badly."""
import grp
import os
from contextlib import ExitStack

import pytest

from tests.harness import NUMADRAIN, STOCK, Mount, Sandbox, Sessiond, Unavailable, ordinary_user


def pytest_addoption(parser):
    parser.addoption("--stock", action="store_true",
                     help="check the tests themselves, by running them on lttng-consumerd")


def pytest_collection_modifyitems(items):
    """Workers take runs of neighbouring tests, so the slow ones go early and far apart."""
    slow = [item for item in items if item.get_closest_marker("slow")]
    items[:] = [item for item in items if item not in slow]
    for number, item in enumerate(slow):
        items.insert(number * len(items) // (3 * len(slow)), item)


def pytest_runtest_setup(item):
    if item.get_closest_marker("root") and os.geteuid() != 0:
        pytest.skip("needs root")
    if item.get_closest_marker("own") and item.config.getoption("stock"):
        pytest.skip("needs numadrain")


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport(item, call):
    report = (yield).get_result()
    if call.excinfo and call.excinfo.errisinstance(Unavailable):
        report.outcome = "skipped"
        report.longrepr = (str(item.path), item.location[1] + 1, str(call.excinfo.value))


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
def start_daemon(sandbox, consumer):
    """Takes the options of Sessiond."""
    with ExitStack() as stack:
        yield lambda **options: stack.enter_context(Sessiond(sandbox, consumer, **options))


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
