# SPDX-License-Identifier: GPL-2.0-only
"""`numadrain stats`."""
import math
import os
import random
import re
from collections import Counter

import pytest

from catting import FIXTURES, cat, events, run_cat, stats
from made_ctf import EPOCH, write_calls
from made_dat import Maker

pytestmark = pytest.mark.own

RECORDING = FIXTURES / "guest.dat"
WAITS = ("--between", "app:ask.lock,got.lock")


def counts(answer, by):
    return {group["by"][by]: group["count"] for group in answer["groups"]}


@pytest.mark.parametrize("cpus", [1, 64], ids=["alone", "in parallel"])
def test_counts_and_sums_are_those_of_cats_events(cpus):
    def confine():
        os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:cpus])

    recorded = events(cat(RECORDING))
    answer = stats(RECORDING, preexec_fn=confine)
    assert list(counts(answer, "event").values()) == \
        [count for _, count in Counter(event["name"] for event in recorded).most_common()]
    assert (answer["lower_bound"], answer["gaps"], answer["lost_events"]) == (True, 2, 3197)
    assert (answer["begin"], answer["end"]) == (recorded[0]["time"], recorded[-1]["time"])

    sums = Counter()
    for event in recorded:
        if event["name"].endswith("sys_exit") and event["fields"]["ret"] > 0:
            sums[event["context"]["pid"]] += event["fields"]["ret"]
    answer = stats("--by=thread", "--sum=ret", "--where=ret > 0", RECORDING, preexec_fn=confine)
    assert {group["by"]["thread"]["tid"]: group["sum"] for group in answer["groups"]} == sums
    assert answer["groups"][0]["sum"] == max(sums.values())


def test_by_stack_and_the_text():
    text = run_cat("--by=stack", "--by=event", RECORDING, command="stats").stdout
    assert re.search(r"(?m)^ +12 100.0% .* sched:sched_process_exit\n( +from \w+\n)+\n", text)
    assert "from do_syscall_64" in text and "each count is a lower bound" in text


def test_a_page_in_two_snapshots_counts_once_and_a_fault_is_told_once(tmp_path):
    maker = Maker()
    for name, pages in (("a.dat", (1, 2)), ("b.dat", (2, 3))):
        maker.write(tmp_path / name, {cpu: [maker.page(10 * page, maker.event(page))
                                            for page in pages] for cpu in range(8)})
    answer = stats("--by=number", tmp_path)
    assert counts(answer, "number") == {1: 8, 2: 8, 3: 8} and not answer["lower_bound"]

    maker.write(tmp_path / "c.dat", {cpu: [maker.page(99, maker.event(0, kind=9))]
                                     for cpu in range(8)})
    result = run_cat("--by=nothing", tmp_path, command="stats", status=1)
    assert result.stderr.count("not described") == 8 and "lower bound" in result.stdout
    assert result.stderr.count("has the field 'nothing'") == 1


def test_which_lock_waits_longest(tmp_path):
    seeded, calls, waits = random.Random(1), [], {1: [], 2: []}
    for turn in range(400):
        lock, begin = 1 + turn % 2, turn * 10**7
        waits[lock].append((seeded.randrange(1, 10**(2 + 2 * lock)), EPOCH + begin))
        calls += [(begin, 0, "ask", 5, lock), (begin + waits[lock][-1][0], 1, "got", 5, lock)]
    answer = stats(*WAITS, "--by=lock", write_calls(tmp_path / "t", *calls))

    assert [group["by"] for group in answer["groups"]] == [{"lock": 2}, {"lock": 1}]
    for group in answer["groups"]:
        known, found = sorted(waits[group["by"]["lock"]]), group["durations"]
        assert (group["count"], group["sum"]) == (200, sum(wait for wait, _ in known))
        assert (found["min"], found["max"]) == (known[0][0], known[-1][0])
        for key, share in (("p50", 0.5), ("p90", 0.9), ("p99", 0.99)):
            assert 1 <= found[key] / known[math.ceil(200 * share) - 1][0] < 1.01
        assert [(case["duration"], case["time"]) for case in found["worst"]] == known[:-6:-1]
        assert {each["from"]: each["count"] for each in found["histogram"]} == \
            Counter(1 << wait.bit_length() - 1 for wait, _ in known)


def test_a_pair_across_a_gap_is_left_out_and_strays_are_counted(tmp_path):
    trace = write_calls(
        tmp_path / "t", (1, 0, "got", 5, 1), (2, 0, "ask", 5, 1), (3, 0, "ask", 5, 1),
        (7, 0, "got", 5, 1), (10, 0, "ask", 5, 1), (90, 0, "got", 5, 1), lost_packet_at=90)
    answer = stats(*WAITS, trace)
    assert [answer[key] for key in ("count", "pairs_in_gaps", "unpaired_from", "unpaired_to",
                                    "lower_bound")] == [1, 1, 1, 1, True]
    assert answer["durations"]["max"] == 4
    from_both_ends = stats("--between=sys_enter,sys_exit", "--by=args[0]", "--by=ret", RECORDING)
    assert from_both_ends["count"] > 700 and from_both_ends["left_out"] == 0
    assert stats("--between=ask,got", trace)["durations"]["worst"][0]["key"] == 5


@pytest.mark.parametrize("arguments, complaint", [
    ([], "needs a trace"), (["--between=a", "x"], "expected EVENT"),
    (["--top=-1", "x"], "no count"),
    (["--by=a,b", "x"], "once for each"), (["--between=a,b", "-e", "c", "x"], "takes no -e"),
    (["net://127.0.0.1:1/host/a/b"], "not live")])
def test_wrong_usage(arguments, complaint):
    assert complaint in run_cat(*arguments, command="stats", status=2).stderr
