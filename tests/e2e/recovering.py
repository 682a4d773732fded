# SPDX-License-Identifier: GPL-2.0-only
"""Runs of `numadrain recover`, and the crashes that its tests start from."""
import fcntl
import itertools
import json
import os
import re
import shutil
import signal
import struct
import subprocess
import tempfile
from pathlib import Path

from support import FIRST_CPU
from tests.harness import (DEADLINE, NUMADRAIN, check_indexes, read_packets, read_trace,
                           wait_until)
from tests.harness.accounts import read_journals
from tests.harness.examples import example
from tests.harness.sessiond import SANITIZER_REPORT

PACKET = 16384
EVENT = 200
NOTHING = "nothing to repair"
ASIDE = ".set-aside"
RENAMES = ["/^rename"]  # for strace: one comes before each change to an LTTng trace


def run_recover(*arguments, status=0):
    result = subprocess.run([NUMADRAIN, "recover", *arguments], capture_output=True,
                            encoding="utf-8", timeout=DEADLINE)
    assert not SANITIZER_REPORT.search(result.stderr), result.stderr
    assert status is None or result.returncode == status, result.stdout + result.stderr
    return result


def contents(folder):
    return {path.relative_to(folder): path.read_bytes() if path.is_file() else None
            for path in folder.rglob("*")}


def results(folder):
    """The contents without what was set aside, which depends on the runs that it took."""
    return {path: content for path, content in contents(folder).items() if ASIDE not in path.parts}


def leftovers(folder):
    """Marks, and journals that tell of a loss."""
    return [*folder.rglob(".*.unfinished"),
            *(each.path for each in read_journals(folder) if each.losses)]


def ending(stream):
    """How it ended, once that is shown to be about its last packet."""
    heading = json.loads(stream.with_name(f".{stream.name}.ended").read_text().splitlines()[0])
    assert heading["last_packet_end"] == max((each.end for each in read_packets(stream)), default=0)
    return heading["ended"]


def undone(folder):
    """The contents that the manual's script gives back."""
    script = example("recover.md", "ls -r").replacing({"run1/ust/uid/0/64-bit": '"$1"'}).text
    found = contents(folder)
    for aside in folder.rglob(ASIDE):
        inner = aside.parent.relative_to(folder)
        with tempfile.TemporaryDirectory() as scratch:
            subprocess.run(["sh", "-ec", script, "undo", aside.parent], cwd=scratch, check=True)
            found = {path: each for path, each in found.items() if inner not in path.parents}
            found |= {inner / path: each for path, each in results(Path(scratch, "before")).items()}
    return found


def files_of(found):
    return {path: content for path, content in found.items()
            if content is not None and ASIDE not in path.parts}


def recover(folder, *options):
    """Returns the readable trace. A dry run must have foretold the repairs, the manual's script
    must undo them, and a second run must find nothing to do."""
    before, is_first = contents(folder), not any(folder.rglob(ASIDE))
    foretold = run_recover("--dry-run", *options, folder).stdout
    assert contents(folder) == before
    said = run_recover(*options, folder).stdout
    print(said)
    if "from the rings in" not in foretold:
        assert foretold.replace("would have ", "").splitlines()[:-1] == said.splitlines()[:-1]
    assert not is_first or files_of(undone(folder)) == files_of(before)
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
    daemon.expected_status = -signal.SIGKILL
    daemon.kill_consumer()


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


def interrupted_runs(folder, expected, *options, calls=("fsync", "fdatasync")):
    """Kills a run on a copy at each of those calls. A second run must then give `expected`, and
    what was set aside must undo both. Returns how many were killed."""
    killed = 0
    for call in calls:
        for nth in itertools.count(1):
            copy = folder.with_name(f"killed-{killed}")
            shutil.rmtree(copy, ignore_errors=True)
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
            assert results(copy) == expected, f"after a kill at {call} {nth}"
            if any(copy.rglob(ASIDE)):
                assert files_of(undone(copy)) == files_of(contents(folder))
    return killed
