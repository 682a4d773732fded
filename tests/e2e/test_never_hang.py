# SPDX-License-Identifier: GPL-2.0-only
"""`stop` and `destroy` return, whatever became of the programs or the folder."""
import shutil
import signal

import pytest

from support import LOSSLESS, ROOMY, STEADY, check_trace, files_under, wait_for_packets
from tests.harness import DEADLINE, Lost, read_trace, wait_until


def check_still_works(daemon, sandbox):
    session = daemon.trace()
    emitted = sandbox.emit()
    session.destroy()
    check_trace(session.output, emitted)


def kill_mid_event(sandbox, **options):
    emitter = sandbox.emitter(pin=True, then_signal=signal.SIGKILL.value, **options)
    return emitter.finish(status=-signal.SIGKILL)


def test_with_no_program(each_daemon, buffers):
    session = each_daemon.trace(buffers)
    session.stop()
    session.destroy()
    assert files_under(session.output) == []


def test_with_tracing_never_started(daemon, sandbox):
    session = daemon.create()
    session.add_channel()
    sandbox.emitter().ready()
    session.lttng("stop", check=False)
    session.destroy()
    assert files_under(session.output) == []


def test_with_a_program_that_never_emits(daemon, sandbox, buffers):
    session = daemon.trace(buffers)
    sandbox.emitter().ready()
    session.stop()
    session.destroy()
    check_trace(session.output)


@pytest.mark.own
@pytest.mark.parametrize("mode", ["--discard", "--overwrite"])
def test_with_a_program_killed_mid_event(each_daemon, sandbox, buffers, mode):
    session = each_daemon.trace(buffers, mode, *ROOMY)
    before = kill_mid_event(sandbox, events=3000)
    session.stop()
    check_trace(session.output, before)
    session.destroy()
    check_trace(session.output, before)


@pytest.mark.own
def test_packets_after_a_killed_writer_are_kept(daemon, sandbox):
    session = daemon.trace(*ROOMY)
    before = kill_mid_event(sandbox, events=700)
    after = sandbox.emit(events=10_000, pin=True)
    session.destroy()
    trace = check_trace(session.output, before, after, lost=Lost.OLDEST)
    assert trace.of(before) == [range(700)]
    last = trace.of(after)[-1]
    assert last.start < 64 * 1024 // 32 and last.stop == after.events
    assert trace.events == before.events + after.events or daemon.messages()


@pytest.mark.own
def test_rotate_clear_and_restart_after_a_killed_writer(daemon, sandbox):
    session = daemon.trace(*ROOMY)
    before = kill_mid_event(sandbox, events=700)
    check_trace(session.rotate(), before)
    kill_mid_event(sandbox, events=700)
    session.clear()
    after = sandbox.emit(events=3000, pin=True)
    session.destroy()
    check_trace(session.output, before, after)


@pytest.mark.own
def test_a_snapshot_after_a_killed_writer(daemon, sandbox):
    session = daemon.trace(*ROOMY, create=("--snapshot",))
    before = kill_mid_event(sandbox, events=3000)
    read_trace(session.snapshot()).check(before)


@pytest.mark.own
def test_with_a_program_stopped_mid_event(start_daemon, sandbox, buffers):
    daemon = start_daemon(env={"LTTNG_APP_TIMEOUT": "2"})
    session = daemon.trace(buffers, *ROOMY)
    emitter = sandbox.emitter(events=3000, pin=True, then_signal=signal.SIGSTOP.value)
    before = emitter.result()
    wait_until(emitter.process.is_stopped, "emit to stop itself")
    session.stop()
    session.destroy()
    check_trace(session.output, before)
    emitter.popen.send_signal(signal.SIGCONT)
    assert emitter.popen.wait(DEADLINE) == 0


def test_a_writer_that_only_paused_loses_nothing(daemon, sandbox):
    session = daemon.trace(*ROOMY)
    emitter = sandbox.emitter(events=700, pin=True, then_signal=signal.SIGSTOP.value)
    before = emitter.result()
    wait_until(emitter.process.is_stopped, "emit to stop itself")
    meanwhile = sandbox.emit(events=10_000, pin=True)
    emitter.popen.send_signal(signal.SIGCONT)
    assert emitter.popen.wait(DEADLINE) == 0
    session.destroy()
    trace = read_trace(session.output)
    assert trace.runs.pop((before.tag, 1)) == [range(1)]  # the interrupted event
    trace.check(before, meanwhile)


@pytest.mark.parametrize("step", ["stop", "rotate"])
def test_with_the_output_folder_removed(each_daemon, sandbox, step):
    session = each_daemon.trace(*ROOMY, "--tracefile-size=64K")
    sandbox.emit()
    with each_daemon.consumer.paused():
        shutil.rmtree(session.output)
    sandbox.emit(events=500, size=1000)
    session.lttng(step, check=False)
    session.lttng("destroy", check=False)
    assert session.lttng("list", check=False).returncode != 0
    check_still_works(each_daemon, sandbox)


def test_after_a_clear_of_a_removed_folder(each_daemon, sandbox):
    """The session daemon never answers that clear, whichever its consumer."""
    session = each_daemon.trace()
    sandbox.emit()
    with each_daemon.consumer.paused():
        shutil.rmtree(session.output)
    sandbox.start(["lttng", "--no-sessiond", "clear", session.name])
    wait_until(lambda: ".tmp_old_chunk" in each_daemon.log, "the clear to fail")
    session.destroy()
    check_still_works(each_daemon, sandbox)


@pytest.mark.own
def test_with_the_disk_folder_removed(start_daemon, sandbox, disk):
    daemon = start_daemon(config=f"disks: [{disk}]")
    session = daemon.trace(*LOSSLESS)
    emitter = sandbox.emitter(**STEADY).go()
    wait_for_packets(session)
    shutil.rmtree(disk)
    session.lttng("rotate", check=False)
    emitter.popen.kill()
    session.lttng("destroy", check=False)
    assert session.lttng("list", check=False).returncode != 0
