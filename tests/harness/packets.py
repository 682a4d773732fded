# SPDX-License-Identifier: GPL-2.0-only
"""The packets of LTTng-UST stream files, and the index files that list them."""
import os
import struct
from pathlib import Path
from typing import NamedTuple

HEADER_SIZE = 84
PER_CHANNEL_HEADER_SIZE = 80  # without a CPU

_MAGIC = 0xC1FC1FC1
_HEADER = struct.Struct("=I16xIQQQQQQQ4x")
_INDEX_ENTRY = struct.Struct(">9Q")
_INDEX_HEADER = struct.pack(">4I", 0xC1F1DCC1, 1, 1, _INDEX_ENTRY.size)


class Packet(NamedTuple):
    """In the order of an index entry."""

    offset: int
    packet_bits: int
    content_bits: int
    begin: int
    end: int
    discarded: int
    stream_class: int
    cpu: int
    sequence: int


def stream_files(folder: Path) -> list[Path]:
    """What a reader takes for streams: every visible file beside a metadata file."""
    return sorted(path for metadata in folder.rglob("metadata")
                  for path in metadata.parent.iterdir()
                  if path != metadata and not path.is_dir() and not path.name.startswith("."))


def read_packets(stream: Path) -> list[Packet]:
    """Fails unless the file is whole packets from end to end."""
    packets = []
    with open(stream, "rb") as file:
        offset, size = 0, stream.stat().st_size
        while offset + HEADER_SIZE <= size:
            magic, stream_class, cpu, begin, end, content, padded, sequence, discarded = \
                _HEADER.unpack(os.pread(file.fileno(), HEADER_SIZE, offset))
            assert magic == _MAGIC and PER_CHANNEL_HEADER_SIZE * 8 <= content <= padded, \
                f"{stream}: no packet at byte {offset} of {size}"
            packets.append(Packet(offset, padded, content, begin, end, discarded, stream_class,
                                  cpu, sequence))
            offset += padded // 8
    assert offset == size, f"{stream}: the packets end at byte {offset} of {size}"
    return packets


def index_of(stream: Path) -> Path:
    return stream.parent / "index" / f"{stream.name}.idx"


def read_index(stream: Path) -> list[Packet]:
    data = index_of(stream).read_bytes()
    entries = data.removeprefix(_INDEX_HEADER)
    assert entries != data and len(entries) % _INDEX_ENTRY.size == 0, f"{stream}: malformed index"
    return [Packet(*fields) for fields in _INDEX_ENTRY.iter_unpack(entries)]


def check_indexes(folder: Path) -> None:
    """Each stream file's index lists exactly its packets, and their numbers rise."""
    streams = stream_files(folder)
    assert streams, f"{folder} has no stream files"
    for stream in streams:
        packets, index = read_packets(stream), read_index(stream)
        assert index == packets, f"{stream}: the index has {index}, but the file {packets}"
        numbers = [packet.sequence for packet in packets]
        assert numbers == sorted(set(numbers)), f"{stream}: packets are numbered {numbers}"
