# SPDX-License-Identifier: GPL-2.0-only
"""A packet of any size reaches the collector, which holds only parts of it at a time."""
import random
import socket
import struct

import pytest

from stalls import MIB
from support import is_sanitized, kibibytes, wait_for_message
from tests.harness import DEADLINE, check_indexes, stream_files, wait_until
from tests.harness.mock_sender import (DURABLE, IN_PAGES, INDEXED, PAGE, WELCOME, MockSender, block,
                                       record)

pytestmark = pytest.mark.own

LARGE = "--subbuf-size=128M", "--num-subbuf=2"


def fill_a_large_packet(daemon, sandbox):
    session = daemon.trace(*LARGE)
    return session, sandbox.emit(events=1150, size=60_000, pin=True)


def test_a_sub_buffer_larger_than_either_reserve(network, sandbox):
    collector = network.collector("reserve: 8MiB")
    daemon = network.sender("reserve: 8MiB", compression="lz4")
    session, emitted = fill_a_large_packet(daemon, sandbox)
    session.destroy()
    network.wait_for_delivery()

    # babeltrace2 would take a minute to print this much.
    folder = network.site.folder(session)
    check_indexes(folder)
    assert max(stream.stat().st_size for stream in stream_files(folder)) > emitted.bytes > 64 * MIB
    assert daemon.messages() == collector.messages() == []
    if not is_sanitized(collector.process):
        assert kibibytes(collector.process, "VmHWM") < 40 << 10


@pytest.mark.parametrize("compression", [0, 1])
def test_parts_make_one_packet(network, compression):
    network.collector("reserve: 1MiB")
    bodies = [random.Random(seed).randbytes(2 * MIB) for seed in range(3)]
    stream = network.site.output / "mock/s/ust/d/chan_0"

    def packet(number):
        body = bodies[number]
        if compression:  # in blocks that do not end where parts do
            body = b"".join(block(len(piece), piece) for at in range(0, len(body), 100_000)
                            for piece in [body[at:at + 100_000]])
        return record(number=number, body=body, body_size=2 * MIB // PAGE, flags=IN_PAGES,
                      content=INDEXED, file_limits=(5 * MIB, 0))

    first, second = (stream.with_name(f"chan_0_{number}") for number in (0, 1))
    with MockSender(network.site.address, version=2, compression=compression) as sender:
        sender.send(packet(0), packet(1)[:-1000]).wait_for(1)
        wait_until(lambda: first.stat().st_size > 3 * MIB, "most of a packet to be written")
    wait_until(lambda: first.stat().st_size == 2 * MIB, "the broken packet to be cut off")

    with MockSender(network.site.address, version=2, compression=compression) as sender:
        sender.send(*map(packet, range(3))).wait_for(3)
    assert first.read_bytes() == bodies[0] + bodies[1] and second.read_bytes() == bodies[2]
    index = (stream.parent / "index/chan_0_0.idx").read_bytes()[16:]
    assert [entry[:2] for entry in struct.iter_unpack(">9Q", index)] == [
        (0, 16 * MIB), (2 * MIB, 16 * MIB)]


def test_a_collector_of_version_1_gets_all_but_the_large_packets(network, sandbox):
    daemon = network.sender()
    session, _ = fill_a_large_packet(daemon, sandbox)
    session.destroy()
    host, port = network.site.address.split(":")
    with socket.create_server((host, int(port))) as server:
        server.settimeout(DEADLINE)
        with server.accept()[0] as connection, connection.makefile("rb") as records:
            records.read(288)
            connection.sendall(struct.pack("<IIQ", WELCOME, 0, 1))
            count = kind = 0
            while kind != 5:
                head_size, kind, _, body_size = struct.unpack("<HBBI", records.read(8))
                assert body_size <= 64 * MIB
                records.read(head_size - 8 + body_size)
                count += kind != 1
                connection.sendall(struct.pack("<IIQ", DURABLE, 0, count))
    wait_for_message(daemon, "until it is upgraded")
