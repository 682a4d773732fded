# SPDX-License-Identifier: GPL-2.0-only
"""Death at each step of a write, and at random. NUMADRAIN_TEST_KILLS=1000 is the long setting."""
import os
import platform
import random
import signal
import time

import pytest

from killing import (EVENT, check_no_torn_event, check_whole, go_round, incidents, kill_in_event,
                     stream, wait_until_in_service, write)
from support import PAGE
from tests.harness import DEADLINE, check_indexes, read_trace
from tests.harness.accounts import journalled

pytestmark = pytest.mark.own

KILLS = int(os.environ.get("NUMADRAIN_TEST_KILLS", 12))
SEED = int(os.environ.get("NUMADRAIN_TEST_SEEDS", "1").split()[0])
CPUS = sorted(os.sched_getaffinity(0))[:2]
FILLER = b"x" * (EVENT - 26)
MODES = ["--discard", "--overwrite"]


def finish_after_steps(daemon, sandbox, session, runs, packets, size):
    """Returns the checked trace, and the tags of the runs whose last event was committed."""
    later = go_round(daemon, sandbox, packets, PAGE)
    session.destroy()

    trace = read_trace(session.output)
    check_whole(trace, *runs, *later)
    finished = [run.tag for run in runs if trace.runs.pop((run.tag, 1), None)]
    trace.check(*runs, *later)
    check_indexes(session.output)
    check_no_torn_event(session.output, {**{run.tag: bytes(size - 26) for run in runs},
                                         **{run.tag: FILLER for run in later}})
    return trace, finished


@pytest.mark.lttng(until=14)
@pytest.mark.skipif(platform.machine() != "x86_64", reason="needs x86-64's single-stepping")
@pytest.mark.parametrize("mode", MODES)
def test_death_at_each_step_of_a_write(daemon, sandbox, mode):
    """Each writer's second event closes and delivers the packet of its first, and opens another.
    The Nth dies after its Nth store to the ring, until one finds that there are no more."""
    packets, size = 128, 3 * PAGE // 4
    session = daemon.trace(mode, f"--subbuf-size={PAGE}", f"--num-subbuf={packets}")
    runs = [write(sandbox, 1, size=size, filler=0)]
    session.stop()
    session.start()
    with daemon.consumer.paused():
        for step in range(1, packets // 2 - 2):
            # A filler of zeros changes nothing in a new ring, and so takes no steps.
            writer = sandbox.emitter(events=1, size=size, pin=True, filler=0, at_step=step,
                                     then_signal=signal.SIGKILL.value)
            runs.append(writer.result())
            if writer.popen.wait(DEADLINE) == 0:
                break
    assert writer.popen.returncode == 0 and step > 20
    trace, finished = finish_after_steps(daemon, sandbox, session, runs, packets, size)
    # Two stores commit an event. A writer has one more before them if the clock's high bits moved.
    assert len(finished) >= 2 and set(finished) <= {run.tag for run in runs[-4:]}
    found = incidents(session.output)
    assert found["repair"] == found["stall"] >= step - 4 and not found["late_commit"]
    assert trace.discarded_events == found["salvage"]
    assert journalled(session.output, "packets") == {"killed_writer": found["salvage"]}


@pytest.mark.lttng(since=15)
@pytest.mark.skipif(platform.machine() != "x86_64", reason="needs x86-64's single-stepping")
@pytest.mark.parametrize("mode", MODES)
def test_an_owners_death_at_each_step_of_a_write(daemon, sandbox, mode):
    """The same, but the session daemon waits for its consumer to hear of each exit."""
    packets, size = 512, 3 * PAGE // 4
    session = daemon.trace(mode, f"--subbuf-size={PAGE}", f"--num-subbuf={packets}")
    runs = [write(sandbox, 1, size=size, filler=0)]
    session.stop()
    session.start()
    for step in range(1, packets // 4):
        writer = sandbox.emitter(events=1, size=size, pin=True, filler=0, at_step=step,
                                 then_signal=signal.SIGKILL.value).ready()
        with daemon.consumer.paused():
            runs.append(writer.result())
            if writer.popen.wait(DEADLINE) == 0:
                break
    assert writer.popen.returncode == 0 and step > 20
    trace, finished = finish_after_steps(daemon, sandbox, session, runs, packets, size)
    assert finished and set(finished) <= {run.tag for run in runs[-len(finished) - 1:]}
    found = incidents(session.output)
    assert found["repair"] == found["stall"] >= step - 4 and not found["salvage"]
    assert journalled(session.output) == {"killed_writer": trace.discarded_events}
    assert 0 < trace.discarded_events <= step - len(finished)


class Crowd:
    """Writers with events of their own size and filler, so that a torn one shows."""

    def __init__(self, sandbox, chance):
        self.sandbox, self.chance = sandbox, chance
        self.fillers = {}

    def start(self, **options):
        size, filler = self.chance.randrange(40, 400), self.chance.randrange(97, 123)
        writer = self.sandbox.emitter(size=size, filler=filler, **options,
                                      wrapper=["taskset", "--cpu-list", ",".join(map(str, CPUS))])
        self.fillers[writer.tag] = bytes([filler]) * (size - 26)
        return writer

    def pause(self):
        time.sleep(self.chance.uniform(0, 0.002))

    def wave(self, victim_count, bystanders):
        """Kills writers that run flat out, and stops and continues any writer meanwhile."""
        victims = [self.start(events=20_000, threads=self.chance.choice([1, 2]))
                   for _ in range(victim_count)]
        survivor = self.start(events=10_000)
        for writer in [*victims, survivor]:
            writer.ready()
        stopped = []
        for victim in victims:
            victim.go()
            if victim is victims[0]:
                survivor.go()
            self.pause()
            if self.chance.random() < 0.5:
                stopped.append(self.chance.choice([victim, survivor, survivor, *bystanders]))
                stopped[-1].popen.send_signal(signal.SIGSTOP)
                self.pause()
            victim.popen.kill()
        if stopped and self.chance.random() < 0.3:
            time.sleep(0.6)  # long enough to be taken for dead, if time were evidence
        for writer in stopped:
            writer.popen.send_signal(signal.SIGCONT)
        survivor.finish()
        for victim in victims:
            victim.popen.communicate(timeout=DEADLINE)


@pytest.mark.parametrize("mode", MODES)
def test_random_kills_among_busy_writers(daemon, sandbox, mode):
    packet, packets, per_wave = 64 * 1024, 16, 4
    session = daemon.trace(mode, f"--subbuf-size={packet}", f"--num-subbuf={packets}")
    crowd = Crowd(sandbox, random.Random(f"{SEED} {mode}"))
    bystanders = [crowd.start(seconds=3600, threads=2, pin=True, rate=0.05).go()]
    certain = kill_in_event(sandbox)
    for _ in range(KILLS // per_wave):
        for cpu in CPUS:
            wait_until_in_service(daemon, packet, cpu)
        crowd.wave(per_wave, bystanders)
    bystanders[0].interrupt()
    for cpu in CPUS:  # closes any packet that has a hole
        write(sandbox, packet // EVENT + 1, tag=10 ** 6 + cpu,
              wrapper=["taskset", "--cpu-list", str(cpu)])
    later = [run for cpu in CPUS for run in go_round(daemon, sandbox, packets, packet, cpu)]
    counts = [stream(daemon, cpu)["incidents"] for cpu in CPUS]
    session.destroy()

    trace = read_trace(session.output)
    check_whole(trace, *later)
    check_indexes(session.output)
    plain = [certain.tag, *(run.tag for run in later), *(10 ** 6 + cpu for cpu in CPUS)]
    checked = check_no_torn_event(session.output, {**crowd.fillers, **dict.fromkeys(plain, FILLER)})
    print(f"{KILLS} kills, {trace.events} events, {checked} outside salvaged packets: {counts}")
    assert counts == [incidents(session.output, cpu) for cpu in CPUS]
    assert counts[0]["repair"] > 0 and not any("late_commit" in each for each in counts)
