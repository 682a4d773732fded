# SPDX-License-Identifier: GPL-2.0-only
"""The benchmark: its fast trace checker must notice damage, and a run must leave nothing behind."""
import json
import os
import signal
import subprocess
import sys

import pytest

from tests.harness import (BUILD, DEADLINE, REPOSITORY, read_packets, read_trace, stream_files,
                           wait_until)

pytest.importorskip("matplotlib", reason="needs scripts/install-packages bench")
verify = pytest.importorskip("scripts.benchmark.verify")

SIZE = 100


@pytest.fixture
def recorded(daemon, sandbox):
    session = daemon.trace("--subbuf-size=64K", "--num-subbuf=32")
    emitted = sandbox.emit(events=5000, size=SIZE, pin=True)
    session.destroy()
    return session.output, emitted


def test_checker_agrees_with_babeltrace(recorded):
    folder, emitted = recorded
    assert verify.check_trace(folder, emitted, lost=0) == read_trace(folder).events * SIZE


def test_checker_notices_a_wrong_loss_figure(recorded):
    with pytest.raises(AssertionError, match="5000 stored and 1 reported lost"):
        verify.check_trace(*recorded, lost=1)


@pytest.mark.parametrize("damage, complaint", [("zeros", "wrong"), ("copy", "stored twice")])
def test_checker_notices_a_damaged_packet(recorded, damage, complaint):
    stream = max(stream_files(recorded[0]), key=lambda file: file.stat().st_size)
    source, victim = read_packets(stream)[2:4]
    with open(stream, "r+b") as file:
        page = os.pread(file.fileno(), 1 << 16, source.offset)
        if damage == "zeros":
            os.pwrite(file.fileno(), bytes(4096), victim.offset + 4096)
        else:
            os.pwrite(file.fileno(), page[84:], victim.offset + 84)
    with pytest.raises(AssertionError, match=complaint):
        verify.check_trace(*recorded, lost=0)


@pytest.fixture
def bench(tmp_path, consumer):
    (tmp_path / "disk").mkdir()
    return lambda *options: subprocess.Popen(
        [sys.executable, "-m", "scripts.benchmark", "--only=small-events", "--rounds=1",
         f"--numadrain={consumer}", f"--disk={tmp_path}/disk", f"--output={tmp_path}", *options],
        cwd=REPOSITORY, env={**os.environ, "NUMADRAIN_BUILD": str(BUILD)})


@pytest.mark.slow
def test_run_reports_both_consumers_and_cleans_up(bench, tmp_path):
    assert bench("--seconds=0.1").wait(2 * DEADLINE) == 0
    samples = json.loads((tmp_path / "bench.json").read_text())["figures"][0]["samples"]
    assert samples["stock"][0] > 0 and samples["numadrain"][0] > 0
    assert (tmp_path / "bench.png").read_bytes().startswith(b"\x89PNG")
    assert not os.listdir(tmp_path / "disk")


def test_interrupted_run_cleans_up(bench, tmp_path):
    with bench("--seconds=1") as run:
        wait_until(lambda: list(tmp_path.glob("disk/*/trace/**/metadata")), "the first trace")
        run.send_signal(signal.SIGINT)
    assert run.returncode == 1
    assert not os.listdir(tmp_path / "disk")
