# SPDX-License-Identifier: GPL-2.0-only
"""A sender written from docs/protocol.md. It pins the layouts, and can break each rule."""
import socket
import struct
from contextlib import suppress
from typing import Any, Optional, Sequence

from .waiting import DEADLINE

HEARTBEAT, PACKET, FLUSH, STREAM_END, CHUNK_END, INCIDENT, BACKLOG = range(1, 8)
WELCOME, DURABLE, REFUSAL = range(1, 4)
RESTARTS, ERASES, IN_ORDER, CUT, IN_PAGES = (1 << bit for bit in range(5))
METADATA, PACKETS, INDEXED = range(3)
PAGE = 4096


def hello(name: bytes = b"mock", version: int = 1, link: int = 0, compression: int = 0,
          run: bytes = b"run") -> bytes:
    return struct.pack("<8sIHH16s256s", b"NDRELAY\n", version, link, compression, run, name)


def record(kind: int = PACKET, number: int = 0, body: Optional[bytes] = None,
           body_size: Optional[int] = None, head_size: Optional[int] = None,
           packets: Optional[int] = None, flags: int = 0, stream: int = 0, chunk_id: int = 0,
           domain: int = 0, content: int = PACKETS, losses: Sequence[Sequence[int]] = (),
           session: bytes = b"s", chunk: bytes = b"", directory: bytes = b"d",
           name: bytes = b"chan_0", names_end: bytes = b"\0", file_limits: Sequence[int] = (0, 0),
           facts: Sequence[int] = (0,) * 7, later_losses: Sequence[Sequence[int]] = (),
           session_id: int = 0) -> bytes:
    if body is None:
        body = bytes([number % 256]) * PAGE if kind == PACKET else b""
    if packets is None:
        packets = 0 if kind == CHUNK_END else number
    rest = (struct.pack("<16sQQIIQQBBHI5Q7Q", b"origin", session_id, chunk_id, domain, stream,
                        number, packets, content, len(losses), 0, 0, PAGE, 4, 0, *file_limits,
                        *facts)
            + b"".join(struct.pack("<5Q", *loss) for loss in losses)
            + b"\0".join([session, chunk, directory, name]) + names_end
            + b"".join(struct.pack("<5Q", *loss) for loss in later_losses))
    return struct.pack("<HBBI", 8 + len(rest) if head_size is None else head_size, kind, flags,
                       len(body) if body_size is None else body_size) + rest + body


def backlog(spooled: int, limit: int, head_size: int = 24) -> bytes:
    return struct.pack("<HBBIQQ", head_size, BACKLOG, 0, 0, spooled, limit)


def block(size: int, packed: bytes) -> bytes:
    return struct.pack("<II", size, len(packed)) + packed


class MockSender:
    def __init__(self, address: str, greeting: Optional[bytes] = None, **keys: Any) -> None:
        host, port = address.rsplit(":", 1)
        self.socket = socket.create_connection((host, int(port)), DEADLINE)
        self._replies = self.socket.makefile("rb")
        self.send(hello(**keys) if greeting is None else greeting)

    def __enter__(self) -> "MockSender":
        return self

    def __exit__(self, *exception: object) -> None:
        self._replies.close()
        self.socket.close()

    def send(self, *records: bytes) -> "MockSender":
        with suppress(ConnectionError):  # the refusal is still there to read
            self.socket.sendall(b"".join(records))
        return self

    def reply(self) -> Optional[tuple[int, int, str]]:
        """None once the collector has hung up."""
        try:
            header = self._replies.read(16)
        except ConnectionResetError:
            return None
        if not header:
            return None
        kind, size, value = struct.unpack("<IIQ", header)
        return kind, value, self._replies.read(size).decode(errors="replace")

    def wait_for(self, count: int) -> None:
        while (reply := self.reply()) != (DURABLE, count, ""):
            assert reply and reply[0] != REFUSAL, reply

    def refusal(self) -> str:
        """The text, which must be the last that the collector says."""
        replies = list(iter(self.reply, None))
        assert replies and replies[-1][0] == REFUSAL, replies
        return replies[-1][2]
