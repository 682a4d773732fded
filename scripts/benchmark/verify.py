# SPDX-License-Identifier: GPL-2.0-only
"""Checks gigabytes of emit's events in seconds, where babeltrace2 would take minutes.

All events of a run have one size, so a packet is an array of them, broken only where the tracer
wrote a long header."""
import os
import subprocess
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Iterator

import numpy
from numpy.typing import NDArray

from tests.harness import Emitted, check_indexes, read_packets, stream_files
from tests.harness.packets import HEADER_SIZE

_SHORT_HEADER, _LONG_HEADER = 6, 14
_LONG_HEADER_ID = 0xFFFF
_FIXED_FIELDS = 20
_FILLER = ord("x")


@dataclass(frozen=True)
class Span:
    """One thread's events in one packet."""

    thread: int
    first: int
    last: int
    count: int


def check_trace(folder: Path, emitted: Emitted, lost: int) -> int:
    """Fails unless emitted = stored + lost. Returns the bytes of the events stored."""
    stored = sum(span.count for spans in _read(folder, emitted).values() for span in spans)
    assert stored + lost == emitted.events, \
        f"{folder}: {emitted.events} events emitted, but {stored} stored and {lost} reported lost"
    check_indexes(folder)
    return stored * _event_size(emitted)


def check_overwritten_trace(folder: Path, emitted: Emitted) -> int:
    """Nobody counts the events of an overwritten packet. Returns the bytes of those stored."""
    stored = sum(span.count for spans in _read(folder, emitted).values() for span in spans)
    assert stored < emitted.events, f"{folder}: packets are reported lost, but no event is missing"
    check_indexes(folder)
    return stored * _event_size(emitted)


def check_channels(folder: Path, emitted: Emitted, lost: int) -> None:
    """Fails unless emitted = stored + lost in each channel by itself."""
    stored: dict[str, int] = defaultdict(int)
    for file in stream_files(folder):
        stored[file.name.rpartition("_")[0]] += sum(
            span.count for span in _read_stream(file, emitted))
    for channel, count in stored.items():
        assert count + lost == emitted.events, \
            f"{folder}: {emitted.events} events emitted, but {channel} has {count} and lost {lost}"
    check_indexes(folder)


def check_snapshot(folder: Path, emitted: Emitted, at_least: int) -> None:
    """Fails unless it has each thread's last events, with no gap, in `at_least` bytes."""
    threads = _read(folder, emitted)
    for thread, count in enumerate(emitted.threads):
        spans = threads[thread]
        stored = sum(span.count for span in spans)
        assert stored * _event_size(emitted) >= at_least, \
            f"{folder}: only {stored} events of thread {thread}"
        assert (spans[0].first, spans[-1].last) == (count - stored, count - 1), \
            f"{folder}: not the last {stored} events of thread {thread}"


def events_before_loss(folder: Path, emitted: Emitted) -> int:
    """In the thread that lost one first."""
    def unbroken(spans: list[Span]) -> int:
        count = 0
        for span in spans:
            if span.last != count + span.count - 1:
                break
            count += span.count
        return count

    threads = _read(folder, emitted)
    return min(unbroken(threads[thread]) for thread in range(len(emitted.threads)))


def _event_size(emitted: Emitted) -> int:
    return emitted.bytes // emitted.events


def _read(folder: Path, emitted: Emitted) -> dict[int, list[Span]]:
    """Each thread's spans, in order. The threads must have been pinned."""
    _check_opens(folder)
    threads: dict[int, list[Span]] = defaultdict(list)
    with ThreadPoolExecutor() as pool:
        for spans in pool.map(lambda file: _read_stream(file, emitted), stream_files(folder)):
            for span in spans:
                threads[span.thread].append(span)
    for thread, spans in threads.items():
        spans.sort(key=lambda span: span.first)
        assert all(a.last < b.first for a, b in zip(spans, spans[1:])), \
            f"{folder}: events of thread {thread} are stored twice"
        assert thread < len(emitted.threads) and spans[-1].last < emitted.threads[thread], \
            f"{folder}: event {spans[-1].last} of thread {thread} was never emitted"
    return threads


def _check_opens(folder: Path) -> None:
    """babeltrace2 parses all metadata and indexes before it prints the first event."""
    with subprocess.Popen(["babeltrace2", folder], stdout=subprocess.PIPE,
                          stderr=subprocess.DEVNULL) as reader:
        assert reader.stdout
        line = reader.stdout.readline()
        reader.kill()
    assert b"emit:numbered" in line, f"babeltrace2 finds no event in {folder}"


def _read_stream(stream: Path, emitted: Emitted) -> list[Span]:
    spans = []
    with open(stream, "rb") as file:
        for packet in read_packets(stream):
            content = os.pread(file.fileno(), packet.content_bits // 8, packet.offset)
            where = f"{stream}: the packet at byte {packet.offset}"
            spans += [_check_events(events, emitted, where)
                      for events in _split(content, _event_size(emitted), where)]
    return spans


def _layout(size: int) -> "numpy.dtype[Any]":
    """An event behind a short header. `end` is its last byte."""
    return numpy.dtype({"names": ["id", "tag", "thread", "number", "filler_size", "end"],
                        "formats": ["u2", "u4", "u4", "u8", "u4", "u1"],
                        "offsets": [0, 6, 10, 14, 22, size - 1], "itemsize": size})


def _split(content: bytes, size: int, where: str) -> Iterator[NDArray[Any]]:
    """The packet's events, as arrays. Each long header begins a new one."""
    layout, offset = _layout(size), HEADER_SIZE
    while offset < len(content):
        if content[offset:offset + 2] == _LONG_HEADER_ID.to_bytes(2, "big"):
            offset += _LONG_HEADER - _SHORT_HEADER
        assert offset + size <= len(content), f"{where} ends within an event"
        events = numpy.frombuffer(content, layout, (len(content) - offset) // size, offset)
        long_headers = numpy.flatnonzero(events["id"][1:] == _LONG_HEADER_ID)
        count = int(long_headers[0]) + 1 if len(long_headers) else len(events)
        yield events[:count]
        offset += count * size


def _check_events(events: NDArray[Any], emitted: Emitted, where: str) -> Span:
    numbers, thread = events["number"], int(events["thread"][0])
    expected = {"tag": emitted.tag, "thread": thread, "end": _FILLER,
                "filler_size": _event_size(emitted) - _SHORT_HEADER - _FIXED_FIELDS}
    for name, value in expected.items():
        assert (events[name] == value).all(), f"{where} has an event with the wrong {name}"
    assert (numbers[1:] > numbers[:-1]).all(), f"{where} has events out of order"
    return Span(thread, int(numbers[0]), int(numbers[-1]), len(events))
