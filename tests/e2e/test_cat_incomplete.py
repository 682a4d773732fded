# SPDX-License-Identifier: GPL-2.0-only
"""`numadrain cat` on traces that are not all there: it prints what it can, and tells the rest."""
import subprocess

import pytest

from catting import cat, numbers, read, strict_json
from made_ctf import MadeTrace, numbered
from made_dat import Maker
from tests.harness import DEADLINE, NUMADRAIN

pytestmark = pytest.mark.own


def routed(tmp_path):
    """Events 1 and 3, one of each tracer, are behind links."""
    trace, disk, maker = MadeTrace(tmp_path / "trace/ust"), tmp_path / "disk", Maker()
    disk.mkdir()
    trace.add_packet(0, 0, numbered(0, 0))
    maker.write(tmp_path / "trace/a.dat", {0: [maker.page(2, maker.event(2))]})
    maker.write(tmp_path / "trace/b.dat", {1: [maker.page(3, maker.event(3))]})
    for file in (trace.add_packet(1, 0, numbered(1, 1)), tmp_path / "trace/b.dat"):
        file.symlink_to(file.rename(disk / file.name))
    assert numbers(cat(tmp_path / "trace")) == numbers(cat(tmp_path)) == [0, 1, 2, 3]
    return tmp_path / "trace", disk


def test_dangling_links_fail_and_name_the_remedy(tmp_path):
    trace, disk = routed(tmp_path)
    disk.rename(tmp_path / "elsewhere")
    items, said = read(trace, status=1)
    assert numbers(items) == [0, 2] and said.count("dangles") == 2
    assert said.count("`numadrain gather --to OUT DIR`") == 1


@pytest.mark.root
def test_forbidden_links_fail_and_name_the_remedy(tmp_path):
    trace, disk = routed(tmp_path)
    disk.chmod(0)
    result = subprocess.run(["setpriv", "--bounding-set=-dac_override,-dac_read_search", NUMADRAIN,
                             "cat", trace], capture_output=True, text=True, timeout=DEADLINE)
    assert (result.returncode, len(result.stdout.splitlines())) == (1, 2)
    assert result.stderr.count("Permission denied") == 2
    assert "`numadrain gather DIR` as root" in result.stderr


def test_drops_that_only_the_statistics_count_are_told(tmp_path):
    maker = Maker()
    maker.write(tmp_path / "t.dat", {cpu: [maker.page(1, maker.event(cpu))] for cpu in (0, 1)}, [
        (2, b"CPU: 1\nentries: 0\noverrun: 9\ncommit overrun: 2\ndropped events: 40\n\0"),
        (2, b"\nBuffer: other\n\n\0"), (2, b"CPU: 0\ncommit overrun: 0\ndropped events: 5\n\0")])
    (line,) = read(tmp_path)[1].splitlines()
    assert "CPU 1 of ftrace lost 42 events" in line


def make_unfinished(folder, pages):
    maker = Maker()
    return maker.write_unfinished(folder, {
        cpu: [maker.page(1 + 2 * page + cpu, maker.event(2 * page + cpu, text=b"x" * 2000))
              for page in range(pages)] for cpu in (0, 1)})


def test_an_unfinished_chunk_is_read_while_it_is_finished(tmp_path):
    make_unfinished(tmp_path, 200)
    with subprocess.Popen([NUMADRAIN, "cat", "--format=jsonl", tmp_path], text=True,
                          stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as reader:
        lines = [reader.stdout.readline()]  # the pipe is too small for the rest
        subprocess.run([NUMADRAIN, "recover", tmp_path], check=True, timeout=DEADLINE)
        lines += reader.stdout.readlines()
    items = list(map(strict_json, lines))
    assert reader.returncode == 0 and numbers(items) == list(range(400))
    assert items == read(tmp_path / "trace.dat")[0]
