# SPDX-License-Identifier: GPL-2.0-only
"""Fixtures. A test that starts a daemon through them fails if the consumer ends badly."""
import os
from contextlib import ExitStack

import pytest

from tests.harness import NUMADRAIN, STOCK, Mount, Sandbox, Sessiond, Unavailable


def pytest_addoption(parser):
    parser.addoption("--stock", action="store_true",
                     help="check the tests themselves, by running them on lttng-consumerd")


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
    with Sandbox() as sandbox:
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
