# SPDX-License-Identifier: GPL-2.0-only
"""Traces laid out as LTTng's, made to order: for times, types and damage that emit cannot give."""
import struct
import uuid

PACKET = 4096
HEADER = 84
EPOCH = 1_700_000_000_123_456_789  # when the host's monotonic clock was 0

_METADATA = """/* CTF 1.8 */
typealias integer { size = 8; align = 8; signed = false; } := u8;
typealias integer { size = 32; align = 8; signed = false; } := u32;
typealias integer { size = 64; align = 8; signed = false; } := u64;
trace {
\tmajor = 1;
\tminor = 8;
\tuuid = "UUID";
\tbyte_order = le;
\tpacket.header := struct { u32 magic; u8 uuid[16]; u32 stream_id; u64 stream_instance_id; };
};
env {
\thostname = "HOST";
\ttracer_name = "lttng-ust";
\ttracer_major = 2;
\ttracer_minor = 13;
};
clock {
\tname = "monotonic";
\tfreq = 1000000000;
\toffset = EPOCH;
};
typealias integer { size = 64; align = 8; map = clock.monotonic.value; } := stamp;
stream {
\tid = 0;
\tevent.header := struct { u8 id; stamp timestamp; };
\tpacket.context := struct {
\t\tstamp timestamp_begin; stamp timestamp_end; u64 content_size; u64 packet_size;
\t\tu64 packet_seq_num; u64 events_discarded; u32 cpu_id;
\t};
};
event { name = "made:numbered"; id = 0; stream_id = 0; fields := struct { u64 _number; }; };
event { name = "made:typed"; id = 1; stream_id = 0; fields := struct {
\tinteger { size = 64; align = 8; signed = true; } _least;
\tinteger { size = 64; align = 8; base = 16; } _most;
\tfloating_point { exp_dig = 11; mant_dig = 53; align = 8; } _reals[3];
\tenum : u8 { "word" = 0, "count" = 1 } _kind;
\tvariant <_kind> { string word; u32 count; } _either;
\tstruct { enum : u8 { "on" = 1 } _state; u8 _length; u8 _none[_length]; } _inner;
\tstring _text;
}; };
"""


def numbered(time, number):
    return time, struct.pack("<BQQ", 0, time, number)


def typed(time, text):
    return time, struct.pack("<BQqQdddBIBB", 1, time, -2**63, 2**64 - 1, 0.1 + 0.2, float("nan"),
                             float("-inf"), 1, 77, 9, 0) + text + b"\0"


class MadeTrace:
    def __init__(self, folder, host="here", epoch=EPOCH, like=None):
        """`like` is another chunk of the same trace."""
        self.folder = folder
        self.uuid = like.uuid if like else uuid.uuid4()
        folder.mkdir(parents=True)
        (folder / "metadata").write_text(_METADATA.replace("UUID", str(self.uuid))
                                         .replace("HOST", host).replace("EPOCH", str(epoch)))

    def add_packet(self, cpu, sequence, *events):
        """Returns the stream file."""
        data = b"".join(record for _, record in events)
        header = struct.pack("<I16sI7QI", 0xC1FC1FC1, self.uuid.bytes, 0, cpu, events[0][0],
                             events[-1][0], (HEADER + len(data)) * 8, PACKET * 8, sequence, 0, cpu)
        with open(self.folder / f"chan_{cpu}", "ab") as file:
            file.write((header + data).ljust(PACKET, b"\0"))
        return self.folder / f"chan_{cpu}"


def write_calls(folder, *calls, lost_packet_at=None):
    """Each call is (time, cpu, "app:" event, thread, lock), and has a packet to itself."""
    names = sorted({call[2] for call in calls})
    trace, sequences = MadeTrace(folder), {}
    with open(folder / "metadata", "a") as metadata:
        for place, name in enumerate(names, 2):
            metadata.write(f"""event {{ name = "app:{name}"; id = {place}; stream_id = 0;
                context := struct {{ u32 _vpid; u32 _vtid; string _procname; }};
                fields := struct {{ u64 _lock; }}; }};\n""")
    for time, cpu, name, thread, lock in calls:
        sequences[cpu] = sequences.get(cpu, -1) + 1 + (time == lost_packet_at)
        record = struct.pack("<BQII4sQ", names.index(name) + 2, time, 100, thread, b"app", lock)
        trace.add_packet(cpu, sequences[cpu], (time, record))
    return folder
