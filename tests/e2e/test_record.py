# SPDX-License-Identifier: GPL-2.0-only
"""numadrain record: one command, traced with daemons of its own."""
import fcntl
import grp
import json
import os
import re
import signal
import subprocess
import termios
from contextlib import suppress
from pathlib import Path

import pytest

from recording import Recorder, helper
from tests.harness import (DEADLINE, EMIT, Emitted, LTTNG_MINOR, NUMADRAIN, Process, STOCK,
                           Unavailable, babeltrace, ordinary_user, read_packets, read_trace,
                           stream_files, wait_until)

pytestmark = pytest.mark.own

WITHOUT_MOUNTING = ["setpriv", "--bounding-set=-sys_admin", "--inh-caps=-sys_admin"]


def member_of_tracing(sandbox):
    if "libtsan" in sandbox.run(["ldd", NUMADRAIN]).stdout:
        raise Unavailable("needs a build without TSan, whose thread rules out user namespaces")
    user = ordinary_user()
    try:
        group = grp.getgrnam("tracing").gr_gid
    except KeyError:
        raise Unavailable("needs the group `tracing`") from None
    recorder = Recorder(sandbox, user, ["setpriv", f"--reuid={user.pw_uid}",
                                        f"--regid={user.pw_gid}", f"--groups={group}"])
    recorder.user = None  # only root can set the groups
    return recorder


@pytest.fixture
def recorder(sandbox):
    return Recorder(sandbox)


@pytest.fixture
def consumer():
    """The `daemon` of these tests stands for the distribution's."""
    return STOCK


def emitted(stdout):
    return Emitted(tag=0, **json.loads(stdout))


def lost_events(stderr):
    summary = re.fullmatch(r"numadrain: recorded .+ in .+ s \(.+/s\), (\d+) events? lost",
                           stderr.splitlines()[-1])
    assert summary, stderr
    return int(summary[1])


def finish(popen, status=0, line="\n"):
    stdout, stderr = popen.communicate(line, timeout=DEADLINE)
    assert popen.returncode == status, stderr
    return stdout, stderr


def descendants(process):
    return [found for child in process.children() for found in (child, *descendants(child))]


def await_cleanup(recorder, processes):
    wait_until(lambda: not any(process.alive for process in processes), "all processes to end")
    assert not list(recorder.temporary.iterdir())


@pytest.mark.parametrize("user", [None, ordinary_user()], ids=["self", "ordinary"])
def test_records_every_event_from_the_first(sandbox, user):
    recorder = Recorder(sandbox, user)
    result = recorder.run("--", recorder.emit, "--threads=4", "--events=2500",
                          env={"LTTNG_UST_REGISTER_TIMEOUT": "0"})

    read_trace(recorder.output).check(emitted(result.stdout))
    assert lost_events(result.stderr) == 0
    assert f"trace in {recorder.output}\n" in result.stderr
    assert "lttng-sessiond" not in result.stderr and "links" not in result.stderr
    kibibytes = sum(path.stat().st_size for path in stream_files(recorder.output)) // 1024
    assert f"recorded {kibibytes} KiB" in result.stderr


def test_this_program_is_the_consumer_and_nothing_outlives_the_recording(recorder):
    popen = recorder.start()
    processes = descendants(Process(popen.pid))
    assert Path(f"/proc/{helper(popen, 'consumer').pid}/exe").samefile(NUMADRAIN)
    assert list(recorder.temporary.iterdir())

    finish(popen)
    assert not [process for process in processes if process.alive]
    assert not list(recorder.temporary.iterdir())


def test_records_children_and_leaves_the_standard_streams_to_the_command(recorder):
    script = 'cat; echo to-stderr >&2; "$0" --tag=1 >/dev/null & "$0" --tag=2 >/dev/null; wait'
    popen = recorder.sandbox.start(recorder.command("sh", "-c", script, recorder.emit),
                                   stdin=subprocess.PIPE, stdout=subprocess.PIPE,
                                   stderr=subprocess.PIPE)
    stdout, stderr = finish(popen, line="to-stdout\n")

    assert stdout == "to-stdout\n" and "to-stderr\n" in stderr
    assert read_trace(recorder.output).runs == {(1, 0): [range(1000)], (2, 0): [range(1000)]}


def test_options_choose_events_contexts_and_ring_sizes(recorder):
    recorder.run("-u", "emit:*", "-u", "other:*", "-u", "emit:*", "-t", "vtid,procname",
                 "--context=vuid", "--subbuf-size=64 KiB", "--num-subbuf=16", recorder.emit,
                 "--events=5000")

    lines = babeltrace(recorder.output).splitlines()
    assert len(lines) == 5000
    assert all(field in lines[0] for field in ("vtid = ", 'procname = "emit"', "vuid = "))
    assert max(packet.packet_bits for stream in stream_files(recorder.output)
               for packet in read_packets(stream)) == 8 * 64 * 1024


def test_lost_events_are_counted(recorder):
    popen = recorder.start("-u", "emit:*", "--subbuf-size=4K", "--num-subbuf=2",
                           emit=["--events=20000"])
    with helper(popen, "consumer").paused():
        print(file=popen.stdin, flush=True)
        run = emitted(popen.stdout.readline())
    _, stderr = finish(popen, line=None)

    assert lost_events(stderr) > 0 and "--subbuf-size" in stderr
    read_trace(recorder.output).check(run, lost=lost_events(stderr))


@pytest.mark.root
def test_events_lost_at_the_very_end_are_counted(recorder, mount):
    disk = mount("ext4", 64)
    recorder.output = disk.path / "trace"
    popen = recorder.start("-u", "emit:*", "--subbuf-size=4K", "--num-subbuf=2",
                           emit=["--events=20000", "--pin"])
    with disk.frozen():  # so that the session stops while the ring is full
        print(file=popen.stdin, flush=True)
        next(line for line in popen.stderr if "still writing" in line)
    popen.wait(DEADLINE)

    read_trace(recorder.output).check(emitted(popen.stdout.read()),
                                      lost=lost_events(popen.stderr.read()))


def test_the_configuration_reaches_the_consumer(recorder):
    disk = recorder.home / "disk"
    disk.mkdir()
    (recorder.home / "relative.yaml").write_text(f"disks: [{disk}]")
    result = recorder.run("-c", "relative.yaml", recorder.emit, "--events=10000")

    assert all(disk in path.resolve().parents for path in stream_files(recorder.output))
    read_trace(recorder.output).check(emitted(result.stdout))
    assert re.search(r"recorded 5\d\d KiB", result.stderr)
    assert "holds links" in result.stderr and "gather --to" in result.stderr


def test_says_why_no_event_was_recorded(recorder):
    assert "no program that uses LTTng-UST" in recorder.run("true").stderr
    assert not recorder.output.exists()
    assert "none matched" in recorder.run("-u", "emitt:*", recorder.emit).stderr


@pytest.mark.parametrize("command, status", [
    (["sh", "-c", "exit 42"], 42),
    (["sh", "-c", "kill -KILL $$"], 137),
    (["no-such-program"], 127),
    (["/etc/passwd"], 126),
])
def test_exits_with_the_status_of_the_command(recorder, command, status):
    stderr = recorder.run("--", *command, status=status).stderr
    assert (f"error: running '{command[0]}': " in stderr) == (status in (126, 127))
    assert not list(recorder.temporary.iterdir())


@pytest.mark.parametrize("name", ["SIGHUP", "SIGINT", "SIGTERM", "SIGUSR1", "SIGUSR2"])
def test_passes_on_signals(recorder, name):
    popen = recorder.start()
    popen.send_signal(signal.Signals[name])
    assert popen.wait(DEADLINE) == 128 + signal.Signals[name]
    assert lost_events(popen.stderr.read()) == 0


def test_ctrl_c_leaves_a_whole_trace_even_when_pressed_twice(recorder):
    keyboard, terminal = os.openpty()
    popen = recorder.start("--subbuf-size=256K", "--num-subbuf=32",
                           emit=["--seconds=600", "--rate=1"], stdin=terminal,
                           start_new_session=True,
                           preexec_fn=lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0))
    os.write(keyboard, b"\n")
    recorder.await_events()
    os.write(keyboard, b"\x03")
    run = emitted(popen.stdout.readline())
    os.write(keyboard, b"\x03")
    _, stderr = finish(popen, line=None)
    os.close(keyboard)
    os.close(terminal)

    read_trace(recorder.output).check(run)
    assert lost_events(stderr) == 0


@pytest.mark.parametrize("kill", [os.kill, os.killpg], ids=["process", "group"])
def test_sigkill_leaves_a_readable_trace_and_nothing_else(recorder, kill):
    popen = recorder.start(start_new_session=True)
    processes = descendants(Process(popen.pid))
    kill(popen.pid, signal.SIGKILL)

    await_cleanup(recorder, processes)
    assert "lttng_ust_statedump:end" in babeltrace(recorder.output)


@pytest.mark.parametrize("role, cause", [
    ("consumer", "the consumer died"),
    ("sessiond", "lttng-sessiond ended early"),
    ("owner", "controls the session died"),
])
def test_a_daemon_that_dies_is_a_failure(recorder, role, cause):
    popen = recorder.start()
    processes = descendants(Process(popen.pid))
    victim = helper(popen, role)
    os.kill(victim.pid, signal.SIGKILL)
    wait_until(lambda: not victim.alive, f"the {role} to die")
    stdout, stderr = finish(popen, status=1)

    assert emitted(stdout).events == 1000
    assert re.search(f"error: the trace in .* is incomplete: .*{cause}", stderr)
    assert " 0 events lost" not in stderr
    assert role != "consumer" or "it is cut from" in stderr
    await_cleanup(recorder, processes)


def test_a_trace_that_cannot_be_finished_can_be_abandoned(recorder):
    popen = recorder.start()
    processes = descendants(Process(popen.pid))
    with suppress(ProcessLookupError), helper(popen, "consumer").paused():
        print(file=popen.stdin, flush=True)
        next(line for line in popen.stderr if "Ctrl-C abandons it" in line)
        popen.send_signal(signal.SIGINT)
        assert popen.wait(DEADLINE) == 1

    assert "is incomplete: interrupted" in popen.stderr.read()
    await_cleanup(recorder, processes)


@pytest.mark.root
def test_a_full_disk_is_a_failure_in_the_words_of_the_consumer(recorder, mount):
    recorder.output = mount("tmpfs", 1).path / "trace"
    stderr = recorder.run(recorder.emit, "--size=1000", "--events=4000", status=1).stderr
    assert re.search("^numadrain: error: .*No space left on device", stderr, re.MULTILINE)
    assert "is incomplete" in stderr
    lost = int(re.search(r"at least (\d+) events? lost", stderr)[1])
    assert 0 < lost < 4100  # the state dump has some too


def test_a_command_that_dies_inside_an_event_leaves_what_came_before(recorder):
    result = recorder.run(recorder.emit, "--then-signal=9", status=137)
    assert "inside an event" in result.stderr
    read_trace(recorder.output).check(emitted(result.stdout))


def test_never_overwrites_a_trace(recorder):
    first = recorder.run(recorder.emit)
    assert "is not empty" in recorder.run("touch", "ran", status=2).stderr
    assert not (recorder.home / "ran").exists()
    read_trace(recorder.output).check(emitted(first.stdout))


def test_recordings_that_start_together_get_a_folder_and_events_each(recorder):
    recorder.output = None
    popens = [recorder.sandbox.start(recorder.command(recorder.emit, f"--tag={tag}"),
                                     stdout=subprocess.PIPE, stderr=subprocess.PIPE)
              for tag in range(3)]
    for tag, popen in enumerate(popens):
        folder = Path(re.search("trace in (.*)", finish(popen, line=None)[1])[1])
        assert folder.parent == recorder.home and folder.name.startswith("numadrain-")
        assert read_trace(folder).runs == {(tag, 0): [range(1000)]}


@pytest.mark.parametrize("name", ["a b/ü %s $HOME/", "net://host:1/x", "-"])
def test_the_output_is_a_path_whatever_it_looks_like(recorder, name):
    recorder.output = name
    result = recorder.run(recorder.emit)
    read_trace(recorder.home / name).check(emitted(result.stdout))


def test_a_long_tmpdir_does_no_harm(recorder):
    recorder.temporary /= "long" * 30
    recorder.temporary.mkdir()
    result = recorder.run(recorder.emit)
    read_trace(recorder.output).check(emitted(result.stdout))


@pytest.mark.parametrize("options, complaint", [
    (["-c", "wrong.yaml"], "wrong.yaml:1"),
    (["-c", "absent.yaml"], "absent.yaml"),
    (["-c", "pipe.yaml"], "is a pipe"),
    (["-x"], "unknown option '-x'"),
    (["--bogus"], "unknown option '--bogus'"),
    (["-u", ""], "event pattern"),
    (["-u", "a:*,b:*"], "once for each pattern"),
    (["-t", "vtid,tid"], "unknown context type 'tid'"),
    (["--subbuf-size=3M"], "'3M' is not a power of two"),
    (["--subbuf-size=big"], "--subbuf-size: "),
    (["--num-subbuf=1"], "'1' is not a power of two from 2"),
    (["--subbuf-size=1G", "--num-subbuf=65536"], "of memory; the limit is"),
    (["-o", "wrong.yaml/trace"], "Not a directory"),
])
def test_bad_usage_starts_nothing(recorder, options, complaint):
    (recorder.home / "wrong.yaml").write_text("discs: [/tmp]\n")
    os.mkfifo(recorder.home / "pipe.yaml")
    result = recorder.run(*options, "--", "echo", "ran", status=2)
    assert complaint in result.stderr and not result.stdout
    assert not recorder.output.exists()


@pytest.mark.root
def test_the_kernel_is_out_of_reach_of_these_tests(sandbox):
    assert sandbox.run(["ls", "/sys/kernel"]).stdout == ""


def test_needs_a_command(recorder):
    assert "no command" in recorder.run("--", status=2).stderr
    assert "-u needs a value" in recorder.run("-u", status=2).stderr
    assert "--subbuf-size" in recorder.run("--help").stdout


def test_says_so_if_lttng_is_missing(sandbox):
    command = ["env", "PATH=/nowhere", NUMADRAIN, "record", "-o", sandbox.home() / "t", "/bin/ls"]
    result = sandbox.run(command, check=False)
    assert result.returncode == 1 and "lttng-tools" in result.stderr and not result.stdout


@pytest.mark.root
@pytest.mark.parametrize("who", ["root", "ordinary", "tracing group"])
def test_leaves_the_machines_daemon_alone(sandbox, daemon, who):
    user = None if who == "root" else ordinary_user()
    recorder = member_of_tracing(sandbox) if who == "tracing group" else Recorder(sandbox, user)
    session = daemon.trace()
    before = sandbox.emit()

    popen = recorder.start()
    assert daemon.lttng("--mi=xml", "list").stdout.count("<session>") == 1
    bystander = sandbox.emit()
    recorded = emitted(finish(popen)[0])

    (wait_page,) = (page for page in sandbox.outside("/dev/shm").iterdir()
                    if re.fullmatch(r"lttng-ust-wait-\d+", page.name))
    assert wait_page.read_bytes()[:4] != bytes(4)
    after = sandbox.emit()
    session.destroy()
    read_trace(recorder.output).check(recorded)
    # From 2.14 the command is told of one daemon alone.
    read_trace(session.output).check(before, bystander, after,
                                     *([recorded] if LTTNG_MINOR == 13 else []))


@pytest.mark.root
def test_the_machines_daemon_may_start_meanwhile(sandbox, start_daemon):
    recorder = member_of_tracing(sandbox)
    popen = recorder.start()
    start_daemon()
    stdout, _ = finish(popen)
    read_trace(recorder.output).check(emitted(stdout))


@pytest.mark.root
def test_outlasts_the_machines_daemon(recorder, daemon):
    popen = recorder.start()
    daemon.close()
    stdout, _ = finish(popen)
    read_trace(recorder.output).check(emitted(stdout))


@pytest.mark.root
@pytest.mark.parametrize("place", ["/dev/shm/trace", "/run/trace"])
def test_the_namespace_hides_no_output(recorder, place):
    recorder.output = place
    result = recorder.run(recorder.emit)
    read_trace(recorder.sandbox.outside(place)).check(emitted(result.stdout))
    assert not recorder.sandbox.outside("/run/lttng").exists()


@pytest.mark.root
def test_follows_a_command_that_gives_up_root(recorder):
    user = ordinary_user()
    result = recorder.run("setpriv", f"--reuid={user.pw_uid}",
                          recorder.sandbox.reachable(EMIT, user))
    read_trace(recorder.output).check(emitted(result.stdout))


@pytest.mark.root
def test_in_a_container(sandbox):
    sandbox.run(["mount", "-t", "tmpfs", "-o", "size=1m", "shm", "/dev/shm"])
    recorder = Recorder(sandbox, wrapper=WITHOUT_MOUNTING)
    popen = recorder.start()
    sandbox.emit()
    stdout, stderr = finish(popen)

    read_trace(recorder.output).check(emitted(stdout))
    assert ("cannot use a mount namespace" in stderr) == (LTTNG_MINOR == 13)
    assert not list(sandbox.outside("/run").glob("lttng/*lttng*"))


@pytest.mark.root
@pytest.mark.parametrize("hierarchy, file", [
    ("0::", "memory.max"),
    (":memory:", "memory/memory.limit_in_bytes"),
])
def test_rings_must_fit_the_cgroup(sandbox, recorder, hierarchy, file):
    if hierarchy not in Process(os.getpid()).read("cgroup"):
        raise Unavailable(f"needs a cgroup hierarchy with {file}")
    sandbox.run(["mount", "-t", "tmpfs", "cgroup", "/sys/fs/cgroup"])
    assert sandbox.run(["stat", "-fc%T", "/sys/fs/cgroup"]).stdout == "tmpfs\n"
    limit = sandbox.outside("/sys/fs/cgroup") / file
    limit.parent.mkdir(exist_ok=True)
    limit.write_text(f"{64 << 20}\n")
    result = recorder.run("--subbuf-size=32M", "true", status=2)
    assert "the limit is 64 MiB" in result.stderr


@pytest.mark.lttng(until=13)
@pytest.mark.root
def test_in_a_container_it_yields_to_roots_daemon(sandbox, daemon):
    result = Recorder(sandbox, wrapper=WITHOUT_MOUNTING).run("echo", "ran", status=1)
    assert "root's lttng-sessiond is running" in result.stderr and not result.stdout
    assert "<session>" not in daemon.lttng("--mi=xml", "list").stdout
