# SPDX-License-Identifier: GPL-2.0-only
"""Runs of `numadrain recover`, and the crashes that its tests start from."""
import fcntl
import itertools
import os
import re
import signal
import struct
import subprocess

from support import FIRST_CPU
from tests.harness import (DEADLINE, NUMADRAIN, check_indexes, read_packets, read_trace,
                           wait_until)
from tests.harness.accounts import read_journals
from tests.harness.sessiond import SANITIZER_REPORT

PACKET = 16384
EVENT = 200
NOTHING = "nothing to repair"


def run_recover(*arguments, status=0):
    result = subprocess.run([NUMADRAIN, "recover", *arguments], capture_output=True,
                            encoding="utf-8", timeout=DEADLINE)
    assert not SANITIZER_REPORT.search(result.stderr), result.stderr
    assert status is None or result.returncode == status, result.stdout + result.stderr
    return result


def contents(folder):
    return {path.relative_to(folder): path.read_bytes() if path.is_file() else None
            for path in folder.rglob("*")}


def leftovers(folder):
    """Hidden files, except a journal of delays alone: any slow moment makes the consumer write
    one."""
    harmless = [each.path for each in read_journals(folder) if each.delays and not each.losses]
    return [path for path in folder.rglob(".*") if path not in harmless]


def recover(folder, *options):
    """Returns the readable trace, once a second run has found nothing to do."""
    print(run_recover(*options, folder).stdout)
    recovered = contents(folder)
    assert NOTHING in run_recover(*options, folder).stdout
    assert contents(folder) == recovered
    check_indexes(folder)
    trace = read_trace(folder)
    trace.check_order()
    return trace


def stop(process):
    os.kill(process.pid, signal.SIGSTOP)
    wait_until(process.is_stopped, f"process {process.pid} to stop")


def kill_consumer(daemon):
    consumer = daemon.consumer
    daemon.expected_status = -signal.SIGKILL
    os.kill(consumer.pid, signal.SIGKILL)
    wait_until(lambda: not consumer.alive, "the consumer to die")


def wait_until_let_go(folder):
    """The kernel closes a dead process's files only once their writes have ended."""
    def is_idle(path):
        with open(path) as file:
            try:
                fcntl.fcntl(file, fcntl.F_SETLEASE, fcntl.F_RDLCK)
            except BlockingIOError:
                return False
        return True

    wait_until(lambda: all(map(is_idle, filter(os.path.isfile, folder.rglob("*")))),
               f"the files in {folder} to be closed")


def crash(daemon, *folders):
    """Ends the consumer and the session daemon, and lets neither tidy up."""
    stop(daemon.process)
    kill_consumer(daemon)
    daemon.kill()
    daemon.close()
    for folder in folders:
        wait_until_let_go(folder)


def stream_in(folder):
    (stream,) = folder.rglob(f"chan_{FIRST_CPU}")
    return stream


def overwrite(path, offset, data):
    with open(path, "r+b") as file:
        os.pwrite(file.fileno(), data, offset)


def unindex(stream, kept):
    os.truncate(stream.parent / "index" / f"{stream.name}.idx", 16 + 72 * kept)


def numbers_by_packet(stream, tag):
    """Found without babeltrace2: each event has its tag, its thread and then its number."""
    data, start = stream.read_bytes(), re.escape(struct.pack("=II", tag, 0))
    return [[struct.unpack("=Q", number)[0] for number in re.findall(
        start + b"(.{8})", data[each.offset:each.offset + each.content_bits // 8], re.DOTALL)]
        for each in read_packets(stream)]


def numbers(trace, emitted):
    return [number for run in trace.of(emitted) for number in run]


def interrupted_runs(folder, expected, *options):
    """Kills a run on a copy at each call that makes a change durable. A second run must then give
    `expected`. Returns how many were killed."""
    killed = 0
    for call in ("fsync", "fdatasync"):
        for nth in itertools.count(1):
            copy = folder.with_name(f"{call}-{nth}")
            subprocess.run(["cp", "--archive", folder, copy], check=True)  # with holes and links
            run = subprocess.run(
                ["strace", "-o/dev/null", f"-etrace={call}",
                 f"-einject={call}:signal=KILL:when={nth}", NUMADRAIN, "recover", *options, copy],
                env={**os.environ, "ASAN_OPTIONS": "detect_leaks=0", "TMPDIR": str(folder.parent)},
                capture_output=True, text=True, timeout=DEADLINE)
            if run.returncode == 0:
                break
            assert run.returncode == -signal.SIGKILL, run.stderr
            killed += 1
            run_recover(*options, copy)
            assert contents(copy) == expected, f"after a kill at {call} {nth}"
    return killed
