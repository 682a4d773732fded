# SPDX-License-Identifier: GPL-2.0-only
"""Seeded random commands under load, checked against a model of what each trace must hold."""
import itertools
import os
import random

import pytest

from support import LOSSLESS, ROOMY, check_trace
from tests.harness import Trace, check_indexes, read_trace, stream_files

STEPS = int(os.environ.get("NUMADRAIN_TEST_STEPS", 30))
SEEDS = os.environ.get("NUMADRAIN_TEST_SEEDS", "1 2").split()
FIRST_LOAD_TAG = 1_000_000


class Model:
    """A session, and the bursts that its current chunk or its rings must hold.

    A burst runs between two commands, so its fate is known exactly. The load runs across them."""

    def __init__(self, daemon, kind, bursts, relay):
        self.snapshots = kind == "snapshot"
        self.session = daemon.create(*(["--snapshot"] if self.snapshots else []), relay=relay)
        buffers = "--buffers-pid" if kind == "pid" else "--buffers-uid"
        for name, comparison in (("bursts", "<"), ("load", ">=")):
            self.session.lttng("enable-channel", "--userspace", name, buffers,
                               *(ROOMY if self.snapshots else LOSSLESS))
            self.session.lttng("enable-event", "--userspace", f"--channel={name}", "emit:*",
                               f"--filter=tag {comparison} {FIRST_LOAD_TAG}")
        self.bursts = bursts
        self.held, self.archived = [], []
        self.interruptions = 0
        self.start()

    def moves(self):
        moves = [self.stop if self.active else self.start, self.clear]
        if self.snapshots:
            return moves + [self.snapshot] * 2
        return moves + [self.rotate] * 2 * self.has_chunk

    def start(self):
        self.session.start()
        self.active = self.has_chunk = True

    def stop(self):
        self.session.stop()
        self.active = False
        self.interruptions += 1

    def clear(self):
        self.session.clear()
        self.held = []
        self.has_chunk = self.active
        self.interruptions += 1

    def rotate(self):
        self.check(self.session.rotate(), self.held)
        self.archived += self.held
        self.held = []
        self.has_chunk = self.active

    def snapshot(self):
        before = set(self.session.output.glob("*"))
        self.session.lttng("snapshot record")
        for folder in set(self.session.output.glob("*")) - before:
            self.check(folder, self.held)

    def destroy(self):
        self.session.destroy()
        if not self.snapshots:
            self.check(self.session.output, self.archived + self.held)

    def check(self, folder, expected):
        trace = read_trace(folder) if stream_files(folder) else Trace()
        trace.check_order()
        if trace.runs and not self.snapshots:
            check_indexes(folder)
            assert all(len(runs) <= 1 + self.interruptions for runs in trace.runs.values())
        for burst in self.bursts:
            assert trace.of(burst) == ([range(burst.events)] if burst in expected else [])


class World:
    def __init__(self, daemon, dice, relay):
        self.daemon, self.sandbox, self.dice, self.relay = daemon, daemon.sandbox, dice, relay
        self.bursts, self.visitors = [], []
        self.load_tags = itertools.count(FIRST_LOAD_TAG)
        self.witness = daemon.trace(*LOSSLESS, relay=relay)  # only ever rotated: misses nothing
        self.resident = self.start_load(threads=2, seconds=3000, rate=0.05)
        self.models = [self.new_model(kind) for kind in ("uid", "pid", "snapshot")]

    def step(self):
        if self.dice.random() < 0.5:
            self.burst()
        if self.dice.random() < 0.5:  # ends during one of the next commands
            self.visitors.append(self.start_load(seconds=self.dice.uniform(0, 0.3), rate=0.5))
        model = self.dice.choice(self.models)
        move = self.dice.choice([*model.moves() * 3, self.witness.rotate, model.destroy])
        print(model.session.name, move.__qualname__)
        move()
        if move == model.destroy:
            kind = self.dice.choice(["uid", "pid", "snapshot"])
            self.models[self.models.index(model)] = self.new_model(kind)

    def new_model(self, kind):
        return Model(self.daemon, kind, self.bursts, self.relay)

    def start_load(self, **options):
        return self.sandbox.emitter(tag=next(self.load_tags), size=500, **options).go()

    def burst(self):
        self.bursts.append(self.sandbox.emit(events=self.dice.choice([1, 50, 2500])))
        for model in self.models:
            if model.active:
                model.held.append(self.bursts[-1])

    def end(self):
        load = [self.resident.interrupt(), *(visitor.finish() for visitor in self.visitors)]
        for model in self.models:
            model.destroy()
        self.witness.destroy()
        check_trace(self.witness.output, *load, *self.bursts)


def play(daemon, seed, relay=None):
    world = World(daemon, random.Random(int(seed)), relay)
    for _ in range(STEPS):
        world.step()
    world.end()
    assert daemon.messages("error") == []


@pytest.mark.slow
@pytest.mark.parametrize("seed", SEEDS)
def test_every_event_is_accounted_for(start_daemon, routing, seed):
    daemon = start_daemon(config=routing + ("io: auto" if int(seed) % 2 else "io: sync"))
    play(daemon, seed)


@pytest.mark.slow
@pytest.mark.parametrize("seed", SEEDS[::2])
def test_every_event_reaches_relayd(daemon, relay, seed):
    play(daemon, seed, relay)
