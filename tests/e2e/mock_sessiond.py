# SPDX-License-Identifier: GPL-2.0-only
"""The session daemon's end of the 2.13 consumer protocol, for messages that it would never send."""
import os
import socket
import struct
import uuid
from enum import IntEnum

from support import PAGE
from tests.harness import DEADLINE
from tests.harness.sessiond import SANITIZER_REPORT

MESSAGE_SIZE = 12690
NONE = 2**64 - 1
READY, RELAY_FAILED, CHUNK_EXISTS, CHUNK_UNKNOWN = 100, 117, 126, 128


class Command(IntEnum):
    ADD_RELAYD_SOCKET = 4
    DESTROY_RELAYD = 5
    DATA_PENDING = 6
    ASK_CHANNEL_CREATION = 7
    GET_CHANNEL = 8
    DESTROY_CHANNEL = 9
    PUSH_METADATA = 10
    CLOSE_METADATA = 11
    SETUP_METADATA = 12
    FLUSH_CHANNEL = 13
    SNAPSHOT_CHANNEL = 14
    DISCARDED_EVENTS = 17
    LOST_PACKETS = 18
    CLEAR_QUIESCENT_CHANNEL = 19
    SET_CHANNEL_MONITOR_PIPE = 20
    ROTATE_CHANNEL = 21
    INIT = 22
    CREATE_TRACE_CHUNK = 23
    CLOSE_TRACE_CHUNK = 24
    TRACE_CHUNK_EXISTS = 25
    CLEAR_CHANNEL = 26
    OPEN_CHANNEL_PACKETS = 27


# Offset, format and a valid value.
CHANNEL_FIELDS = {
    "packet_size": (4, "Q", PAGE), "packet_count": (12, "Q", 4), "output": (41, "i", 1),
    "kind": (45, "i", 0), "folder": (57, "4096s", b""), "name": (4153, "256s", b"chan"),
    "uid": (4409, "I", os.geteuid()), "gid": (4413, "I", os.getegid()), "relay": (4417, "Q", NONE),
    "key": (4425, "Q", 1), "has_chunk": (4433, "B", 1), "chunk": (4434, "Q", 0),
    "monitored": (4482, "I", 1), "shm_prefix": (8594, "4096s", b""),
}


def message(command, *fields):
    data = bytearray(MESSAGE_SIZE)
    for offset, form, value in ((0, "I", command), *fields):
        struct.pack_into(f"<{form}", data, offset, value)
    return data


class MockSessiond:
    """Starts a consumer and shakes hands with it."""

    def __init__(self, sandbox, consumer):
        folder = sandbox.home() / ".lttng/ustconsumerd64"
        folder.mkdir(parents=True)
        if os.geteuid() == 0:
            sandbox.outside("/run/lttng/ustconsumerd64").mkdir(parents=True)
        self.log_file = folder / "log"
        with socket.create_server(str(folder / "error"), family=socket.AF_UNIX) as listener, \
                open(self.log_file, "w") as log:
            self.popen = sandbox.start(
                [consumer, "", "-u", "--consumerd-cmd-sock", folder / "command",
                 "--consumerd-err-sock", folder / "error", "--group", "tracing"],
                env={"NUMADRAIN_CONFIG": os.devnull}, stderr=log)
            listener.settimeout(DEADLINE)
            self.errors = listener.accept()[0]
        self.errors.settimeout(DEADLINE)
        assert self.errors.recv(4) == struct.pack("<i", READY)
        self.commands, self.metadata = (self._connect(folder / "command") for _ in range(2))
        assert self.status(Command.INIT, (4, "16s", uuid.uuid4().bytes)) == 0

    @property
    def log(self):
        return self.log_file.read_text(errors="replace")

    def close(self):
        """Returns the consumer's exit status."""
        for connection in (self.commands, self.metadata, self.errors):
            connection.close()
        status = self.popen.wait(DEADLINE)
        assert not SANITIZER_REPORT.search(self.log), self.log
        return status

    def send(self, command, *fields):
        self.commands.sendall(message(command, *fields))

    def receive(self, form="i"):
        data = b""
        while missing := struct.calcsize(f"<{form}") - len(data):
            part = self.commands.recv(missing)
            assert part, f"the consumer hung up:\n{self.log}"
            data += part
        return struct.unpack(f"<{form}", data)[0]

    def status(self, command, *fields):
        self.send(command, *fields)
        return self.receive()

    def create_chunk(self, descriptors):
        assert self.status(Command.CREATE_TRACE_CHUNK, (284, "Q", 1), (292, "B", 1),
                           (293, "I", os.geteuid()), (297, "I", os.getegid())) == 0
        socket.send_fds(self.commands, [b"\0"], descriptors)
        return self.receive()

    def add_relay_socket(self, relay, kind, connection, minor=13):
        assert self.status(Command.ADD_RELAYD_SOCKET, (4, "Q", relay), (12, "I", kind),
                           (16, "I", 2), (20, "I", minor), (24, "B", 1)) == 0
        socket.send_fds(self.commands, [b"\0"], [connection.fileno()])
        return self.receive()

    def close_chunk(self):
        code = self.status(Command.CLOSE_TRACE_CHUNK, (29, "Q", 2))
        assert self.receive(f"{self.receive('I')}s") == b"\0"
        return code

    def ask_channel(self, **changes):
        self.send(Command.ASK_CHANNEL_CREATION,
                  *((offset, form, changes.get(name, value))
                    for name, (offset, form, value) in CHANNEL_FIELDS.items()))
        return self.receive("i12x")

    def offer_metadata(self, key, offset, length, version=0):
        return self.status(Command.PUSH_METADATA, (4, "Q", key), (12, "Q", offset),
                           (20, "Q", length), (28, "Q", version))

    def push_metadata(self, key, offset, text, version=0):
        refusal = self.offer_metadata(key, offset, len(text), version)
        if refusal:
            return refusal
        self.commands.sendall(text)
        return self.receive()

    @staticmethod
    def _connect(path):
        connection = socket.socket(socket.AF_UNIX)
        connection.settimeout(DEADLINE)
        connection.connect(str(path))
        return connection
