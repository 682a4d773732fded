# SPDX-License-Identifier: GPL-2.0-only
"""Fixtures, which only ever run in a guest, and the choice between host and guest."""
import platform
import shutil
from contextlib import ExitStack
from pathlib import Path

import pytest

from tests.harness import NUMADRAIN, STOCK, Sandbox, Service, Sessiond
from tests.harness.ftrace import hide_symbols, instances

from .cpus import Hotplug
from .relay import Receiver, Sender
from .storage import Storage

pytest.register_assert_rewrite(f"{__package__}.placement")


def pytest_addoption(parser):
    parser.addoption("--on-stock", action="store_true",
                     help="check the guest tests themselves, by running them on lttng-consumerd")
    parser.addoption("--in-guest", action="store_true", help="given by the pytest on the host")


def pytest_configure(config):
    if config.getoption("in_guest", False):
        config.pluginmanager.register(Sender(config))
    elif not _missing():
        config.pluginmanager.register(Receiver())


def _missing():
    if platform.machine() != "x86_64":
        return "needs an x86-64 host"
    if not shutil.which("qemu-system-x86_64"):
        return "needs qemu-system-x86_64: run scripts/install-packages ci"
    return None


def pytest_runtest_setup(item):
    """These tests format disks and take CPUs offline, which must never happen on the host."""
    if not Path("/run/numa-guest").exists():
        if _missing():
            pytest.skip(_missing())
        assert item.get_closest_marker("boots"), "the test names no machine"
    if item.get_closest_marker("own") and item.config.option.on_stock:
        pytest.skip("needs numadrain")


@pytest.fixture(autouse=True)
def in_machine(machine):
    """Spares the tests an argument that most do not use."""


@pytest.fixture
def hotplug():
    with Hotplug() as hotplug:
        yield hotplug


@pytest.fixture
def storage():
    with Storage() as storage:
        yield storage


@pytest.fixture
def sandbox():
    with Sandbox() as sandbox:
        yield sandbox


@pytest.fixture(scope="session")
def consumer(request):
    return STOCK if request.config.option.on_stock else NUMADRAIN


@pytest.fixture
def start_daemon(sandbox, consumer):
    """Takes the options of Sessiond."""
    with ExitStack() as stack:
        yield lambda **options: stack.enter_context(Sessiond(sandbox, consumer, **options))


@pytest.fixture
def ftrace(request, sandbox):
    """Fails a test that leaves an instance behind."""
    if not request.node.get_closest_marker("symbols"):
        hide_symbols(sandbox)
    yield
    assert instances("*") == []


@pytest.fixture
def start_service(sandbox, ftrace):
    """Takes the options of Service."""
    with ExitStack() as stack:
        yield lambda *config, **options: stack.enter_context(Service(sandbox, *config, **options))
