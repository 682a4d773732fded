# SPDX-License-Identifier: GPL-2.0-only
"""numadrain record: running programs, agents, forks, daemons, and the limits that end it."""
import json
import os
import pty
import re
import shutil
import signal
import subprocess
from itertools import takewhile
from pathlib import Path

import pytest

from catting import cat, events, stats
from recording import Recorder
from tests.harness import (DEADLINE, LTTNG_MINOR, NUMADRAIN, Process, STOCK, Sessiond,
                           Unavailable, ordinary_user, read_trace, stream_files, wait_until)

pytestmark = pytest.mark.own

PYTHON = "/usr/bin/python3"
LOGS_IN_PYTHON = """
import logging, os, lttngust
child = os.fork()
for name in ("shop.cart", "other"):
    logging.getLogger(name).warning("%d", os.getpid())
if child:
    os.wait()
"""
STARTS_CHILDREN = """
import ctypes, os, sys
c, path = ctypes.CDLL(None), sys.argv[1].encode()
def strings(*items):
    return (ctypes.c_char_p * (len(items) + 1))(*items, None)
none, pid, fd = strings(), ctypes.byref(ctypes.c_int()), os.open(path, os.O_RDONLY)
ways = [lambda tag: c.execv(path, strings(path, tag)),
        lambda tag: c.execvp(path, strings(path, tag)),
        lambda tag: c.execve(path, strings(path, tag), None),
        lambda tag: c.execvpe(path, strings(path, tag), none),
        lambda tag: c.execveat(-100, path, strings(path, tag), none, 0),
        lambda tag: c.fexecve(fd, strings(path, tag), none),
        lambda tag: c.execl(path, path, tag, None),
        lambda tag: c.execlp(path, path, tag, None),
        lambda tag: c.execle(path, path, tag, None, none),
        lambda tag: c.posix_spawn(pid, path, None, None, strings(path, tag), none),
        lambda tag: c.posix_spawnp(pid, path, None, None, strings(path, tag), none),
        lambda tag: os._exit(c.system(b"'%s' %s" % (path, tag)) != 0),
        lambda tag: c.popen(b"'%s' %s" % (path, tag), b"w")]
c.clearenv()
for tag, way in enumerate(ways):
    if not os.fork():
        way(b"--tag=%d" % tag)
        os._exit(os.wait()[1])
    assert os.wait()[1] == 0
print(len(ways))
"""
REGISTERS_AS_32_BIT = """
import os, socket, struct
sockets = [socket.socket(socket.AF_UNIX) for kind in range(2)]
for kind, each in enumerate(sockets):
    each.connect(os.environ["LTTNG_HOME"] + "/.lttng/lttng-ust-sock-8")
    each.sendall(struct.pack("<14I16s64x", 0xC57C57C5, 9, 0, os.getpid(), os.getppid(), os.getuid(),
                             os.getgid(), 32, 8, 16, 32, 32, 32, kind, b"narrow"))
sockets[0].recv(1)  # the daemon has taken it on
"""
LOGS_IN_JAVA = """
class Logs {
    public static void main(String[] arguments) throws Exception {
        var jul = java.util.logging.Logger.getLogger("of.jul");
        jul.addHandler(new org.lttng.ust.agent.jul.LttngLogHandler());
        jul.warning("a");
        var log4j = org.apache.log4j.Logger.getLogger("of.log4j");
        log4j.addAppender(new org.lttng.ust.agent.log4j.LttngLogAppender());
        log4j.warn("b");
        System.exit(0);
    }
}
"""


@pytest.fixture
def recorder(sandbox):
    return Recorder(sandbox)


def attach(recorder, *options):
    popen = recorder.sandbox.start(recorder.command(*options), stderr=subprocess.PIPE)
    assert any("Ctrl-C ends it" in line for line in iter(popen.stderr.readline, ""))
    return popen


def end(popen, number=None):
    if number:
        popen.send_signal(number)
    said = popen.communicate(timeout=DEADLINE)[1]
    assert popen.returncode == 0, said
    return said


def lttng(sandbox, *arguments):
    return sandbox.run(["lttng", "--no-sessiond", *arguments], check=False)


def test_running_programs_with_no_daemon_yet(recorder, sandbox):
    target, bystander = sandbox.emitter().ready(), sandbox.emitter().ready()
    popen = attach(recorder, "-p", str(target.popen.pid))
    bystander.finish()
    emitted = target.finish()
    assert "0 events lost" in end(popen)
    read_trace(recorder.output).check(emitted)
    assert lttng(sandbox, "list").returncode != 0 and not list(recorder.temporary.iterdir())


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_the_whole_machine_beside_anothers_session(recorder, sandbox, number):
    with Sessiond(sandbox, STOCK) as daemon:
        session, popen = daemon.trace(), attach(recorder)
        emitted = sandbox.emit()
        popen.send_signal(number)
        said = popen.communicate(timeout=DEADLINE)[1]  # its helper has that pipe too
        assert re.findall(r"<session><name>(.*?)<", daemon.lttng("--mi=xml", "list").stdout) == \
            [session.name]
        assert number == signal.SIGKILL or "consumer is LTTng's own" in said
        later = sandbox.emit()
        session.destroy()
    read_trace(recorder.output).check(emitted)
    read_trace(session.output).check(emitted, later)


def test_a_daemon_that_has_gained_a_session_stays(recorder, sandbox):
    popen = attach(recorder)
    assert lttng(sandbox, "create", "theirs", "--no-output").returncode == 0
    popen.send_signal(signal.SIGINT)
    assert popen.wait(DEADLINE) == 0
    daemon = Process(int(re.search(r"lttng-sessiond (\d+), which", popen.stderr.readline())[1]))
    try:
        listed = lttng(sandbox, "--mi=xml", "list").stdout
        assert re.findall(r"<session><name>(.*?)<", listed) == ["theirs"]
    finally:
        family = [daemon, *daemon.children()]
        os.kill(daemon.pid, signal.SIGTERM)
        wait_until(lambda: not any(process.alive for process in family), "the daemon to end")


@pytest.mark.parametrize("arguments, complaint", [
    (["-p", str(os.getpid())], "no LTTng-UST tracepoints.*-k"), (["-p", "4194304"], "no process"),
    (["-p", "1x"], "process IDs"), (["-p", "1", "true"], "either a command"),
    (["--"], "no command"),
    (["--max-size=10", "true"], "unit missing"), (["--only-command", "true"], "needs -k"),
    (["--python", 'a"', "true"], "no quote"), (["--function", "a:traceoff"], "no pattern of")],
    ids=range(9))
def test_what_cannot_be_recorded(recorder, arguments, complaint):
    assert re.search(complaint, recorder.run(*arguments, status=2).stderr)
    assert not recorder.output.exists()


@pytest.mark.parametrize("options, loggers", [([], {"shop.cart", "other"}),
                                              (["--python", "shop*"], {"shop.cart"})])
def test_python_and_its_forked_child(recorder, sandbox, options, loggers):
    if sandbox.run([PYTHON, "-c", "import lttngust"], check=False).returncode:
        raise Unavailable("needs python3-lttngust")
    recorder.run(*options, "--", PYTHON, "-c", LOGS_IN_PYTHON)
    records = events(cat("-e", "lttng_python:*", recorder.output))
    assert sorted(record["fields"]["logger_name"] for record in records) == sorted([*loggers] * 2)
    for record in records:
        pid = int(record["fields"]["msg"])
        assert record["context"] == {"vpid": pid, "vtid": pid, "procname": "python3"}


def test_java(recorder):
    jars = [Path(f"/usr/share/java/{name}.jar") for name in (
        "lttng-ust-agent-common", "lttng-ust-agent-jul", "lttng-ust-agent-log4j", "log4j-1.2")]
    if not shutil.which("javac") or not all(jar.exists() for jar in jars):
        raise Unavailable("needs a JDK and LTTng's Java agent: run scripts/install-packages ci")
    (recorder.home / "Logs.java").write_text(LOGS_IN_JAVA)
    recorder.run("java", "-cp", ":".join(map(str, jars)), "Logs.java")
    groups = stats("--by=logger_name", recorder.output)["groups"]
    assert [(group["by"]["logger_name"], group["count"]) for group in groups] == \
        [("of.jul", 1), ("of.log4j", 1)]


def test_no_contexts(recorder):
    recorder.run("-t", "none", recorder.emit, "--events=1")
    assert cat("-e", "emit:*", recorder.output)[0]["context"] == {}


def test_children_with_new_environments_are_recorded(recorder):
    recorder.temporary = recorder.temporary.rename(recorder.home / "it's $a")
    result = recorder.run("env", "-i", PYTHON, "-c", STARTS_CHILDREN, recorder.emit)
    ways = int(result.stdout.split()[-1])
    assert ways == 13
    assert read_trace(recorder.output).runs == {(tag, 0): [range(1000)] for tag in range(ways)}


@pytest.mark.parametrize("given, added", [
    ("A=1", {"LTTNG_HOME", "LTTNG_UST_REGISTER_TIMEOUT", "LD_PRELOAD", "ASAN_OPTIONS"}),
    ("ASAN_OPTIONS=own", {"LTTNG_HOME", "LTTNG_UST_REGISTER_TIMEOUT"}),
    ("LTTNG_HOME=/own", set())])
def test_what_such_a_child_is_given_stays_as_it_is(recorder, given, added):
    first, *rest = recorder.run("env", "-i", given, "/usr/bin/env").stdout.splitlines()
    assert first == given
    assert {line.partition("=")[0] for line in rest} - {"LTTNG_UST_APP_PATH"} == added


@pytest.mark.parametrize("command, is_warned_of", [
    (["su", "--version"], True), (["sh", "-c", "su --version; true"], True),
    (["sh", "-c", "/missing/sudo; true"], False)], ids=["itself", "child", "missing"])
def test_an_ordinary_user_is_warned_of_sudo_and_its_like(sandbox, command, is_warned_of):
    said = Recorder(sandbox, ordinary_user()).run("--", *command).stderr
    assert ("the command ran su, whose children" in said) == is_warned_of
    assert said.endswith("losses unknown\n" if is_warned_of else " 0 events lost\n")
    assert ("ran no program that uses LTTng-UST" in said) != is_warned_of


@pytest.mark.root
def test_root_records_what_su_starts_in_a_new_environment(recorder):
    said = recorder.run("--", "su", "--login", "--shell", recorder.emit).stderr
    assert read_trace(recorder.output).runs == {(0, 0): [range(1000)]}
    assert "warning" not in said


def test_a_32_bit_program_is_named_as_the_cause(recorder):
    if LTTNG_MINOR != 13:
        raise Unavailable("needs LTTng 2.13, whose registration it imitates")
    result = recorder.run("sh", "-c", '"$0" && "$1" -c "$2"', recorder.emit, PYTHON,
                          REGISTERS_AS_32_BIT, status=1)
    assert result.stderr.count("a 32-bit program is not recorded") == 1
    assert read_trace(recorder.output).runs == {(0, 0): [range(1000)]}


def test_a_command_that_leaves_a_daemon_is_warned_of(recorder):
    script = 'exec 3<&0; cat <&3 >/dev/null 2>&1 &'
    popen = recorder.sandbox.start(recorder.command("sh", "-c", script), stdin=subprocess.PIPE,
                                   stderr=subprocess.PIPE)
    assert popen.wait(DEADLINE) == 0 and re.search(r"left process \d+ running", end(popen))


def test_with_a_duration_that_daemon_is_followed(recorder):
    script = '(while kill -0 $$ 2>/dev/null; do sleep 0.01; done; sleep 0.2; "$0") &'
    result = recorder.run("--duration=1h", "sh", "-c", script, recorder.emit)
    assert read_trace(recorder.output).runs == {(0, 0): [range(1000)]}
    assert "left process" not in result.stderr


def test_the_command_outlasts_the_duration_and_keeps_its_status(recorder):
    popen = recorder.sandbox.start(recorder.command("--duration=10ms", "sh", "-c", "cat; exit 3"),
                                   stdin=subprocess.PIPE, stderr=subprocess.PIPE)
    assert any("goes on unrecorded" in line for line in iter(popen.stderr.readline, ""))
    popen.communicate(timeout=DEADLINE)
    assert popen.returncode == 3


@pytest.mark.parametrize("limit", ["size", pytest.param("disk", marks=pytest.mark.root)])
def test_a_limit_ends_the_recording_in_order(recorder, request, limit):
    if limit == "disk":
        recorder.output = request.getfixturevalue("mount")("tmpfs", 24).path / "trace"
        (recorder.output.parent / "other").write_bytes(bytes(19 << 20))
    popen = recorder.start("--subbuf-size=64K", "--num-subbuf=128",
                           *["--max-size=2M"] * (limit == "size"),
                           emit=["--seconds=60", "--rate=4", "--size=1000"])
    print(file=popen.stdin, flush=True)
    said = "".join(takewhile(lambda line: "goes on unrecorded" not in line, popen.stderr))
    popen.terminate()
    popen.wait(DEADLINE)
    assert ", 0 events lost" in said
    assert ("--max-size" if limit == "size" else "nearly full") in said
    assert sum(path.stat().st_size for path in stream_files(recorder.output)) >= 1.9 * 2**20
    (run,) = read_trace(recorder.output).runs[0, 0]
    assert run.start == 0


def test_status_finds_it_and_a_terminal_shows_its_progress(recorder, sandbox):
    ours, theirs = pty.openpty()
    with open(ours, "r+b", buffering=0) as screen, open(theirs, "r+b", buffering=0) as terminal:
        popen = sandbox.start(["setsid", "--ctty", *recorder.command(recorder.emit, "--wait")],
                              env={"TERM": "xterm"}, stdin=terminal, stdout=terminal,
                              stderr=terminal)
        drawn = b""
        while not re.search(rb"(?s)ready.*\[\d+ s, [\d.]+ \w+, [\d.]+ \w+/s, 0 lost\]", drawn):
            drawn += screen.read(4096)
        status = sandbox.run([NUMADRAIN, "status", "--json", "--interval=1ms"],
                             env={"TMPDIR": str(recorder.temporary)})
        assert "channel0_0" in str(json.loads(status.stdout)["streams"])
        screen.write(b"\n")
        assert popen.wait(DEADLINE) == 0


def test_a_flight_recorder_that_has_ended_keeps_sigusr1_from_its_command(recorder):
    popen = recorder.sandbox.start(recorder.command("--flight", "--duration=10ms", "cat"),
                                   stdin=subprocess.PIPE, stderr=subprocess.PIPE)
    assert any("goes on unrecorded" in line for line in iter(popen.stderr.readline, ""))
    popen.send_signal(signal.SIGUSR1)
    end(popen)


def test_a_child_that_it_inherits_is_not_the_commands(recorder):
    recorder.wrapper = ["sh", "-c", 'exec 3<&0; cat <&3 >/dev/null 2>&1 & exec "$@"', "sh"]
    popen = recorder.sandbox.start(recorder.command("--duration=1h", "true"), stdin=subprocess.PIPE)
    assert popen.wait(DEADLINE) == 0
    popen.stdin.close()
