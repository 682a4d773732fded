# SPDX-License-Identifier: GPL-2.0-only
"""Malformed and unusual messages get an answer, and the consumer serves the next one."""
import os
import random
import re
import socket

import pytest

from mock_sessiond import (CHUNK_EXISTS, CHUNK_UNKNOWN, MESSAGE_SIZE, NONE, Command, MockSessiond,
                           message)
from support import PAGE, files_under, metadata_text
from tests.harness import wait_until

METADATA = {"kind": 1, "name": b"metadata", "key": 2}


@pytest.fixture
def mock(sandbox, consumer):
    mock = MockSessiond(sandbox, consumer)
    yield mock
    if mock.popen.poll() is None:
        assert mock.status(Command.DATA_PENDING, (4, "Q", 99)) == 0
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
    data = message(Command.TRACE_CHUNK_EXISTS)
    for start in range(0, MESSAGE_SIZE, 1001):
        mock.commands.sendall(data[start:start + 1001])
    assert mock.receive() == CHUNK_UNKNOWN


@pytest.mark.own
@pytest.mark.parametrize("number", [0, 2, 3, 15, 28, 2**32 - 1])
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
    wait_until(lambda: mock.status(Command.DATA_PENDING) == 0, "the metadata to be written")
    assert metadata_text(chunk) == text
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
    replies = {Command.ASK_CHANNEL_CREATION: "i12x", Command.DISCARDED_EVENTS: "Q",
               Command.LOST_PACKETS: "Q", Command.CLOSE_TRACE_CHUNK: "i5x"}
    commands = sorted(set(Command) - {Command.SET_CHANNEL_MONITOR_PIPE, Command.CREATE_TRACE_CHUNK,
                                      Command.ADD_RELAYD_SOCKET})
    for command in dice.choices(commands, k=200):
        mock.send(command, (4, f"{MESSAGE_SIZE - 4}s", dice.randbytes(MESSAGE_SIZE - 4)))
        mock.receive(replies.get(command, "i"))
    assert mock.push_metadata(metadata, 0, b"text") == 0


@pytest.mark.own
def test_a_message_cut_short_is_reported(mock, chunk, metadata):
    assert mock.push_metadata(metadata, 0, b"text") == 0
    mock.commands.sendall(message(Command.DATA_PENDING)[:100])
    assert mock.close() in (0, 1)
    assert "numadrain: error: " in mock.log
    assert metadata_text(chunk) == "text"
