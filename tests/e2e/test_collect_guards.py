# SPDX-License-Identifier: GPL-2.0-only
"""The collector trusts no sender."""
import os
import random
from contextlib import ExitStack

import pytest

from support import files_under, is_sanitized, kibibytes
from tests.harness import wait_until
from tests.harness.accounts import journalled
from tests.harness.collector import Collector
from tests.harness.mock_sender import (CHUNK_END, ERASES, FLUSH, INCIDENT, INDEXED, PACKET, PAGE,
                                       STREAM_END, WELCOME, MockSender, backlog, block, hello,
                                       record)

pytestmark = pytest.mark.own

MIB = 1 << 20
# A zstd frame of one block that repeats a byte 128 Ki times.
BOMB = bytes.fromhex("28b52ffd0058") + (1 | 1 << 1 | 128 << 13).to_bytes(3, "little") + b"x"

OFFENCES = [
    (b"GET / HTTP/1.0\r\n\r\n", "not a numadrain sender"),
    (b"\x16\x03\x01\x02\x00", "it speaks TLS"),
    (hello(version=0), "version 0"),
    (hello(compression=9), "compression 9"),
    (hello(version=2) + backlog(0, 0), "kind 7"),
    (hello(version=3) + backlog(0, 0, head_size=2000), "its backlog has the wrong size"),
    *((hello(name), "not a host name") for name in (b"", b"..", b"a/b", b".state", b"x" * 256)),
    *((hello() + record(**fields), cause) for fields, cause in [
        ({"kind": 9}, "kind 9"),
        ({"kind": INCIDENT, "facts": (5,) * 7}, "incident 5"),
        ({"head_size": 60000}, "head has 60000 bytes"),
        ({"head_size": 12}, "head has 12 bytes"),
        ({"body_size": 65 * MIB}, "over the limit of 64 MiB"),
        ({"body": b""}, "a body of 0 bytes"),
        ({"kind": FLUSH, "body": b"x"}, "a body of 1 bytes"),
        ({"names_end": b"x"}, "names do not end"),
        ({"domain": 200}, "domain 200"),
        ({"content": 3}, "pages have an impossible place"),
        ({"domain": 2, "content": 3, "file_limits": (PAGE, 0)}, "pages have an impossible place"),
        ({"number": 2 ** 64 - 1}, "cannot follow"),
        ({"losses": [(99, 0, 0, 1, 0)]}, "cause 99"),
        ({"losses": [(0, 0, 0, 1, 0)] * 9}, "no room for its 9 losses"),
        ({"session": b".."}, "begins with a dot"),
        ({"session": b"a/../../../out"}, "cannot be a session's name"),
        ({"session": b"s" * 201}, "over 200 bytes"),
        ({"chunk": b".."}, "cannot be a chunk's name"),
        ({"directory": b"a/../../../../../out"}, "cannot be a folder's name"),
        ({"directory": b"/out"}, "cannot be a folder's name"),
        ({"directory": b"a/" * 9}, "over 8 parts"),
        ({"name": b"a/../../out"}, "cannot be a stream's name"),
        ({"name": b".origin"}, "begins with a dot"),
        ({"name": b""}, "cannot be a stream's name"),
        ({"kind": CHUNK_END, "number": 1, "directory": b"../../out"}, "cannot be a folder's name"),
        ({"kind": CHUNK_END, "number": 10 ** 9}, "cannot have part"),
    ]),
    *((hello(compression=compression) + record(body=body, body_size=PAGE), cause)
      for compression, body, cause in [
        (2, block(PAGE, BOMB), "does not decompress to the 4096 bytes"),
        (1, block(PAGE, b"\xff" * 100), "does not decompress"),
        (2, block(2 * PAGE, BOMB), "where up to 4096 fit"),
        (2, block(0, b""), "a block of 0 bytes"),
    ]),
]


def refusals(collector):
    return [line for line in collector.messages() if line.startswith("refusing ")]


def test_each_offence_is_refused_with_its_cause(network):
    collector = network.collector("reserve: 16MiB")
    for offence, cause in OFFENCES:
        with MockSender(network.site.address, offence) as sender:
            assert cause in sender.refusal()
    wait_until(lambda: all(cause in "\n".join(refusals(collector)) for _, cause in OFFENCES),
               "a line for each cause")
    assert collector.status()["refused"] == len(OFFENCES)
    assert not list(network.site.output.iterdir())

    with MockSender(network.site.address, compression=2) as sender:
        sender.send(record(body=block(128 << 10, BOMB), body_size=128 << 10)).wait_for(1)
    assert (network.site.output / "mock/s/ust/d/chan_0").read_bytes() == b"x" * (128 << 10)


def test_damaged_records_stay_within_the_senders_folder(network, sandbox):
    collector, dice = network.collector(), random.Random(1)
    before = set(sandbox.folder.iterdir())
    for _ in range(150):
        records = [bytearray(each) for each in (
            record(content=INDEXED, losses=[(1, 5, 9, 3, 0)], chunk=b"c"), record(FLUSH, 1),
            record(STREAM_END, 2), record(CHUNK_END, 1, chunk=b"c", directory=b"archives/c"))]
        for _ in range(dice.randint(1, 4)):
            victim = dice.choice(records)
            victim[dice.randrange(min(len(victim), 230))] = dice.choice(b"\0\1\2./\xff")
        with MockSender(network.site.address) as sender:
            assert sender.send(*records).reply()[0] == WELCOME
    wait_until(lambda: not collector.status()["senders"], "the connections to end")
    assert collector.status()["streams"] == []
    assert [path.name for path in network.site.output.iterdir()] == ["mock"]
    assert set(sandbox.folder.iterdir()) == before


def test_repeats_are_dropped_and_gaps_counted(network):
    network.collector()
    lost = [(1, 5, 9, 3, 0)]
    for numbers in ([0, 1], [0, 1, 2], [1, 2, 5]):
        with MockSender(network.site.address, version=7) as sender:
            assert sender.reply() == (WELCOME, 3, "")
            sender.send(*(record(number=number, losses=lost) for number in numbers))
            sender.wait_for(len(numbers))
    folder = network.site.output / "mock/s"
    assert (folder / "ust/d/chan_0").read_bytes()[:4 * PAGE:PAGE] == bytes([0, 1, 2, 5])
    assert journalled(folder) == {"reserve_full": 3}
    assert journalled(folder, "packets") == {"relay_failed": 2}


def test_a_chunk_ends_with_its_last_part_and_only_for_its_sender(network):
    network.collector()
    ours, theirs = (network.site.output / name / "s/ust/d/chan_0" for name in ("mock", "other"))
    with ExitStack() as stack:
        first, second, other = (stack.enter_context(MockSender(network.site.address, **keys))
                                for keys in ({}, {"link": 1}, {"name": b"other"}))
        other.send(record()).wait_for(1)
        first.send(record(), record(STREAM_END, 1), record(CHUNK_END, 2, flags=ERASES)).wait_for(3)
        assert ours.exists()
        second.send(record(CHUNK_END, 2, stream=1, flags=ERASES)).wait_for(1)
        first.send(record()).wait_for(4)
        assert not ours.exists() and theirs.exists()


def test_connections_are_limited(network):
    collector = network.collector(max_connections=3)
    with ExitStack() as stack:
        for said in (b"", hello(), hello(link=1) + record()[:-100]):
            stack.enter_context(MockSender(network.site.address, said))
        with MockSender(network.site.address) as extra:
            assert extra.reply() is None
    assert "max_connections is 3" in wait_until(collector.messages, "a warning")[0]
    wait_until(lambda: not collector.status()["senders"], "the connections to end")
    assert all(node["reserve_used_bytes"] == 0 for node in collector.status()["nodes"])


def test_a_link_that_calls_again_replaces_its_half_open_connection(network):
    collector = network.collector()
    with MockSender(network.site.address) as old:
        old.send(record()).wait_for(1)
        with MockSender(network.site.address) as new:
            new.send(record(number=1)).wait_for(1)
    assert not any("sent next to nothing" in line for line in collector.messages())


@pytest.mark.parametrize("kind", [PACKET, FLUSH, STREAM_END])
def test_a_file_that_cannot_be_made_is_refused(network, kind):
    network.collector()
    with MockSender(network.site.address) as sender:
        sender.send(record(kind, content=INDEXED, name=b"index"))
        assert "creating index" in sender.refusal()


def test_a_host_that_hoards_leaves_room_for_others(network):
    collector = network.collector("reserve: 128MiB")
    with ExitStack() as stack:
        for link, size in enumerate([32, 32, 16, 16, 8, 8, 4, 2, 1, 1, 1]):
            hoarder = stack.enter_context(MockSender(network.site.address, link=link))
            assert hoarder.send(record(stream=link, body_size=size * MIB)).reply()[0] == WELCOME
        other = stack.enter_context(MockSender(network.site.address, name=b"other"))
        other.send(record(body=bytes(16 * MIB))).wait_for(1)
        assert refusals(collector) == []  # none had to time out first


def test_a_stream_opens_again_on_its_own_disk(network, sandbox):
    disks = [sandbox.folder / name for name in ("one", "two")]
    for disk in disks:
        disk.mkdir()
    network.collector(f"disks: [{disks[0]}, {disks[1]}]")
    for number in range(4):
        with MockSender(network.site.address) as sender:
            sender.send(record(number=number, file_limits=(PAGE, 3))).wait_for(1)
    assert sorted(len(files_under(disk)) for disk in disks) == [0, 3]


def test_any_number_of_streams_fit_in_few_descriptors(network, sandbox):
    streams = 150
    config = network.site.collector_config(max_connections=1)
    limited = ["setpriv", "--bounding-set=-sys_resource", "--inh-caps=-sys_resource"]
    wrapper = limited if os.geteuid() == 0 else []
    with Collector(sandbox, config, wrapper=["prlimit", "--nofile=128", *wrapper]) as collector:
        with MockSender(network.site.address) as sender:
            sender.send(*(record(number=number, stream=stream, name=b"c%d" % stream)
                          for number in (0, 1) for stream in range(streams))).wait_for(2 * streams)
            assert collector.messages() == []
            assert len(collector.status()["streams"]) < 20
            if not is_sanitized(collector.process):
                assert kibibytes(collector.process, "VmHWM") < 32 << 10
    files = files_under(network.site.output / "mock/s/ust/d")
    assert len(files) == streams and {file.read_bytes()[::PAGE] for file in files} == {b"\0\1"}
