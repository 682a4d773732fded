# SPDX-License-Identifier: GPL-2.0-only
"""numadrain report: trace.dat files that have no journals, such as trace-cmd's."""
import os

import pytest

from made_dat import PAGE, Maker
from reports import gaps, lost_by_cpu, only_channel, report, run_report

pytestmark = pytest.mark.own


def write(path, lost=2610, **options):
    maker = Maker(**options)
    maker.write(path, {0: [maker.page(10**9, maker.event(0))],
                       2: [maker.page(10**9, maker.event(0)),
                           maker.page(3 * 10**9, maker.event(1), lost=lost)]})
    return path


@pytest.mark.parametrize("options", [{}, {"compressed": True}, {"order": ">", "long_size": 4}],
                         ids=["plain", "compressed", "big-endian"])
def test_dropped_events_are_counted(tmp_path, options):
    for path in (write(tmp_path / "drops.dat", **options), tmp_path):
        document = report(path)
        assert (lost_by_cpu(document), document["ended"]) == ({2: 2610}, "unknown")
        assert [(gap["begin_ns"], gap["end_ns"]) for gap in gaps(document)] \
            == [(10**9 + 1, 3 * 10**9)]
        assert document["stored"]["bytes"] == 3 * PAGE
        assert "lost 2,610 events" in run_report(path).stdout


def test_files_are_told_apart_and_other_data_is_passed_over(tmp_path):
    write(tmp_path / "trace.dat", lost=5)
    write(tmp_path / "other.dat", lost=7)
    (tmp_path / "notes.dat").write_text("no trace")
    assert [each["lost"]["events"] for each in report(tmp_path)["channels"]] == [7, 5]
    assert report(tmp_path / "trace.dat")["lost"]["events"] == 5
    assert "not a trace.dat" in run_report(tmp_path / "notes.dat", status=1).stderr


def test_a_drop_without_a_count_is_a_loss(tmp_path):
    path = write(tmp_path / "trace.dat", lost=None)
    assert report(path)["at_least"]
    assert "lost an unknown number of events" in run_report(path).stdout


def test_drops_that_only_the_statistics_count_are_added(tmp_path):
    maker = Maker()
    maker.write(tmp_path / "trace.dat", {1: [maker.page(10**9, maker.event(0), lost=5)]},
                [(2, b"CPU: 1\noverrun: 5\ncommit overrun: 0\ndropped events: 70\n\0")])
    assert lost_by_cpu(report(tmp_path)) == {1: 75}


def test_a_shortened_file_is_read_as_far_as_it_goes(tmp_path):
    path = write(tmp_path / "trace.dat")
    os.truncate(path, path.stat().st_size - PAGE // 2)
    document = report(path, status=1)
    assert (document["complete"], lost_by_cpu(document)) == (False, {2: 2610})


@pytest.mark.parametrize("clock, unit, span", [("x86-tsc", "ticks", "2,000,000,001 ticks"),
                                               ("local", "ns", "2.00 s")])
def test_ticks_are_not_shown_as_seconds(tmp_path, clock, unit, span):
    path = write(tmp_path / "trace.dat", clock=clock)
    assert only_channel(report(path, f"--html={tmp_path}/page"))["time_unit"] == unit
    for text in (run_report(path).stdout, (tmp_path / "page").read_text()):
        assert f"over {span} from" in text
        assert ("00 s" in text) == (unit == "ns")
