# SPDX-License-Identifier: GPL-2.0-only
"""trace.dat files of version 7, made to order. By default, all events are test:numbered."""
import os
import struct
import zlib
from dataclasses import dataclass

PAGE = 4096
REGION = 64 << 20
TYPE = 7


def event_format(name, fields, printed='""'):
    return f"""name: {name}
ID: {TYPE}
format:
\tfield:unsigned short common_type;\toffset:0;\tsize:2;\tsigned:0;
\tfield:unsigned char common_flags;\toffset:2;\tsize:1;\tsigned:0;
\tfield:unsigned char common_preempt_count;\toffset:3;\tsize:1;\tsigned:0;
\tfield:int common_pid;\toffset:4;\tsize:4;\tsigned:1;

{fields}
print fmt: {printed}
""".encode()


_FORMAT = event_format("numbered", """\
\tfield:u64 number;\toffset:8;\tsize:8;\tsigned:0;
\tfield:s16 small;\toffset:16;\tsize:2;\tsigned:1;
\tfield:u8 octets[2];\toffset:18;\tsize:2;\tsigned:0;
\tfield:__data_loc char[] text;\toffset:20;\tsize:4;\tsigned:1;
""", '"number=%llu", REC->number')


@dataclass
class Maker:
    order: str = "<"
    long_size: int = 8
    compressed: bool = False  # with zlib, which Debian's trace-cmd lacks
    host: str = "here"
    clock: str = "mono"
    system: bytes = b"test"
    format: bytes = _FORMAT
    task_names: bytes = b"42 worker\n"

    def pack(self, layout, *values):
        return struct.pack(self.order + layout, *values)

    def word(self, kind, delta):
        return self.pack("I", kind | delta << 5 if self.order == "<" else kind << 27 | delta)

    def event(self, number, delta=1, text=b"", kind=TYPE, text_at=24):
        return self.record(self.pack("Qh2BI", number, -2, 1, 255, (len(text) + 1) << 16 | text_at)
                           + text + b"\0", delta, kind)

    def record(self, fields, delta=1, kind=TYPE):
        body = self.pack("Hxxi", kind, 42) + fields + bytes(-len(fields) % 4)
        if len(body) > 28 * 4:
            return self.word(0, delta) + self.pack("I", len(body) + 4) + body
        return self.word(len(body) // 4, delta) + body

    def extend(self, delta, absolute=False):
        return self.word(31 if absolute else 30, delta % 2**27) + self.pack("I", delta >> 27)

    def padding(self, delta):
        return self.word(29, delta) + self.pack("I8x", 12)

    def page(self, time, *records, lost=0):
        """`lost` is a count, or None for a mark without one."""
        data, long = b"".join(records), "Q" if self.long_size == 8 else "I"
        marks = 1 << 31 if lost is None else 3 << 30 if lost else 0
        page = self.pack("Q" + long, time, len(data) | marks) + data + self.pack(long, lost or 0)
        assert len(page) <= PAGE
        return page.ljust(PAGE, b"\0")

    def write(self, path, cpus, options=()):
        """`cpus` maps numbers to lists of pages, where a number is a hole of that many bytes.
        The options come first, as they cannot in trace-cmd's files. Returns each CPU's offset."""
        header = (b"\x17\x08\x44tracing7\0" + self.pack("BBI", self.order == ">", 8, PAGE)
                  + (b"zlib\0\0" if self.compressed else b"none\0\0"))
        with open(path, "wb") as file:
            file.seek(1024)
            options = [*options, (5, f"Linux {self.host} 6.1 any\0".encode())]
            for number, part in self._parts().items():
                options.append((number, self.pack("Q", file.tell())))
                file.write(self._section(number, self._block(part), self.compressed))
            start, places = file.tell(), {}
            file.seek(PAGE)
            for cpu, pages in cpus.items():
                places[cpu] = self._write_cpu(file, pages)
            size = file.tell()
            file.truncate(size)
            file.seek(start)
            file.write(self.pack("HHIQ", 3, self.compressed, 0, size - start - 16))

            options.append((3, self.pack("Q", start) + f"\0{self.clock}\0".encode()
                            + self.pack("II", PAGE, len(cpus))
                            + b"".join(self.pack("IQQ", cpu, *places[cpu]) for cpu in cpus)))
            file.seek(0)
            file.write(header + self.pack("Q", len(header) + 8) + self._section(0, b"".join(
                self.pack("HI", number, len(data)) + data
                for number, data in [*options, (0, bytes(8))]), False))
        return {cpu: offset for cpu, (offset, _) in places.items()}

    def write_unfinished(self, folder, cpus):
        """The work folder of a chunk of two CPUs, as while it is recorded."""
        work, parts = folder / "unfinished", self._parts()
        sizes = [len(parts[16]), 0, len(parts[18]), 0, 0, 0]
        work.mkdir(parents=True)
        (work / "description").write_bytes(struct.pack(
            "<24sQQ8I32s280s", b"numadrain-ftrace 1\n", 7, REGION, PAGE, 2, *sizes,
            self.clock.encode(), f"Linux {self.host} 6.1 any".encode())
            + parts[16] + parts[18] + self.task_names)
        with open(work / ".pages", "wb") as file:
            for cpu, pages in cpus.items():
                file.seek((1 + cpu) * REGION)
                file.write(b"".join(pages))
                os.link(work / ".pages", work / f"ftrace_{cpu}")
        return work

    def _write_cpu(self, file, pages):
        start = file.tell()
        if self.compressed:
            file.write(self.pack("I", len(pages)))
        for page in pages:
            if isinstance(page, int):
                file.seek(page, 1)
            else:
                file.write(self._block(page))
        return start, file.tell() - start

    def _block(self, data):
        if not self.compressed:
            return data
        packed = zlib.compress(data)
        return self.pack("II", len(packed), len(data)) + packed

    def _section(self, number, data, compressed):
        return self.pack("HHIQ", number, compressed, 0, len(data)) + data

    def _parts(self):
        def sized(text):
            return self.pack("Q", len(text)) + text
        start = 8 + self.long_size
        page = (f"\tfield: u64 timestamp;\toffset:0;\tsize:8;\tsigned:0;\n"
                f"\tfield: local_t commit;\toffset:8;\tsize:{self.long_size};\tsigned:1;\n"
                f"\tfield: int overwrite;\toffset:8;\tsize:1;\tsigned:1;\n"
                f"\tfield: char data;\toffset:{start};\tsize:{PAGE - start};\tsigned:1;\n")
        return {16: b"header_page\0" + sized(page.encode()) + b"header_event\0" + sized(b"\n"),
                18: self.pack("I", 1) + self.system + b"\0" + self.pack("I", 1)
                + sized(self.format),
                21: sized(self.task_names)}
