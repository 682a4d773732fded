# SPDX-License-Identifier: GPL-2.0-only
"""What `report`, `status` and `record` say of an ftrace recording that was disturbed."""
import json

import pytest

from tests.harness import NUMADRAIN, status_command, wait_until
from tests.harness.ftrace import QUIET_EVENT, Marks, ftrace_config

from .machines import TWO_NODES, on
from .placement import new_folder
from .test_ftrace_service import ALL, wait_for_empty_rings

pytestmark = [pytest.mark.own, on(TWO_NODES)]


def report(sandbox, output):
    return json.loads(sandbox.run([NUMADRAIN, "report", "--json", output], check=False).stdout)


def tables(service):
    return service.sandbox.run(status_command(service, "--interval=1ms")).stdout


def test_a_killed_recording_is_cut_before_and_after_the_next_start(start_service, sandbox):
    output = new_folder()
    service = start_service(ftrace_config(output))
    Marks("a", ALL, 500).write(sandbox)
    wait_for_empty_rings(service)
    assert report(sandbox, output).items() >= {"being_written": True, "complete": True}.items()
    service.kill()
    assert report(sandbox, output)["ended"] == "cut"
    with start_service(service.config) as successor:
        assert "its traces are cut" in tables(successor)
    document = report(sandbox, output)
    assert (document["ended"], document["complete"]) == ("cut", True)


def test_status_tells_of_a_switched_off_instance(start_service, sandbox):
    output = new_folder()
    service = start_service(ftrace_config(output))
    assert "Nothing has been lost" in tables(service)
    sandbox.run(["trace-cmd", "stop", "-a"])
    wait_until(lambda: "switched ftrace off" in tables(service), "status to tell of it")
    assert "Nothing has been lost" not in tables(service)
    service.close()
    assert report(sandbox, output).items() >= {"ended": "in_order", "at_least": True}.items()


@pytest.mark.parametrize("command, summary", [(["true"], " 0 events lost"),
                                              (["trace-cmd", "stop", "-a"], "losses unknown")],
                         ids=["whole", "switched off"])
def test_the_summary_of_record(sandbox, command, summary):
    output = new_folder()
    result = sandbox.run([NUMADRAIN, "record", "-o", output, "-k", QUIET_EVENT, "--", *command],
                         check=False)
    assert summary in result.stderr and (result.returncode == 0) == (command == ["true"])
