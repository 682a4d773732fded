# SPDX-License-Identifier: GPL-2.0-only
"""`numadrain recover` changes nothing without evidence of a crash, in a layout that it knows."""
import os
import random
import shutil
import struct
import subprocess
import uuid

import pytest

from made_ctf import HEADER, PACKET, MadeTrace, numbered, typed
from recovering import NOTHING, contents, files_of, run_recover, undone
from tests.harness import NUMADRAIN, STOCK, Sessiond, read_packets
from tests.harness.examples import example
from tests.harness.packets import index_of

pytestmark = pytest.mark.own

USUAL = "ust/uid/0/64-bit"
MARK = "numadrain-unfinished 1\n0\n"


def made(folder, dice, like=None, cpus=2):
    trace = MadeTrace(folder, like=like)
    for cpu in range(cpus):
        for sequence in range(dice.randrange(1, 5)):
            time = 1000 * (sequence + 1)
            trace.add_packet(cpu, sequence, numbered(time, dice.getrandbits(64)),
                             typed(time + 1, b"x" * dice.randrange(2000)))
    return trace


def streams(folder):
    return sorted(folder.glob("chan_?"))


def edit_metadata(folder, change):
    (folder / "metadata").write_bytes(change((folder / "metadata").read_bytes()))


def edit_packets(folder, change):
    for stream in streams(folder):
        data = stream.read_bytes()
        stream.write_bytes(b"".join(change(bytearray(data[at:at + PACKET]))
                                    for at in range(0, len(data), PACKET)))


def add_indexes(folder, minor=1):
    (folder / "index").mkdir()
    size = 72 if minor else 56
    for stream in streams(folder):
        index_of(stream).write_bytes(struct.pack(">4I", 0xC1F1DCC1, 1, minor, size) + b"".join(
            struct.pack(">9Q", *packet)[:size] for packet in read_packets(stream)))


def in_packets(text, step=1000):
    parts = [text[at:at + step] for at in range(0, len(text), step)]
    return b"".join(struct.pack("=I16s3I5B", 0x75D11D57, bytes(16), 0, (37 + len(part)) * 8,
                                PACKET * 8, 0, 0, 0, 1, 8) + part.ljust(PACKET - 37, b"\0")
                    for part in parts)


def without_padding(packet):
    (content,) = struct.unpack_from("<Q", packet, 48)
    struct.pack_into("<Q", packet, 56, content)
    return packet[:content // 8]


def with_old_bytes_as_padding(packet):
    """As the kernel's, where those can be the header of an earlier packet."""
    struct.pack_into("<Q", packet, 56, 2 * PACKET * 8)
    return packet + packet[:64] + bytes(8) + packet[72:]


def unnumbered(packet):
    return packet[:64] + bytes(8) + packet[72:]


def with_zeros_at_the_end(packet):
    """One BLANK_EVENT, which looks like a write that never reached the disk."""
    event = struct.pack("<BQ", 2, struct.unpack_from("<Q", packet, 32)[0]) + bytes(1024)
    struct.pack_into("<Q", packet, 48, (HEADER + len(event)) * 8)
    return (packet[:HEADER] + event).ljust(PACKET, b"\0")


BLANK_EVENT = b'event { name = "nil"; id = 2; stream_id = 0; fields := struct { u8 _b[1024]; }; };'

# A trace gets at most one from each row.
HEALTHY = [
    [lambda folder: edit_packets(folder, without_padding),
     lambda folder: edit_packets(folder, with_old_bytes_as_padding),
     lambda folder: edit_packets(folder, unnumbered),
     lambda folder: (edit_packets(folder, with_zeros_at_the_end),
                     edit_metadata(folder, lambda text: text + BLANK_EVENT))],
    [add_indexes, lambda folder: add_indexes(folder, minor=0),
     lambda folder: (folder / "index").mkdir()],
    [lambda folder: edit_metadata(folder, lambda text: text.replace(b"\n", b"\r\n")),
     lambda folder: edit_metadata(folder, lambda text: text.replace(b"\n", b" "))],
    [lambda folder: edit_metadata(folder, lambda text: text + b"/* the end; { */\n"),
     lambda folder: edit_metadata(folder, lambda text: text + b"// \"\n"),
     lambda folder: edit_metadata(folder, lambda text: text.rstrip())],
    [lambda folder: edit_metadata(folder, in_packets)],
    [lambda folder: (folder / "chan_7").touch(),
     lambda folder: (folder / ".download.unfinished").touch(),
     lambda folder: (folder / ".chan_0.journal").write_text('{"numadrain_journal":1}\n{"ty')],
]


def babeltrace(*arguments):
    return subprocess.run(["babeltrace2", *arguments], check=True, capture_output=True).stdout


def state(folder):
    return contents(folder), {path: path.lstat().st_mtime_ns for path in folder.rglob("*")}


def test_healthy_traces_of_every_shape_stay_as_they_are(tmp_path):
    dice = random.Random(1)
    for number in range(40):
        trace = made(tmp_path / str(number) / dice.choice([USUAL, "kernel", "moved"]), dice)
        for row in HEALTHY:
            dice.choice([*row, lambda folder: None])(trace.folder)
    babeltrace(tmp_path)
    before = state(tmp_path)
    result = run_recover(tmp_path)
    assert (result.stdout, result.stderr) == (f"checked 40 trace folders: {NOTHING}\n", "")
    assert state(tmp_path) == before


@pytest.mark.parametrize("consumer", [NUMADRAIN, STOCK], ids=["numadrain", "lttng-consumerd"])
def test_real_traces_of_every_shape_stay_as_they_are(sandbox, consumer):
    top, small = sandbox.folder / "traces", ("--subbuf-size=4K", "--num-subbuf=4")
    with Sessiond(sandbox, consumer) as daemon:
        rotated = daemon.trace(*small, output=top / "rotated")
        snapshots = daemon.trace(*small, create=("--snapshot",), output=top / "snapshots")
        sessions = [rotated, snapshots,
                    daemon.trace(*small, "--buffers-pid", output=top / "per-process"),
                    daemon.trace(*small, "--overwrite", "--tracefile-size=8K",
                                 "--tracefile-count=3", output=top / "series")]
        sandbox.emit(events=500, size=200)
        rotated.rotate()
        snapshots.snapshot()
        sandbox.emit(events=500, size=200)
        for session in sessions:
            session.destroy()
    before = state(top)
    assert NOTHING in run_recover(top).stdout and state(top) == before


def test_an_earlier_chunk_keeps_its_shorter_metadata(tmp_path):
    dice = random.Random(2)
    later = made(tmp_path / "second" / USUAL, dice, like=made(tmp_path / "first" / USUAL, dice))
    edit_metadata(later.folder, lambda text: text + BLANK_EVENT)
    before = state(tmp_path)
    assert NOTHING in run_recover(tmp_path).stdout and state(tmp_path) == before


def rewritten_by_babeltrace(folder):
    source = folder.rename(folder.with_name("source"))
    babeltrace(source, "--component=sink.ctf.fs",
               f'--params=path="{folder}",assume-single-trace=yes')
    shutil.rmtree(source)


def plain(text):
    def replace(folder):
        (folder / "metadata").write_bytes(text)
    return replace


def swap(old, new):
    return lambda folder: edit_metadata(folder, lambda text: text.replace(old, new))


CTF_2_WITHOUT_HEADER = b'\x1e{"type": "preamble", "version": 2}\x1e{"type": "data-stream-class"}'
FOREIGN = {
    "babeltrace2's output": (rewritten_by_babeltrace, "not laid out"),
    "no packet header": (plain(b"/* CTF 1.8 */ trace { major = 1; minor = 8; byte_order = le; };"
                               b"event { name = e; fields := struct { string s; }; };"),
                         "not laid out"),
    "sizes in the other order": (swap(b"content_size; u64 packet_size",
                                      b"packet_size; u64 content_size"), "not laid out"),
    "narrower sizes": (swap(b"u64 packet_size", b"u32 packet_size"), "not laid out"),
    "a second layout": (swap(b"event {", b"stream { id = 1; }; event {"), "not laid out"),
    "big-endian": (swap(b"byte_order = le", b"byte_order = be"), "byte order"),
    "CTF 2 without a header": (plain(CTF_2_WITHOUT_HEADER), "not laid out"),
    "CTF 2 in packets": (plain(in_packets(CTF_2_WITHOUT_HEADER)), "not laid out"),
    "no CTF": (plain(b"Name: something\n"), "not CTF"),
}


@pytest.mark.parametrize("kind", FOREIGN)
def test_what_it_does_not_understand_is_left_alone_even_if_it_looks_crashed(tmp_path, kind):
    change, words = FOREIGN[kind]
    folder = made(tmp_path / USUAL, random.Random(3)).folder
    change(folder)
    for stream in set(folder.iterdir()) - {folder / "metadata"}:
        os.truncate(stream, stream.stat().st_size + PACKET)
        stream.with_name(f".{stream.name}.unfinished").write_text(MARK)
    before = state(tmp_path)
    said = run_recover(tmp_path, status=1).stderr
    assert f"{folder}: left alone, as" in said and words in said
    assert state(tmp_path) == before


def test_arbitrary_folders_stay_as_they_are(tmp_path):
    dice, top = random.Random(4), tmp_path / "top"
    real = made(tmp_path / "real", dice).folder
    packets, text = (real / "chan_0").read_bytes(), (real / "metadata").read_bytes()
    other = text.replace(str(uuid.UUID(bytes=packets[4:20])).encode(), str(uuid.uuid4()).encode())
    fillings = [b"", bytes(9000), b"notes\n", dice.randbytes(9000), bytes(PACKET) + packets,
                packets[:4] + dice.randbytes(PACKET), packets + bytes(PACKET), packets[:5000]]
    descriptions = [*fillings, other, text[:60], b"/* CTF 1.8 */", in_packets(b"{"), b"\x1e{}"]
    for number in range(150):
        folder = top / str(number) / dice.choice([USUAL, "kernel", "ust/pid/a", "src"])
        (folder / dice.choice(["index", "index", "unfinished", "include"])).mkdir(parents=True)
        if dice.random() < 0.8:
            (folder / "metadata").write_bytes(dice.choice(descriptions))
        for name in dice.sample(["chan_0", "disk.img", "Makefile", ".hidden", "trace.dat",
                                 ".chan_0.journal", ".other.unfinished"], 3):
            (folder / name).write_bytes(dice.choice(fillings))
    before = state(top)
    run_recover(top, status=1)
    assert state(top) == before


def test_a_folder_that_only_looks_like_a_trace_is_none(tmp_path):
    (tmp_path / "kernel/index").mkdir(parents=True)
    (tmp_path / "kernel/disk.img").write_bytes(bytes(PACKET) + b"a file system")
    before = state(tmp_path)
    assert "holds no trace" in run_recover(tmp_path, status=1).stderr
    assert state(tmp_path) == before


def test_a_packet_that_does_not_decode_is_no_evidence_of_a_crash(tmp_path):
    trace = MadeTrace(tmp_path / USUAL)
    trace.add_packet(0, 0, numbered(2000, 0), numbered(1000, 1), numbered(3000, 2))
    before = state(tmp_path)
    assert "nothing tells of a crash" in run_recover(tmp_path, status=1).stderr
    assert state(tmp_path) == before


@pytest.mark.parametrize("shape", [unnumbered, with_zeros_at_the_end, with_old_bytes_as_padding])
def test_a_crash_costs_no_good_packet(tmp_path, shape):
    """The metadata lacks the event that is made of zeros."""
    folder = made(tmp_path / USUAL, random.Random(5), cpus=1).folder
    edit_packets(folder, shape)
    packets = (folder / "chan_0").read_bytes()
    os.truncate(folder / "chan_0", len(packets) + PACKET)
    (folder / ".chan_0.unfinished").write_text(MARK)
    said = run_recover(tmp_path, status=int(shape is with_zeros_at_the_end))
    assert (folder / "chan_0").read_bytes() == packets and "set aside" not in said.stdout
    assert ("does not describe packet 0" in said.stderr) == (shape is with_zeros_at_the_end)


def test_any_repair_can_be_undone(tmp_path):
    dice = random.Random(6)
    for number in range(12):
        folder = made(tmp_path / str(number) / USUAL, dice).folder
        add_indexes(folder)
        edit_metadata(folder, in_packets)
        if dice.random() < 0.5:
            (folder / ".chan_0.unfinished").write_text(MARK)
        for path in dice.sample([folder / "metadata", *streams(folder) * 2,
                                 *folder.glob("index/*")], 3):
            with open(path, "r+b") as file:
                file.seek(dice.randrange(path.stat().st_size + 1))
                file.write(dice.choice([bytes, dice.randbytes])(dice.randrange(2 * PACKET)))
                if dice.random() < 0.3:
                    file.truncate()
    before = contents(tmp_path)
    foretold = run_recover("--dry-run", tmp_path, status=None).stdout
    assert contents(tmp_path) == before
    assert foretold.count("would have ") > 12
    run_recover(tmp_path, status=None)
    assert contents(tmp_path) != before and files_of(undone(tmp_path)) == files_of(before)


def test_the_manuals_script_leaves_the_repaired_trace_as_it_is(tmp_path):
    folder = made(tmp_path / "run1" / USUAL, random.Random(7)).folder
    os.truncate(folder / "chan_0", HEADER + 5)
    torn = (folder / "chan_0").read_bytes()
    run_recover(folder)
    repaired = state(folder)
    subprocess.run(["sh", "-ec", example("recover.md", "ls -r").text], cwd=tmp_path, check=True)
    assert (tmp_path / "before/chan_0").read_bytes() == torn != (folder / "chan_0").read_bytes()
    assert state(folder) == repaired
