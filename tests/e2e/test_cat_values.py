# SPDX-License-Identifier: GPL-2.0-only
"""`numadrain cat` gives the values and times that ftrace recorded, whatever their format."""
import struct

import pytest

from catting import cat, gaps, numbers, read, run_cat
from made_dat import Maker, event_format

pytestmark = pytest.mark.own

TAG = '__attribute__((btf_type_tag("user")))'


def located(offset, size):
    return struct.pack("<HH", offset, size)


def decode(tmp_path, fields, data, printed='""', name="shaped", **kind):
    """`fields` are declarations, each with its size and whether it is signed."""
    lines, offset = "", 8
    for declaration, size, signed in fields:
        lines += f"\tfield:{declaration};\toffset:{offset};\tsize:{size};\tsigned:{signed};\n"
        offset += size
    maker = Maker(format=event_format(name, lines, printed), **kind)
    maker.write(tmp_path / "t.dat", {0: [maker.page(10, maker.record(data))]})
    (event,) = cat(tmp_path / "t.dat")
    return event["fields"]


SHAPES = [
    ("u32 v[]", 16, 0, struct.pack("<4I", 1, 2, 3, 2**32 - 1), [1, 2, 3, 2**32 - 1]),
    ("s16 v[]", 6, 1, struct.pack("<3h", -1, 2, -300), [-1, 2, -300]),
    ("s8 v[2]", 2, 1, b"\xff\x41", [-1, 65]),
    ("enum mode v[2]", 8, 0, struct.pack("<2I", 7, 8), [7, 8]),
    ("__u16 v[sizeof(struct pair) / 2]", 4, 0, struct.pack("<2H", 300, 400), [300, 400]),
    ("int v[2][2]", 16, 1, struct.pack("<4i", 1, -2, 3, -4), [1, -2, 3, -4]),
    ("char v[TASK_COMM_LEN]", 4, 1, b"ab\0x", "ab"),
    ("struct odd v", 3, 1, b"\xff\0\1", [255, 0, 1]),
    ("unsigned long v[]", 0, 0, struct.pack("<2Q", 5, 2**63), [5, 2**63]),
    (f"const char {TAG} * v", 8, 0, struct.pack("<Q", 9), {"value": 9, "label": None}),
    (f"int {TAG} *const {TAG} * v", 8, 0, struct.pack("<Q", 2**63), 2**63),
    ("__data_loc int[] v", 4, 1, located(12, 8) + struct.pack("<2i", -5, 6), [-5, 6]),
    ("__data_loc u64[] v", 4, 1, located(12, 8) + struct.pack("<Q", 2**63), [2**63]),
    ("__data_loc void *[] v", 4, 0, located(12, 8) + struct.pack("<Q", 2**40), [2**40]),
    ("__data_loc cpumask_t v", 4, 0, located(12, 16) + struct.pack("<2Q", 260, 1), [260, 1]),
    ("__data_loc struct entry[] v", 4, 0, located(12, 2) + b"\1\2", [1, 2]),
    ("__data_loc char[] v", 8, 1, located(16, 3) + b"\0\0\0\0hi\0", "hi"),
    ("__data_loc char[][2] v", 8, 1, located(16, 2) + located(18, 3) + b"a\0bc\0", ["a", "bc"]),
    ("__rel_loc char[] v", 4, 1, located(1, 3) + b"?hi\0", "hi"),
    ("__rel_loc short v[]", 4, 1, located(0, 4) + struct.pack("<2h", -1, 1), [-1, 1]),
]


@pytest.mark.parametrize("declaration, size, signed, data, value", SHAPES,
                         ids=[shape[0] for shape in SHAPES])
def test_each_shape_of_field(tmp_path, declaration, size, signed, data, value):
    assert decode(tmp_path, [(declaration, size, signed)], data) == {"v": value}


def test_a_long_is_as_large_as_the_kernels(tmp_path):
    assert decode(tmp_path, [("long v[]", 8, 1)], struct.pack("<2i", -1, 2), long_size=4) == \
        {"v": [-1, 2]}


def test_characters_that_the_kernel_prints_as_bytes_are_bytes(tmp_path):
    assert decode(
        tmp_path, [("char a[2]", 2, 1), ("char ab[2]", 2, 1), ("__data_loc char[] c", 4, 1)],
        b"x\0\0\xff" + located(16, 2) + b"\0\x80",
        '"%d%% %.*s \\"%pM\\" %s", f(1, ","), 2, REC->a, REC->ab, '
        '__print_hex(__get_dynamic_array(c), 2)') == {"a": "x", "ab": [0, 255], "c": [0, 128]}


def test_a_string_that_a_probe_could_not_read_is_not_empty(tmp_path):
    fields = [("unsigned long __probe_ip", 8, 0), ("__data_loc char[][2] v", 8, 1)]
    assert decode(tmp_path, fields, bytes(8) + located(24, 1) + located(25, 0) + b"\0")["v"] == \
        ["", "(fault)"]


def test_a_stack_ends_at_its_depth(tmp_path):
    stack = decode(tmp_path, [("int size", 4, 1), ("unsigned long caller[8]", 64, 0)],
                   struct.pack("<i10Q", 2, *range(10)), name="kernel_stack", system=b"ftrace")
    assert [caller["value"] for caller in stack["caller"]] == [0, 1]


def test_an_odd_task_name_does_not_hide_the_rest(tmp_path):
    maker = Maker(task_names=b"7 \n8 two\nlines\n42 before\n42 after exec\n")
    maker.write(tmp_path / "t.dat", {0: [maker.page(10, maker.event(0))]})
    assert cat(tmp_path / "t.dat")[0]["context"]["comm"] == "after exec"


def timed(path, clock, options=()):
    maker = Maker(clock=clock)
    maker.write(path, {0: [maker.page(5 * 10**10, maker.event(0, delta=0)),
                           maker.page(6 * 10**10, maker.event(1, delta=0), lost=2)]}, options)
    return path


@pytest.mark.parametrize("clock", ["x86-tsc", "counter", "ppc-tb"])
def test_ticks_are_not_called_seconds(tmp_path, clock):
    path = timed(tmp_path / "t.dat", clock)
    lines = run_cat(path).stdout.splitlines()
    assert [line.split()[0] for line in lines] == ["50000000000", "50000000000", "60000000000"]
    assert lines[1].endswith(" lost by 60000000000")
    assert {item["unit"] for item in cat(path)} == {"ticks"}
    assert numbers(cat("--begin=50000000001", path)) == [1]
    assert numbers(cat("--end=59999999999", path)) == [0]
    assert "ticks" in run_cat("--format=chrome", path).stderr


@pytest.mark.parametrize("clock, options, end", [
    ("uptime", [], 6 * 10**17), ("x86-tsc", [(14, struct.pack("<IIQ", 1, 2, 0))], 15 * 10**9)])
def test_ticks_of_a_known_length_become_seconds(tmp_path, clock, options, end):
    (gap,) = gaps(cat(timed(tmp_path / "t.dat", clock, options)))
    assert gap["end"] == end and "unit" not in gap


def test_ticks_and_seconds_do_not_mix(tmp_path):
    timed(tmp_path / "a.dat", "counter")
    timed(tmp_path / "b.dat", "mono")
    assert "order between the two means nothing" in read(tmp_path)[1]
    assert "both ticks and seconds" in run_cat("--end=1", tmp_path, status=2).stderr
