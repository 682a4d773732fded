# SPDX-License-Identifier: GPL-2.0-only
"""The session daemon's end of the consumer protocol, in any dialect, for messages that it would
never send."""
import os
import socket
import struct
import uuid
from enum import IntEnum

from support import PAGE
from tests.harness import DEADLINE, LTTNG_MINOR, workload
from tests.harness.sessiond import SANITIZER_REPORT

DIALECTS = [13, 14, 15]  # the first minor version of each
BUILT_DIALECT = min(LTTNG_MINOR, DIALECTS[-1])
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
    RECLAIM_SESSION_OWNER_ID = 28
    GET_CHANNELS_MEMORY_USAGE = 29
    RECLAIM_CHANNELS_MEMORY = 30


# The offsets before 2.15 and from then on, the format, and a valid value.
CHANNEL_FIELDS = {
    "packet_size": (4, 4, "Q", PAGE), "packet_count": (12, 12, "Q", 4),
    "monitor_period": (37, 33, "I", 0), "output": (41, 46, "i", 1), "kind": (45, 50, "i", 0),
    "session": (49, 54, "Q", 0), "folder": (57, 62, "4096s", b""),
    "name": (4153, 4158, "256s", b"chan"), "uid": (4409, 4414, "I", os.geteuid()),
    "gid": (4413, 4418, "I", os.getegid()), "relay": (4417, 4422, "Q", NONE),
    "key": (4425, 4430, "Q", 1), "has_chunk": (4433, 4438, "B", 1), "chunk": (4434, 4439, "Q", 0),
    "monitored": (4482, 4487, "I", 1), "preallocates": (None, 4503, "B", 1),
    "shm_prefix": (8594, 8609, "4096s", b""),
}


class MockSessiond:
    """Starts a consumer and shakes hands with it."""

    def __init__(self, sandbox, consumer, dialect=BUILT_DIALECT, env={}):
        self.dialect = dialect
        self.is_framed = dialect >= 15
        self.message_size = 12706 if self.is_framed else 12690
        self.code = "B" if self.is_framed else "i"
        self.status_form = "B4x" if self.is_framed else "i"
        if dialect != BUILT_DIALECT:
            consumer = workload("other-dialect")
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
                env={"NUMADRAIN_CONFIG": os.devnull, "DIALECT": str(dialect), **env}, stderr=log)
            listener.settimeout(DEADLINE)
            self.errors = listener.accept()[0]
        self.errors.settimeout(DEADLINE)
        assert self.errors.recv(16) == (struct.pack("<BQB", 0, 1, READY) if self.is_framed
                                        else struct.pack("<i", READY))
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

    def message(self, command, *fields):
        data = bytearray(self.message_size)
        for offset, form, value in ((0, "I", command), *fields):
            struct.pack_into(f"<{form}", data, offset, value)
        return data

    def send(self, command, *fields):
        self.commands.sendall(self.message(command, *fields))

    def receive(self, form=None):
        """By default, a status."""
        form, data = form or self.status_form, b""
        while missing := struct.calcsize(f"<{form}") - len(data):
            part = self.commands.recv(missing)
            assert part, f"the consumer hung up:\n{self.log}"
            data += part
        return struct.unpack(f"<{form}", data)[0]

    def status(self, command, *fields):
        self.send(command, *fields)
        return self.receive()

    def is_pending(self, session=0):
        self.send(Command.DATA_PENDING, (4, "Q", session))
        return self.receive("i")

    def create_chunk(self, descriptors, session=0):
        assert self.status(Command.CREATE_TRACE_CHUNK, (268, "Q", session),
                           (284, "Q", 1), (292, "B", 1),
                           (293, "I", os.geteuid()), (297, "I", os.getegid())) == 0
        socket.send_fds(self.commands, [b"\0"], descriptors)
        return self.receive()

    def add_relay_socket(self, relay, kind, connection, minor=13):
        assert self.status(Command.ADD_RELAYD_SOCKET, (4, "Q", relay), (12, "I", kind),
                           (16, "I", 2), (20, "I", minor), (24, "B", 1)) == 0
        socket.send_fds(self.commands, [b"\0"], [connection.fileno()])
        return self.receive()

    def close_chunk(self):
        self.send(Command.CLOSE_TRACE_CHUNK, (29, "Q", 2))
        code = self.receive(self.code)
        assert self.receive(f"{self.receive('I')}s") == b"\0"
        return code

    def ask_channel(self, **changes):
        self.send(Command.ASK_CHANNEL_CREATION,
                  *((offsets[self.is_framed], form, changes.get(name, value))
                    for name, (*offsets, form, value) in CHANNEL_FIELDS.items()
                    if offsets[self.is_framed]))
        return self.receive(f"{self.code}12x")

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
