# SPDX-License-Identifier: GPL-2.0-only
"""The loss journal's causes and times. User-space traces are on the monotonic clock."""
import signal
import time

import pytest

from killing import COST
from stalls import (EVENT, MIB, PACKET, RING, THREADS, burst, channel, exhaust, hasty, node,
                    patient, settle, wait_until_drained)
from support import FIRST_CPU, check_trace
from tests.harness import Lost, read_trace, wait_until
from tests.harness.accounts import check_accounts, journalled, read_journals

pytestmark = pytest.mark.own

now = time.monotonic_ns


def journal_of(folder):
    (journal,) = [each for each in read_journals(folder) if each.header["cpu"] == FIRST_CPU]
    return journal


def test_a_stream_with_nothing_to_tell_has_no_journal(daemon, sandbox):
    session = daemon.trace(*channel())
    emitted = sandbox.emit(events=0)
    session.destroy()
    check_trace(session.output, emitted)
    assert read_journals(session.output) == []


def test_the_first_line_describes_the_stream(start_daemon, sandbox, routing):
    daemon = start_daemon(config=f"{routing}reserve: 2MiB")
    session = daemon.trace(*channel())
    burst(daemon, sandbox)
    number = node(daemon)["node"]
    session.destroy()
    journal = journal_of(session.output)
    assert journal.path.name == f".chan_{FIRST_CPU}.journal"
    assert journal.path.with_name(f"chan_{FIRST_CPU}").exists()
    assert journal.header.items() >= {"node": number, "subbuf_size": PACKET,
                                      "num_subbuf": RING // PACKET,
                                      "reserve_bytes": 2 * MIB}.items()


def test_each_cpu_has_its_own_account(each_daemon, sandbox):
    session = each_daemon.trace(*channel())
    emitted = [settle(session, sandbox), burst(each_daemon, sandbox, threads=THREADS),
               burst(each_daemon, sandbox, 5 * RING)]
    session.destroy()
    lost = check_accounts(session.output, *emitted).discarded_events
    assert journalled(session.output) == {"ring_full": lost}


def test_each_loss_has_its_own_cause_and_time(start_daemon, sandbox, mount):
    """Each range covers a moment at which events were surely being lost, and not the other's."""
    disk, daemon = mount("ext4", 32), start_daemon(config="reserve: 2MiB")
    session = daemon.trace(*channel(), output=disk.path / "trace")
    emitted = [settle(session, sandbox)]

    start = now()
    first, second = hasty(sandbox, 2 * RING).ready(), hasty(sandbox, RING).ready()
    with daemon.consumer.paused():
        emitted.append(first.result())
        undrained = now()
        emitted.append(second.result())
    emitted.append(patient(sandbox, RING).finish())
    session.stop()
    session.start()

    between = now()
    with disk.frozen():
        filler = exhaust(daemon, sandbox, 2 * MIB)
        emitted.append(hasty(sandbox, 2 * RING).finish())
        exhausted = now()
        emitted.append(hasty(sandbox, RING).finish())
    emitted.append(filler.finish())
    session.destroy()

    check_accounts(session.output, *emitted)
    early, late = sorted(journal_of(session.output).losses, key=lambda loss: loss["begin"])
    assert (early["cause"], late["cause"]) == ("ring_full", "reserve_full")
    assert start < early["begin"] < undrained < early["end"] < between
    assert between < late["begin"] < exhausted < late["end"] < now()


def test_a_stall_is_recorded_as_a_delay(start_daemon, sandbox, mount):
    disk, daemon = mount("ext4", 32), start_daemon(config="reserve: 8MiB")
    session = daemon.trace(*channel(), output=disk.path / "trace")
    settle(session, sandbox)
    start = now()
    with disk.frozen():
        patient(sandbox, 2 * RING).finish()
        parked = now()
        patient(sandbox, 2 * RING).finish()
        thawing = now()
    wait_until_drained(daemon)
    session.destroy()
    journal = journal_of(session.output)
    delay = max((each for each in journal.delays if each["begin"] < parked < each["end"]),
                key=lambda each: each["longest_ns"])
    assert thawing - parked < delay["longest_ns"] < now() - start
    assert 3 * RING - PACKET <= max(each["peak_backlog_bytes"] for each in journal.delays) \
        <= 4 * RING + 2 * PACKET
    assert journal.losses == []


def test_a_loss_is_written_while_the_session_runs(daemon, sandbox):
    session = daemon.trace(*channel())
    settle(session, sandbox)
    burst(daemon, sandbox)
    patient(sandbox, RING).finish()
    wait_until(lambda: any(b'"loss"' in path.read_bytes()
                           for path in session.output.rglob(".*.journal")), "the entry")


def test_each_chunk_has_its_own_losses(each_daemon, sandbox):
    session = each_daemon.trace(*channel())
    for amount in (2 * RING, 0, 4 * RING):
        emitted = [burst(each_daemon, sandbox, amount), patient(sandbox, 2 * PACKET).finish()]
        chunk = session.rotate()
        lost = sum(journalled(chunk).values())
        assert lost >= (amount - RING) // EVENT
        check_trace(chunk, *emitted, lost=lost)


def test_overwritten_packets_are_counted_as_packets(daemon, sandbox):
    session = daemon.trace("--overwrite", *channel()[:2])
    settle(session, sandbox)
    burst(daemon, sandbox, 3 * RING)
    session.destroy()
    packets = read_trace(session.output).discarded_packets
    assert packets > RING // PACKET
    assert journalled(session.output, "packets") == {"ring_full": packets}
    assert not journalled(session.output)


def test_a_killed_writer_leaves_a_visible_gap(daemon, sandbox):
    session = daemon.trace(*channel())
    before = settle(session, sandbox)
    killed = patient(sandbox, 100 * EVENT, then_signal=signal.SIGKILL.value).finish(
        status=-signal.SIGKILL)
    dead = now()
    after = patient(sandbox, 3 * PACKET).finish()
    session.destroy()
    trace = check_trace(session.output, before, killed, after, lost=Lost.OLDEST)
    assert trace.discarded_events == 1
    (loss,) = journal_of(session.output).losses
    assert (loss["cause"], loss["events"], loss["packets"]) == ("killed_writer", *COST.values())
    assert loss["begin"] < dead < loss["end"]
