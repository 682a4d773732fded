# SPDX-License-Identifier: GPL-2.0-only
"""What `report` and `status` say after a real consumer has left its session."""
import signal

import pytest

from reports import SHAPE, lose, report, run_report
from stalls import settle
from tests.harness import NUMADRAIN, STOCK, Sessiond, status_command, wait_until

pytestmark = pytest.mark.own

CONTROL = "control: control\n"


def tables(engine):
    return engine.sandbox.run(status_command(engine, "--interval=1ms"), check=False)


def test_a_session_that_outlives_its_keeper_and_the_service_is_cut(start_service, start_daemon,
                                                                   sandbox):
    service = start_service(CONTROL)
    daemon = start_daemon(config=CONTROL)
    session = daemon.trace(*SHAPE)
    settle(session, sandbox)
    assert report(session.output).items() >= {"ended": "unknown", "being_written": True}.items()
    assert "Nothing has been lost" in tables(service).stdout

    daemon.expected_status = -signal.SIGKILL
    service.kill()
    daemon.kill_consumer()
    wait_until(lambda: not report(session.output)["being_written"], "its files to be closed")
    assert report(session.output)["ended"] == "cut"
    assert "its traces are cut" in tables(service).stderr

    for _ in range(2):
        with start_service(CONTROL) as successor:
            text = tables(successor).stdout
            assert "Nothing has been lost" not in text and "has not come back" in text

    daemon.close()
    start_service(CONTROL).close()
    assert "Nothing has been lost" in tables(start_service(CONTROL)).stdout


def test_a_service_that_had_finished_its_sessions_leaves_no_doubt(start_service, start_daemon,
                                                                  sandbox):
    service = start_service(CONTROL)
    session = start_daemon(config=CONTROL).trace(*SHAPE)
    settle(session, sandbox)
    session.destroy()
    service.close()
    assert report(session.output)["ended"] == "in_order"
    successor = start_service(CONTROL)
    wait_until(lambda: successor.status()["restarts"], "the keeper to come back")
    assert "This engine has lost nothing" in tables(successor).stdout


@pytest.mark.parametrize("writer, ended", [(NUMADRAIN, "in_order"), (STOCK, "unknown")],
                         ids=["numadrain", "stock"])
def test_a_session_inherits_nothing_from_an_earlier_one_in_its_folder(sandbox, writer, ended):
    with Sessiond(sandbox, NUMADRAIN) as daemon:
        first = daemon.trace(*SHAPE)
        lose(daemon, sandbox, first)
        first.destroy()
    assert report(first.output)["lost"]["events"] > 0
    with Sessiond(sandbox, writer) as daemon:
        second = daemon.trace(*SHAPE, output=first.output)
        settle(second, sandbox)
        second.destroy()
    assert report(first.output).items() >= {"ended": ended, "warnings": [],
                                            "lost": {"events": 0, "packets": 0}}.items()
    assert ("lost nothing" in run_report(first.output).stdout) == (ended == "in_order")
