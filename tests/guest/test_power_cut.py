# SPDX-License-Identifier: GPL-2.0-only
"""Pulls the plug on a machine whose rings and traces are in persistent memory, and boots again."""
import subprocess
from pathlib import Path

import pytest

from tests.harness import BUILD, check_indexes, read_trace
from tests.harness.accounts import journalled

from .relay import RIG

pytestmark = [pytest.mark.own, pytest.mark.boots]

EVENTS, RINGFUL = 2000, 8 * 16384 // 200
SYNCED, LAST = (1, 0), (3, 0)  # writers in `power-cut`


@pytest.fixture
def machine():
    """The test boots its own."""


def boot(folder, step):
    return [RIG, "--nodes", "1", "--node-mib", "512", "--pmem", folder / "pmem", "--out", folder,
            "--", Path(__file__).with_name("power-cut"), step, BUILD]


def test_the_last_events_outlast_a_power_cut(tmp_path):
    with subprocess.Popen(boot(tmp_path, "before"), stdout=subprocess.PIPE, text=True) as rig:
        reached = "pull the plug\n" in rig.stdout
        rig.terminate()
    assert reached
    subprocess.run(boot(tmp_path, "after"), check=True)
    (tmp_path / "pmem").unlink()

    trace, extracted = read_trace(tmp_path / "trace"), read_trace(tmp_path / "extracted")
    print(f"recovered {dict(trace.runs)}; lttng-crash {dict(extracted.runs)}")
    trace.check_order()
    check_indexes(tmp_path / "trace")
    for writer, runs in extracted.runs.items():
        assert set().union(*runs) <= set().union(*trace.runs[writer])
    assert trace.runs[SYNCED][0].start == 0 and trace.runs[SYNCED][0].stop > EVENTS - RINGFUL
    assert trace.runs[LAST][-1].stop == EVENTS and len(trace.runs[LAST][-1]) > RINGFUL * 3 // 4
    assert extracted.runs[LAST][-1].stop == EVENTS

    # Packets that had left their ring, and that the file system then forgot.
    if any(runs[0].start > 0 or len(runs) > 1 for runs in trace.runs.values()):
        assert journalled(tmp_path / "trace", "packets")["crash"] >= max(trace.discarded_packets, 1)

    marks = subprocess.run(["trace-cmd", "report", "-i", tmp_path / "kernel/trace.dat"],
                           capture_output=True, text=True, check=True).stdout
    assert marks.count("mark early 0 ") == 100
