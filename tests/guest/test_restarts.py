# SPDX-License-Identifier: GPL-2.0-only
"""ftrace and the kernel tracer go on while one engine follows another."""
import signal

import pytest

from tests.harness import NUMADRAIN, check_indexes, read_trace, status, wait_until
from tests.harness.accounts import journalled
from tests.harness.flight import flight_config, take_snapshot
from tests.harness.ftrace import QUIET_EVENT, Marks, ftrace_config, instances, read_with_cat

from .kernel import ROOMY, kernel_trace, log
from .machines import KERNEL_TRACER, TWO_NODES, on
from .placement import all_node_disks, new_folder
from .test_ftrace_service import ALL, wait_for_empty_rings, wait_until_stored

pytestmark = pytest.mark.own


@on(TWO_NODES)
def test_ftrace_loses_nothing_in_orderly_restarts(start_service, sandbox):
    output = new_folder()
    config = ftrace_config(output, {"disks": all_node_disks()})
    service = start_service(config)
    (instance,) = instances()
    runs = [Marks("before", ALL, 100).write(sandbox)]
    assert service.stop() == 0
    runs.append(Marks("away", ALL, 100).write(sandbox))
    second = start_service(config)

    runs.append(Marks("during", (0, 3), 3000, rate=500))
    writer = sandbox.start(runs[-1].command())
    sandbox.run([NUMADRAIN, "restart", "-c", service.config_file])
    assert writer.wait() == 0 and second.wait() == 0
    wait_until(lambda: status(service)["restarts"] == 2, "the third engine to have ftrace")
    assert instances() == [instance]

    second.close()
    runs.append(Marks("unread", ALL, 100).write(sandbox))
    changed = start_service(ftrace_config(output, buffer="256K"))
    assert len(instances()) == 1 and instances() != [instance]
    runs.append(Marks("changed", ALL, 100).write(sandbox))
    assert changed.stop(signal.SIGINT) == 0
    assert not instances()
    read_with_cat(sandbox, output).check_whole(*runs)
    assert not journalled(output) and not journalled(output, "packets")


@on(TWO_NODES)
def test_ftrace_records_while_a_killed_engine_is_away(start_service, sandbox):
    output = new_folder()
    config = ftrace_config(output, buffer="256K")
    service = start_service(config)
    runs = [Marks("before", ALL, 100).write(sandbox)]
    wait_until_stored(service, runs[0])
    service.kill_engine()
    runs += Marks("away", (0, 1), 100).write(sandbox), Marks("over", (2,), 3000).write(sandbox)
    service = start_service(config)
    wait_for_empty_rings(service)
    service.stop()
    recording = read_with_cat(sandbox, output)
    recording.check(*runs)
    assert list(recording.lost) == [2] and journalled(output) == {"restart": recording.lost[2]}


@on(TWO_NODES)
def test_history_and_triggers_come_back_and_go_when_no_engine_does(start_service, sandbox):
    trigger = {"from": "syscalls:sys_enter_sync.common_pid",
               "to": "syscalls:sys_exit_sync.common_pid", "over": "1h"}
    config = flight_config(new_folder(), {"ftrace": {"events": [QUIET_EVENT]}}, triggers=[trigger])
    runs = []
    for end in ("kill_engine", "stop"):
        service = start_service(config)
        runs.append(Marks(end, ALL, 100))
        sandbox.run(runs[-1].command("numadrain-*-????????"))
        read_with_cat(sandbox, take_snapshot(service)).check_whole(*runs)
        getattr(service, end)()
    service = start_service(config)
    read_with_cat(sandbox, take_snapshot(service)).check_whole(*runs)
    assert not service.messages() and len(instances()) == 2
    service.kill_engine()
    wait_until(lambda: not instances("*"), "the holder to give up")


@on(KERNEL_TRACER)
def test_kernel_sessions_go_on_after_a_kill(start_daemon):
    daemon = start_daemon(kernel=True)
    sessions = [kernel_trace(daemon, *ROOMY, output, mode, create=create)
                for output, mode, create in (("--output=splice", "--discard", ()),
                                             ("--output=mmap", "--discard", ()),
                                             ("--output=mmap", "--overwrite", ("--snapshot",)))]
    runs = []
    for restarts in (1, 2):
        runs.append(log(events=100))
        for session in sessions[:2]:
            session.rotate()
        with daemon.keeper.paused():
            engine = daemon.consumer
            daemon.sandbox.run(["kill", "-KILL", str(engine.pid)])
            runs.append(log(events=100))
        wait_until(lambda: daemon.log.count("going on for") == restarts, "the next engine")
    read_trace(sessions.pop().snapshot()).check(*runs)
    for session in sessions:
        session.destroy()
        read_trace(session.output).check(*runs)
        check_indexes(session.output)
    daemon.lttng("destroy", "--all")
