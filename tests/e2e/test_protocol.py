# SPDX-License-Identifier: GPL-2.0-only
"""Malformed and unusual messages get an answer, and the consumer serves the next one. Each
dialect is tried, with whichever liblttng-ust-ctl is installed."""
import os
import random
import re
import socket
import struct

import pytest

from mock_sessiond import (BUILT_DIALECT, CHUNK_EXISTS, CHUNK_UNKNOWN, DIALECTS, NONE, Command,
                           MockSessiond)
from support import PAGE, POSSIBLE_CPUS, files_under, metadata_text, stored_bytes
from tests.harness import LTTNG_MINOR, wait_until

METADATA = {"kind": 1, "name": b"metadata", "key": 2}


def only_in(*dialects):
    return pytest.mark.parametrize("dialect", dialects, indirect=True)


@pytest.fixture(params=DIALECTS, ids="2.{}".format)
def dialect(request):
    if request.param != BUILT_DIALECT and request.config.getoption("stock"):
        pytest.skip("needs numadrain")
    return request.param


@pytest.fixture
def mock(sandbox, consumer, dialect):
    mock = MockSessiond(sandbox, consumer, dialect)
    yield mock
    if mock.popen.poll() is None:
        assert mock.is_pending(99) == 0
        assert mock.close() == 0, mock.log
    else:
        assert mock.commands.fileno() < 0, f"the consumer quit:\n{mock.log}"


@pytest.fixture
def chunk(mock, sandbox):
    """The folder of session 0's chunk 0."""
    folder = sandbox.folder / "trace/ust"
    (folder / "index").mkdir(parents=True)
    descriptor = os.open(folder, os.O_RDONLY)
    assert mock.create_chunk([descriptor]) == 0
    os.close(descriptor)
    return folder


@pytest.fixture
def metadata(mock, chunk):
    """The key of a metadata channel that is being written."""
    assert mock.ask_channel(**METADATA) == 0
    assert mock.status(Command.SETUP_METADATA, (4, "Q", METADATA["key"])) == 0
    return METADATA["key"]


def close_and_wait(mock):
    assert mock.close_chunk() == 0
    wait_until(lambda: mock.status(Command.TRACE_CHUNK_EXISTS) == CHUNK_UNKNOWN, "the chunk to end")


def test_a_channel_that_is_never_fetched_is_freed(mock, chunk):
    assert mock.ask_channel() == 0
    assert mock.status(Command.TRACE_CHUNK_EXISTS) == CHUNK_EXISTS
    assert mock.status(Command.DESTROY_CHANNEL, (4, "Q", 1)) == 0


def test_a_message_that_comes_in_pieces(mock):
    data = mock.message(Command.TRACE_CHUNK_EXISTS)
    for start in range(0, len(data), 1001):
        mock.commands.sendall(data[start:start + 1001])
    assert mock.receive() == CHUNK_UNKNOWN


@pytest.mark.own
@pytest.mark.parametrize("number", [0, 2, 3, 15, 31, 2**32 - 1])
def test_an_unknown_command_is_refused_by_number(mock, number):
    assert mock.status(number) != 0
    assert "numadrain: error: " in mock.log


def test_unknown_keys_get_the_codes_that_the_daemon_forgives(mock):
    assert mock.offer_metadata(7, 0, 10) == 118
    assert mock.status(Command.SNAPSHOT_CHANNEL, (4108, "Q", NONE), (4116, "Q", 7)) == 119
    assert mock.status(Command.ROTATE_CHANNEL, (8, "Q", NONE), (16, "Q", 7)) == 119
    for command in (Command.GET_CHANNEL, Command.SETUP_METADATA, Command.DESTROY_RELAYD):
        assert mock.status(command, (4, "Q", 7)) != 0
    for command in (Command.DISCARDED_EVENTS, Command.LOST_PACKETS):
        mock.send(command, (12, "Q", 7))
        assert mock.receive("Q") == 0
    assert mock.close_chunk() == CHUNK_UNKNOWN


@pytest.mark.own
@pytest.mark.parametrize("field, value", [
    ("packet_size", 0), ("packet_size", 3 * PAGE), ("packet_size", 1 << 62),
    ("packet_count", 0), ("packet_count", 3), ("packet_count", 1 << 62),
    ("kind", 7), ("chunk", 5), ("relay", 3),
    ("name", b"x" * 256), ("name", b"../out"), ("folder", b"x" * 4096),
    ("shm_prefix", b"x" * 4096), ("shm_prefix", b"/no/such/folder/chan_"),
], ids=lambda value: str(value)[:24])
def test_a_bad_channel_is_refused_and_leaves_nothing(mock, chunk, field, value):
    assert mock.ask_channel(**{field: value}) != 0
    assert "numadrain: error: " in mock.log
    close_and_wait(mock)
    assert files_under(chunk.parent) == []


@pytest.mark.own
def test_a_missing_folder_is_reported_after_the_reply(mock, chunk):
    """No reply waits for a disk."""
    assert mock.ask_channel(**METADATA, folder=b"missing") == 0
    assert mock.status(Command.SETUP_METADATA, (4, "Q", METADATA["key"])) == 0
    assert mock.push_metadata(METADATA["key"], 0, b"text") == 0
    wait_until(lambda: re.search("numadrain: error: .*missing", mock.log), "the folder to be named")


@pytest.mark.own
@pytest.mark.parametrize("count", [0, 1, 3])
def test_a_chunk_without_its_folder_is_refused(mock, count):
    with open(os.devnull) as file:
        assert mock.create_chunk([file.fileno()] * count) != 0
    assert mock.status(Command.TRACE_CHUNK_EXISTS) == CHUNK_UNKNOWN


@pytest.mark.own
@pytest.mark.parametrize("minor, words", [(10, "protocol 2.10"), (13, "not an Internet one")])
def test_an_unusable_relay_is_refused(mock, minor, words):
    ours, theirs = socket.socketpair()
    with ours, theirs:
        assert mock.add_relay_socket(3, 1, theirs) != 0  # data before control
        assert mock.add_relay_socket(3, 0, theirs, minor) == 0
        assert mock.add_relay_socket(3, 1, theirs) != 0
    assert words in mock.log
    assert mock.status(Command.DESTROY_RELAYD, (4, "Q", 3)) != 0


@pytest.mark.own
def test_commands_for_the_other_kind_of_channel(mock, metadata):
    assert mock.ask_channel() == 0
    assert mock.status(Command.GET_CHANNEL, (4, "Q", metadata)) != 0
    assert mock.status(Command.SETUP_METADATA, (4, "Q", 1)) != 0
    assert mock.push_metadata(1, 0, b"text") != 0


@pytest.mark.own
@pytest.mark.parametrize("offset, length", [(0, 1 << 62), (1 << 62, 4), (NONE, 4)])
def test_metadata_of_an_absurd_extent_is_refused(mock, metadata, offset, length):
    if length == 4:
        assert mock.push_metadata(metadata, offset, b"text") != 0
    else:
        assert mock.offer_metadata(metadata, offset, length) != 0


@pytest.mark.parametrize("pushes, text", [
    ([(0, b"abcd", 0), (2, b"cdef", 0), (0, b"ab", 0)], "abcdef"),
    ([(0, b"abcd", 0), (0, b"wxyz", 1)], "wxyz"),
    ([(0, b"a" * 20_000, 0), (0, b"b", 1)], "b"),
    pytest.param([(0, b"wxyz", 1), (4, b"late", 0)], "wxyz", marks=pytest.mark.own),
    pytest.param([(0, b"abcd", 0), (4, b"ef", 1)], "abcdef", marks=pytest.mark.own),
    pytest.param([(3, b"def", 0), (0, b"abc", 0)], "abcdef", marks=pytest.mark.own),
], ids=["overlap", "new version", "shorter version", "old version", "new version without its start",
        "out of order"])
def test_metadata_fragments(mock, chunk, metadata, pushes, text):
    for offset, fragment, version in pushes:
        assert mock.push_metadata(metadata, offset, fragment, version) == 0
    wait_until(lambda: mock.is_pending() == 0, "the metadata to be written")
    assert metadata_text(chunk) == text
    assert ((chunk / "metadata").read_bytes() == text.encode()) == (mock.dialect >= 14)
    assert mock.status(Command.CLOSE_METADATA, (4, "Q", metadata)) == 0
    close_and_wait(mock)


@pytest.mark.own
def test_metadata_that_never_comes_is_reported(mock, chunk, metadata):
    assert mock.push_metadata(metadata, 0, b"abc") == 0
    assert mock.push_metadata(metadata, 6, b"ghi") == 0
    assert mock.close() == 0
    assert metadata_text(chunk) == "abc"
    assert re.search("numadrain: error: .*metadata", mock.log)


@pytest.mark.own
@pytest.mark.parametrize("seed", range(3))
def test_random_fields(mock, metadata, seed):
    assert mock.ask_channel() == 0
    dice = random.Random(seed)
    replies = {Command.ASK_CHANNEL_CREATION: f"{mock.code}12x", Command.DISCARDED_EVENTS: "Q",
               Command.LOST_PACKETS: "Q", Command.CLOSE_TRACE_CHUNK: f"{mock.code}5x",
               Command.DATA_PENDING: "i", Command.RECLAIM_SESSION_OWNER_ID: "I"}
    commands = sorted(set(Command) - {
        Command.SET_CHANNEL_MONITOR_PIPE, Command.CREATE_TRACE_CHUNK, Command.ADD_RELAYD_SOCKET,
        Command.GET_CHANNELS_MEMORY_USAGE, Command.RECLAIM_CHANNELS_MEMORY})
    size = mock.message_size - 4
    for command in dice.choices(commands, k=200):
        mock.send(command, (4, f"{size}s", dice.randbytes(size)))
        mock.receive(replies.get(command))
    assert mock.push_metadata(metadata, 0, b"text") == 0


@pytest.mark.own
def test_a_message_cut_short_is_reported(mock, chunk, metadata):
    assert mock.push_metadata(metadata, 0, b"text") == 0
    mock.commands.sendall(mock.message(Command.DATA_PENDING)[:100])
    assert mock.close() in (0, 1)
    assert "numadrain: error: " in mock.log
    assert metadata_text(chunk) == "text"


@pytest.mark.own
@only_in(13, 14)
def test_what_came_with_later_series_is_refused(mock, chunk):
    assert mock.status(Command.RECLAIM_SESSION_OWNER_ID) != 0
    assert f"LTTng 2.{mock.dialect} has no command 28" in mock.log
    if mock.dialect == 13 or LTTNG_MINOR >= 14:
        assert (mock.ask_channel(kind=2) == 0) == (mock.dialect == 14)


def watch_monitor(mock):
    reading, writing = os.pipe()
    assert mock.status(Command.SET_CHANNEL_MONITOR_PIPE) == 0
    socket.send_fds(mock.commands, [b"\0"], [writing])
    assert mock.receive() == 0
    os.close(writing)
    return open(reading, "rb")


@pytest.mark.own
@only_in(14, 15)
def test_samples_name_the_session_and_add_up_to_what_was_stored(mock, sandbox):
    """The timer never fires, so these are the samples of the flushes and of the channel's end."""
    folder = sandbox.folder / "ust"
    (folder / "index").mkdir(parents=True)
    (folder / "metadata").touch()
    descriptor = os.open(folder, os.O_RDONLY)
    assert mock.create_chunk([descriptor], session=5) == 0
    os.close(descriptor)
    with watch_monitor(mock) as pipe:
        assert mock.ask_channel(session=5, key=9, monitor_period=10**9) == 0
        for command in (Command.FLUSH_CHANNEL, Command.CLEAR_QUIESCENT_CHANNEL) * 2:
            assert mock.status(command, (4, "Q", 9)) == 0
            wait_until(lambda: mock.is_pending(5) == 0, "the packets to be stored")
        assert mock.status(Command.DESTROY_CHANNEL, (4, "Q", 9)) == 0
        samples = list(struct.iter_unpack("<5Q", pipe.read(3 * 40)))
    assert {sample[:2] for sample in samples} == {(9, 5)}
    assert sum(sample[4] for sample in samples) == stored_bytes(folder) > 0


def ask_about_memory(mock, command, keys, *fields):
    mock.send(command, (4, "Q", len(keys)), *fields)
    mock.commands.sendall(struct.pack(f"<{len(keys)}Q", *keys))
    assert mock.receive("B") == 0
    payload = mock.receive(f"{mock.receive('I')}s")
    entries = list(struct.iter_unpack("<3Q", payload[4:]))
    assert struct.unpack_from("<I", payload) == (len(entries),)
    return entries


@pytest.mark.own
@only_in(15)
def test_each_key_gets_its_memory_figures(mock, metadata):
    assert mock.ask_channel() == 0
    entries = ask_about_memory(mock, Command.GET_CHANNELS_MEMORY_USAGE, [7, 1, metadata])
    assert entries[0] == (7, 0, 0) and entries[-1] == (metadata, 0, 0)
    assert entries[1:-1] == [(1, 7 * PAGE, 7 * PAGE)] * POSSIBLE_CPUS


@pytest.mark.own
@only_in(15)
def test_the_end_of_a_reclaim_is_announced_once(mock, chunk):
    assert mock.ask_channel() == 0
    for token in (41, 42):
        entries = ask_about_memory(mock, Command.RECLAIM_CHANNELS_MEMORY, [1, 7], (22, "Q", token))
        assert entries == [(1, 0, 0)] * POSSIBLE_CPUS + [(7, 0, 0)]
        assert mock.is_pending() == 0
        assert mock.errors.recv(64) == struct.pack("<BQQB", 2, 9, token, 1)


@pytest.mark.own
def test_the_health_socket_follows_the_run_folder_from_2_14(sandbox, consumer, dialect):
    folder = sandbox.folder / "run/ustconsumerd64"
    folder.mkdir(parents=True)
    mock = MockSessiond(sandbox, consumer, dialect, {"LTTNG_RUNDIR": str(folder.parent)})
    assert (folder / "health").exists() == (dialect >= 14)
    assert mock.close() == 0


@pytest.mark.own
def test_a_service_takes_no_keeper_of_another_dialect(sandbox, consumer, dialect, start_service):
    service = start_service()
    mock = MockSessiond(sandbox, consumer, dialect, {"NUMADRAIN_CONFIG": str(service.config_file)})
    assert ("of another version" in mock.log) == (dialect != BUILT_DIALECT)
    assert mock.close() == 0
