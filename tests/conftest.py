# SPDX-License-Identifier: GPL-2.0-only
"""Options, marks and skips for every pytest suite."""
import itertools
import os
import shutil
import signal
import sys
from contextlib import nullcontext
from pathlib import Path

import pytest

from tests.harness import LTTNG_MINOR, Process, Unavailable

CAP_IPC_LOCK = 14

# The end-to-end tests that .ci/run repeats under a sanitizer: test_NAME.py, by the part that it
# covers. Both sanitizers run those marked `threaded`, and ASan also those marked `parsing`.
THREADED = {
    "drain threads and workers": "engine tracing rotation clear loss failing_disks giving_up",
    "the reserve, and its memory threads": "reserve short_memory",
    "routing, and copying metadata": "routing file_limits",
    "control": "protocol life_cycle snapshots monitor random_sequence memory per_channel",
    "stalled rings": "killed_writers live_writers damaged_rings",
    "the service": "service status metrics restarts",
    "the flight recorder": "history firing",
    "lttng-relayd": "relayd relayd_faults",
    "links and the collector": "collect collect_outages collect_guards collect_removals "
                               "collect_space collect_fleet collect_tls",
    "the archive": "archive",
}
PARSING = ("check cat cat_ftrace cat_lttng cat_values cat_incomplete report report_damage "
           "report_dat report_endings recover recover_ftrace recover_rings gather prune record "
           "newer_traces cat_filters cat_chrome stats record_subjects")

# Those that it repeats on newer Debian releases, as they depend on LTTng's or a reader's version.
DISTRO = (f"{PARSING} differential protocol life_cycle tracing rotation clear snapshots loss "
          "monitor memory per_channel killed_writers random_kills damaged_rings shm_path relayd "
          "collect history restarts routing reserve plugins harness")


def pytest_addoption(parser):
    parser.addoption("--stock", action="store_true",
                     help="check the tests themselves, by running them on lttng-consumerd")
    parser.addoption("--half", type=int, choices=(0, 1),
                     help="run only this half of the cases of each test that has several")


def scan_unless_gone(folder):
    try:
        return os.scandir(folder)
    except FileNotFoundError:
        return nullcontext(())


# Daemons move and remove folders while tests search them. From 3.12, glob allows for that.
if sys.version_info < (3, 12):
    Path._scandir = scan_unless_gone


def pytest_configure():
    """Under nohup, perf or `&`, programs would inherit ignored signals. Handlers end at exec."""
    for number in (signal.SIGHUP, signal.SIGINT, signal.SIGQUIT, signal.SIGUSR2):
        if signal.getsignal(number) == signal.SIG_IGN:
            signal.signal(number, lambda *_: None)


def take_half(items, half):
    """By the parity of a case's place in binary, so that a half has both values of each option."""
    for _, group in itertools.groupby(items, key=lambda item: item.function):
        cases = list(group)
        yield from (case for place, case in enumerate(cases)
                    if len(cases) == 1 or place.bit_count() % 2 == half)


def pytest_itemcollected(item):
    for mark, names in [("threaded", " ".join(THREADED.values())), ("parsing", PARSING),
                        ("distro", DISTRO)]:
        if item.path.parent.name == "e2e" and item.path.stem[len("test_"):] in names.split():
            item.add_marker(mark)


def pytest_collection_modifyitems(config, items):
    """Workers take runs of neighbouring tests, so the slow ones go early and far apart."""
    if config.option.half is not None:
        items[:] = take_half(items, config.option.half)
    slow = [item for item in items if item.get_closest_marker("slow")]
    items[:] = [item for item in items if item not in slow]
    for number, item in enumerate(slow):
        items.insert(number * len(items) // (3 * len(slow)), item)


def pytest_runtest_setup(item):
    if item.get_closest_marker("root") and os.geteuid() != 0:
        pytest.skip("needs root")
    if (item.get_closest_marker("locks_memory")
            and not int(Process(os.getpid()).status("CapEff"), 16) >> CAP_IPC_LOCK & 1):
        pytest.skip("needs CAP_IPC_LOCK")
    for mark in item.iter_markers("lttng"):
        if LTTNG_MINOR < mark.kwargs.get("since", 0):
            pytest.skip(f"needs LTTng 2.{mark.kwargs['since']} or later")
        if LTTNG_MINOR > mark.kwargs.get("until", LTTNG_MINOR):
            pytest.skip(f"needs LTTng 2.{mark.kwargs['until']} or earlier")
    for mark in item.iter_markers("needs"):
        if not shutil.which(*mark.args):
            pytest.skip(f"needs {mark.args[0]}")
    if item.get_closest_marker("own") and item.config.getoption("stock"):
        pytest.skip("needs numadrain")


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport(item, call):
    report = (yield).get_result()
    if call.excinfo and call.excinfo.errisinstance(Unavailable):
        report.outcome = "skipped"
        report.longrepr = (str(item.path), item.location[1] + 1, str(call.excinfo.value))
