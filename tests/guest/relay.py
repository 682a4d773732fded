# SPDX-License-Identifier: GPL-2.0-only
"""Runs tests under a second pytest in a guest, and shows its reports as the first one's own."""
import json
import os
import queue
import subprocess
import sys
import tempfile
import threading
from pathlib import Path
from typing import Optional

import pytest

from tests.harness import BUILD

from .machines import KERNEL_TRACER, TWO_NODES, Machine

RIG = Path(__file__).with_name("numa-guest")

_REPORT_FD = 3
_BOOT_SECONDS = 240
_TEST_SECONDS = 300


def machine_of(item: pytest.Item) -> Optional[Machine]:
    machine = item.callspec.params.get("machine") if hasattr(item, "callspec") else None
    return machine if isinstance(machine, Machine) else None


def _turn(item: pytest.Item) -> tuple[int, str]:
    """Most tests per boot first: the kernel tracer is built during the first."""
    machine = machine_of(item)
    if not machine:
        return 2, ""
    return {TWO_NODES: 0, KERNEL_TRACER: 1}.get(machine, 2), machine.name


def _end_of(file: Path) -> str:
    return file.read_text(errors="replace")[-4000:] if file.exists() else ""


class GuestFailure(Exception):
    pass


class Sender:
    """The plug-in of the pytest in the guest."""

    def __init__(self, config: pytest.Config) -> None:
        self._config = config
        self._pipe = os.fdopen(_REPORT_FD, "w")

    def pytest_runtestloop(self) -> None:
        print("ready", file=self._pipe, flush=True)

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        data = self._config.hook.pytest_report_to_serializable(config=self._config, report=report)
        print(json.dumps(data), file=self._pipe, flush=True)


class Guest:
    """A booted machine that is running `items`, in order."""

    def __init__(self, machine: Machine, items: list[pytest.Item]) -> None:
        self._config = config = items[0].config
        self._folder = tempfile.TemporaryDirectory(prefix="nd-guest-")
        self._log, self._console = Path(self._folder.name, "log"), Path(self._folder.name, "tty")
        self._lines: "queue.Queue[str]" = queue.Queue()
        with open(self._log, "w") as log:
            self._rig = subprocess.Popen(
                [str(RIG), *machine.options, "--console", str(self._console),
                 "--timeout", str(_BOOT_SECONDS + _TEST_SECONDS * len(items)), "--",
                 "sh", "-c", f'exec "$@" {_REPORT_FD}>&1 >&2', "sh",
                 "env", f"NUMADRAIN_BUILD={BUILD}", "PYTEST_DISABLE_PLUGIN_AUTOLOAD=1",
                 sys.executable, "-m", "pytest", "-p", "pytest_timeout", "--in-guest",
                 f"--timeout={_TEST_SECONDS - 30}", f"--tb={config.option.tbstyle}",
                 *(["--on-stock"] if config.option.on_stock else []),
                 *(item.nodeid for item in items)],
                cwd=config.rootpath, stdout=subprocess.PIPE, stderr=log, text=True)
        threading.Thread(target=self._read_lines, daemon=True).start()

    def await_boot(self) -> None:
        self._next_line(_BOOT_SECONDS)

    def reports(self, item: pytest.Item) -> list[pytest.TestReport]:
        found: list[pytest.TestReport] = []
        while not found or found[-1].when != "teardown":
            data = json.loads(self._next_line(_TEST_SECONDS))
            if data["outcome"] == "skipped":
                data["longrepr"] = tuple(data["longrepr"])  # JSON has made it a list
            if data["nodeid"] == item.nodeid:
                found.append(self._config.hook.pytest_report_from_serializable(
                    config=self._config, data=data))
                if found[-1].failed:
                    found[-1].sections.append(("the guest's console", _end_of(self._console)))
        return found

    def close(self) -> None:
        self._rig.terminate()
        self._rig.wait()
        self._folder.cleanup()

    def _read_lines(self) -> None:
        assert self._rig.stdout
        with self._rig.stdout as lines:
            for line in lines:
                self._lines.put(line)
        self._lines.put("")

    def _next_line(self, seconds: int) -> str:
        try:
            if line := self._lines.get(timeout=seconds):
                return line
            problem = "the guest stopped"
        except queue.Empty:
            problem = f"the guest was silent for {seconds} s"
        raise GuestFailure("\n".join([problem, _end_of(self._log), _end_of(self._console)]))


class Receiver:
    """The plug-in of the pytest on the host. One guest runs at a time."""

    def __init__(self) -> None:
        self._guest: Optional[Guest] = None
        self._unbootable: dict[Machine, GuestFailure] = {}

    @pytest.hookimpl(trylast=True)
    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> None:
        items.sort(key=_turn)
        for item in filter(machine_of, items):
            item.add_marker(pytest.mark.timeout(0))  # the guest has its own

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_protocol(self, item: pytest.Item,
                                nextitem: Optional[pytest.Item]) -> Optional[bool]:
        machine = machine_of(item)
        if not machine or item.get_closest_marker("skip"):
            self._shut_down()
            return None
        item.ihook.pytest_runtest_logstart(nodeid=item.nodeid, location=item.location)
        reports = self._run(machine, item)
        for report in reports:
            item.ihook.pytest_runtest_logreport(report=report)
        item.ihook.pytest_runtest_logfinish(nodeid=item.nodeid, location=item.location)
        # A failure may have left a disk full or an instance behind, which would fail all the rest.
        if not nextitem or machine_of(nextitem) != machine or any(r.failed for r in reports):
            self._shut_down()
        return True

    def pytest_sessionfinish(self) -> None:
        self._shut_down()

    def _run(self, machine: Machine, item: pytest.Item) -> list[pytest.TestReport]:
        """A test that takes its guest down fails alone: the next one gets a new guest."""
        try:
            return (self._guest or self._boot(machine, item)).reports(item)
        except GuestFailure as failure:
            self._shut_down()
            return [pytest.TestReport(item.nodeid, item.location, {}, "failed", str(failure),
                                      "call")]

    def _boot(self, machine: Machine, first: pytest.Item) -> Guest:
        if machine in self._unbootable:
            raise self._unbootable[machine]
        later = first.session.items[first.session.items.index(first):]
        try:
            _prepare(machine)
            self._guest = Guest(machine, [item for item in later if machine_of(item) == machine])
            self._guest.await_boot()
        except GuestFailure as failure:
            self._unbootable[machine] = failure
            raise
        return self._guest

    def _shut_down(self) -> None:
        if self._guest:
            self._guest.close()
        self._guest = None


def _prepare(machine: Machine) -> None:
    """Apart from the boot, as the first download and build have no deadline."""
    rig = subprocess.run([str(RIG), *machine.options, "--prepare"], capture_output=True, text=True)
    if rig.returncode != 0:
        raise GuestFailure(rig.stderr)
