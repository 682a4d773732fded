# SPDX-License-Identifier: GPL-2.0-only
"""Sessions and programs that have ended leave no descriptor, mapping or memory behind."""
import resource
import shutil

import pytest

from leaks import check_no_leak
from support import POSSIBLE_CPUS, TINY, check_trace
from tests.harness import wait_until
from tests.harness.session import parse_mi

# lttng-consumerd would take minutes: it needs 200 ms for each process that ends.
pytestmark = [pytest.mark.own, pytest.mark.slow]


def test_500_sessions(each_daemon, sandbox):
    """Loading saved sessions, 25 at a time, spares thousands of lttng commands."""
    daemon, saved = each_daemon, sandbox.folder / "saved"
    for number in range(25):
        daemon.trace(*TINY, "--buffers-pid" if number % 2 else "--buffers-uid",
                     create=("--snapshot",) if number % 5 == 0 else ())
    daemon.lttng("save", "--all", f"--output-path={saved}")

    def destroy_all():
        daemon.lttng("destroy", "--all", "--no-wait")
        wait_until(lambda: parse_mi(daemon.lttng("--mi=xml", "list").stdout).find(".//session")
                   is None, "the sessions to end")

    def cycle():
        daemon.lttng("load", "--all", f"--input-path={saved}")
        emitted = sandbox.emit(events=20)
        destroy_all()
        check_trace(daemon.home / "s1", emitted)
        check_trace(daemon.home / "s2", emitted)
        for output in daemon.home.glob("s[0-9]*"):
            shutil.rmtree(output)

    destroy_all()
    check_no_leak(daemon, cycle, rounds=20, growth_kib=1024)


@pytest.fixture
def many_descriptors():
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if hard < 2000 * POSSIBLE_CPUS:
        pytest.skip(f"needs a limit of {2000 * POSSIBLE_CPUS} open files")
    resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))
    yield
    resource.setrlimit(resource.RLIMIT_NOFILE, (soft, hard))


def test_200_programs_at_once(many_descriptors, daemon, sandbox, buffers):
    def crowd():
        session = daemon.trace(buffers, *(TINY if "pid" in buffers else ()))
        emitters = [sandbox.emitter(events=20) for _ in range(200)]
        for emitter in emitters:
            emitter.ready()
        for emitter in emitters:
            emitter.go()
        emitted = [emitter.finish() for emitter in emitters]
        session.destroy()
        check_trace(session.output, *emitted)

    check_no_leak(daemon, crowd, rounds=2, growth_kib=2048)
