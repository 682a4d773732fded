# SPDX-License-Identifier: GPL-2.0-only
"""Every build reads and repairs what LTTng 2.16 wrote: either CTF, with both kinds of channel.

The fixture is what `test_recording_the_fixture` leaves, with NUMADRAIN_TEST_FIXTURE=FILE."""
import json
import os
import subprocess
from collections import Counter

import pytest

from catting import FIXTURES, events, read, run_cat
from recovering import NOTHING, contents, crash, run_recover, stop
from reports import report
from support import TINY
from tests.harness import DECODES_CTF_2, Sessiond, check_indexes, read_trace

pytestmark = pytest.mark.own

FORMATS = ["ctf-1.8", "ctf-2"]
CHANNELS = {"own": (), "shared": ("--buffer-allocation=per-channel",)}
FIRST, BURST, FITS = 4, 40, 16  # events; an empty ring holds the last
CANNOT = "it is CTF 2, which libbabeltrace2 2.0"


def record(sandbox, folder, form):
    """Two sessions get the same events. One ends in order, and the other with a crash."""
    with Sessiond(sandbox) as daemon:
        sessions = [daemon.create(f"--trace-format={form}", *options, output=folder / name)
                    for name, options in [("whole", ()), ("crashed", [f"--shm-path={folder}/shm"])]]
        for session in sessions:
            for name, options in CHANNELS.items():
                session.add_channel(*TINY, *options, name=name)
            session.start()
        sandbox.emit(tag=1, events=FIRST, size=1000, pin=True)
        for session in sessions:
            session.stop()
            session.start()
        burst = sandbox.emitter(tag=2, events=BURST, size=1000, pin=True).ready()
        with daemon.consumer.paused():
            burst.finish()
        sessions[0].destroy()
        sessions[1].stop()
        sessions[1].start()
        last = sandbox.emitter(tag=3, events=FIRST + 1, size=1000, pin=True).ready()
        stop(daemon.consumer)
        last.finish()
        crash(daemon, folder)


@pytest.mark.lttng(since=15)
def test_recording_the_fixture(sandbox):
    for form in FORMATS:
        record(sandbox, sandbox.folder / form, form)
        assert read_trace(sandbox.folder / form / "whole").events == 2 * (FIRST + FITS)
    subprocess.run(["tar", "--create", "--xz", "--owner=0", "--group=0", "--file",
                    os.environ.get("NUMADRAIN_TEST_FIXTURE", sandbox.folder / "fixture"),
                    "--directory", sandbox.folder, *FORMATS], check=True)


@pytest.fixture(params=FORMATS)
def folder(request, tmp_path):
    subprocess.run(["tar", "--extract", "--file", FIXTURES / "lttng-2.16.tar.xz", "--directory",
                    tmp_path, request.param], check=True)
    return tmp_path / request.param


def decodes(folder):
    return DECODES_CTF_2 or folder.name != "ctf-2"


def tally(folder):
    return Counter((event["channel"], event["cpu"], event["fields"]["tag"])
                   for event in events(read(folder)[0]))


def expected(*counts):
    return {(channel, cpu, tag): count for channel, cpu in [("own", 0), ("shared", None)]
            for tag, count in enumerate(counts, 1)}


def test_cat(folder):
    if decodes(folder):
        assert tally(folder / "whole") == expected(FIRST, FITS)
    else:
        result = run_cat(folder / "whole", status=1)
        assert CANNOT in result.stderr and not result.stdout


def test_report_needs_no_decoder(folder):
    document = report(folder / "whole")
    assert {each["name"]: (each["lost"]["events"], each["streams"][0]["cpu"])
            for each in document["channels"]} == {"own": (BURST - FITS, 0),
                                                  "shared": (BURST - FITS, None)}
    assert '"s0"' in json.dumps(document)
    assert all(each["begin_ns"] > 1.7e18 for each in document["channels"])


def test_recover_leaves_a_whole_trace_alone(folder):
    before = contents(folder)
    assert NOTHING in run_recover(folder / "whole").stdout
    assert contents(folder) == before


def test_recover_joins_the_rings_and_trims_the_metadata(folder):
    (metadata,) = (folder / "crashed").rglob("metadata")
    text = metadata.read_bytes()
    os.truncate(metadata, len(text) - 20)
    before = contents(folder)
    result = run_recover(f"--shm-path={folder}/shm", folder / "crashed", status=None)
    if not decodes(folder):
        assert result.returncode == 1 and CANNOT in result.stderr and contents(folder) == before
        return
    assert result.returncode == 0 and metadata.read_bytes() == text
    check_indexes(folder / "crashed")
    assert tally(folder / "crashed") == expected(FIRST, FITS, FIRST + 1)
