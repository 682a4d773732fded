# SPDX-License-Identifier: GPL-2.0-only
"""Whatever is removed at a collector, later events land in a trace that can be read."""
import pytest

from collecting import remove
from stalls import channel, settle
from support import FIRST_CPU, check_trace, files_under
from tests.harness import read_trace, wait_until
from tests.harness.accounts import journalled
from tests.harness.mock_sender import (CHUNK_END, FLUSH, METADATA, RESTARTS, STREAM_END, MockSender,
                                       record)

pytestmark = pytest.mark.own


@pytest.mark.parametrize("victim, routed", [
    ("web1/[!.]*", False), ("web1", True), (f"web1/*/ust/uid/*/*/*_{FIRST_CPU}", True)])
def test_later_events_are_readable_and_the_gap_is_told(network, sandbox, disk, victim, routed):
    network.collector(f"disks: [{disk}]" if routed else "")
    session = network.sender().trace(*channel())
    settle(session, sandbox, threads=1)
    network.wait_for_delivery()
    remove(next(network.site.output.glob(victim)))
    later = sandbox.emit(events=300, size=1000, pin=True)
    session.destroy()
    network.wait_for_delivery()

    read_trace(network.site.output).check(later)
    assert journalled(network.site.folder(session), "packets")["relay_failed"] > 0
    assert files_under(network.site.output / ".metadata") == []


def test_without_its_state_a_session_goes_on_in_a_second_folder(network, sandbox, disk):
    network.collector(f"disks: [{disk}]")
    session = network.sender().trace(*channel())
    earlier = settle(session, sandbox)
    network.wait_for_delivery()
    folder = network.site.folder(session)
    remove(folder.parent / ".state")
    later = sandbox.emit(events=300, size=1000, pin=True)
    session.destroy()
    network.wait_for_delivery()

    assert read_trace(folder).of(earlier) == [range(10)]
    read_trace(folder.with_name(f"{folder.name}.2")).check(later)


def test_metadata_alone_is_put_back(network, sandbox):
    network.collector()
    session = network.sender().trace(*channel())
    runs = [settle(session, sandbox)]
    network.wait_for_delivery()
    remove(next(network.site.folder(session).rglob("metadata")))
    runs.append(sandbox.emit(events=300, size=1000))
    session.destroy()
    network.wait_for_delivery()
    check_trace(network.site.folder(session), *runs)


def test_metadata_is_whole_or_absent(network):
    collector = network.collector()
    folder = network.site.output / "mock/s/ust/d"

    def send(*records):
        with MockSender(network.site.address) as sender:
            sender.send(*records).wait_for(len(records))
        wait_until(lambda: not collector.status()["senders"], "the connection to end")

    def text(number, body, **fields):
        return record(number=number, body=body, content=METADATA, name=b"metadata", stream=1,
                      **fields)

    send(text(0, b"old"), text(1, b"one ", flags=RESTARTS), text(2, b"two "))
    remove(network.site.output / "mock")
    send(record())
    assert (folder / "metadata").read_bytes() == b"one two "
    send(text(2, b"two "), text(3, b"three"))
    assert (folder / "metadata").read_bytes() == b"one two three"

    for path in network.site.output.iterdir():
        remove(path)
    send(text(4, b"four"), text(5, b"", kind=FLUSH))
    assert not (folder / "metadata").exists()
    assert any("regenerate metadata" in line for line in collector.messages("error"))
    send(text(6, b"anew", flags=RESTARTS, packets=5))
    assert (folder / "metadata").read_bytes() == b"anew"


def test_metadata_that_finds_no_room_leaves_no_file(network):
    collector = network.collector(wrapper=["prlimit", f"--fsize={48 << 10}"])
    with MockSender(network.site.address) as sender:
        sender.send(record(body=bytes(64 << 10), content=METADATA, name=b"metadata"))
        assert "File too large" in sender.refusal()
    wait_until(lambda: not collector.status()["senders"], "the connection to end")
    assert not list(network.site.output.rglob("metadata"))


def test_a_removed_journal_gets_its_totals_again(network):
    network.collector()
    folder, lost = network.site.output / "mock/s", [(1, 5, 9, 3, 0)]
    with MockSender(network.site.address) as sender:
        sender.send(record(losses=lost)).wait_for(1)
        remove(folder / "ust/d/.chan_0.journal")
        assert "removed" in sender.send(record(number=1, losses=lost)).refusal()
    with MockSender(network.site.address) as sender:
        sender.send(record(number=1, losses=lost)).wait_for(1)
    assert journalled(folder) == {"reserve_full": 3}


def test_a_chunk_whose_place_is_taken_stays_and_says_so(network):
    collector = network.collector()
    folder = network.site.output / "mock/s"
    with MockSender(network.site.address) as sender:
        sender.send(record(chunk=b"c"), record(STREAM_END, 1, chunk=b"c")).wait_for(2)
        (folder / "archives/c/ust/theirs").mkdir(parents=True)
        sender.send(record(CHUNK_END, 1, chunk=b"c", directory=b"archives/c")).wait_for(3)
    assert (folder / "c/ust/d/chan_0").exists()
    assert ["stays in c/ust" in line for line in collector.messages("error")] == [True]
