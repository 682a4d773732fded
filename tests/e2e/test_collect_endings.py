# SPDX-License-Identifier: GPL-2.0-only
"""A stream at the collector has ended in order only if its sender has said so."""
import json

import pytest

from stalls import channel, settle
from tests.harness import wait_until
from tests.harness.accounts import read_ending
from tests.harness.mock_sender import (CHUNK_END, CUT, FLUSH, IN_ORDER, STREAM_END, MockSender,
                                       record)

pytestmark = pytest.mark.own

SWITCHED_OFF = 8


def endings(folder):
    return {read_ending(path)[0]["ended"] for path in folder.rglob(".*.ended")}


@pytest.mark.parametrize("last, expected", [
    (record(STREAM_END, 1, flags=IN_ORDER), {"in_order"}),
    (record(STREAM_END, 1, flags=CUT), {"cut"}),
    (record(STREAM_END, 1), set()),
    (record(STREAM_END, 3, flags=IN_ORDER), {"cut"}),
    (record(CHUNK_END, 1), {"cut"}),
], ids=["in order", "cut", "untold", "after a gap", "missing"])
def test_the_ending_is_written_before_it_is_acknowledged(network, last, expected):
    network.collector()
    folder = network.site.output / "mock/s"
    with MockSender(network.site.address) as sender:
        sender.send(record(), last).wait_for(2)
        assert endings(folder) == expected and not list(folder.rglob("*.unfinished"))


@pytest.mark.parametrize("mishap", ["the sender leaves", "the collector is killed"])
def test_a_stream_that_goes_on_can_still_end_in_order(network, mishap):
    collector, folder = network.collector(), network.site.output / "mock/s"
    with MockSender(network.site.address) as sender:
        sender.send(record()).wait_for(1)
        if "killed" in mishap:
            collector.kill()
            collector.close()
            assert not endings(folder) and list(folder.rglob("*.unfinished"))
            network.collector()
    if "leaves" in mishap:
        wait_until(lambda: not collector.status()["senders"], "the connection to end")
        assert endings(folder) == {"cut"}
    for _ in range(2):  # the second time, as if the acknowledgement had been lost
        with MockSender(network.site.address) as sender:
            sender.send(record(STREAM_END, 1, flags=IN_ORDER)).wait_for(1)
        assert endings(folder) == {"in_order"}


def test_a_service_that_stops_cuts_its_running_sessions(network, sandbox, start_service,
                                                        start_daemon):
    network.collector()
    service = start_service(network.site.sender_config())
    daemon = start_daemon(config=service.config)
    finished, running = daemon.trace(*channel()), daemon.trace(*channel())
    settle(running, sandbox)
    finished.destroy()
    service.close()
    assert endings(network.site.folder(finished)) == {"in_order"}
    assert endings(network.site.folder(running)) == {"cut"}


def test_each_time_that_a_tracer_was_switched_off_is_journalled_once(network):
    network.collector()
    gaps = [(SWITCHED_OFF, 5, 9, 0, 1), (SWITCHED_OFF, 5, 9, 0, 1), (SWITCHED_OFF, 20, 30, 0, 2)]
    with MockSender(network.site.address) as sender:
        sender.send(*(record(FLUSH, number, packets=0, later_losses=[gap, (99, 0, 0, 1, 1)])
                      for number, gap in enumerate(gaps))).wait_for(3)
    journal = (network.site.output / "mock/s/ust/d/.chan_0.journal").read_text()
    assert [json.loads(line) for line in journal.splitlines()[1:]] == [
        {"type": "loss", "cause": "switched_off", "begin": begin, "end": end, "events": 0,
         "packets": 0} for begin, end in ((5, 9), (20, 30))]
