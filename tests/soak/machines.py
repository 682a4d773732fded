# SPDX-License-Identifier: GPL-2.0-only
"""Two traced machines, each with its sessions and the mishaps that can befall it."""
import shutil
import signal
import time
from contextlib import ExitStack

from tests.harness import NUMADRAIN, Mount, Sandbox, Service, Sessiond, read_trace, wait_until
from tests.harness.collector import Certificates, Collector, Site
from tests.harness.flight import flight_config, take_snapshot
from tests.harness.relayd import Relayd

from .books import Account, Holdings

# A stall of a second or two outlasts these and the reserve, so some rounds lose events.
SMALL = ("--subbuf-size=64K", "--num-subbuf=8")
RESERVE = "4MiB"
LOAD = {"threads": 2, "pin": True, "size": 1000, "rate": 3, "seconds": 4}
VICTIM_TAG = 1_000_000


class Machine(ExitStack):
    def __init__(self, dice):
        super().__init__()
        self.dice = dice

    def trace(self, *options, create=(), **more):
        """Victims write to no such session."""
        session = self.daemon.create(*create, **more)
        session.lttng("enable-channel", "--userspace", "chan", *options)
        session.lttng("enable-event", "--userspace", "--channel=chan", "emit:*",
                      f"--filter=tag != {VICTIM_TAG}")
        session.start()
        return session

    def lasting(self, mishap):
        with mishap:
            time.sleep(self.dice.uniform(0.1, 2))

    def rotate(self):
        self.dice.choice(self.accounts).session.lttng("rotate")

    def play_round(self):
        """Returns the names of its mishaps."""
        load = self.sandbox.emitter(**LOAD).go()
        mishaps = self.dice.choices(self.mishaps(), k=2)
        for mishap in mishaps:
            mishap()
        self.settle(load.finish())
        return [mishap.__name__ for mishap in mishaps]


class Local(Machine):
    """The service, with two disks, lttng-relayd and the flight recorder."""

    def start(self):
        self._disks = [self.enter_context(Mount("ext4", 256)) for _ in range(2)]
        self.sandbox = self.enter_context(Sandbox())
        self._relayd = self.enter_context(Relayd(self.sandbox))
        self._service = self.enter_context(Service(self.sandbox, self._config(self._disks)))
        self.daemon = self.enter_context(Sessiond(self.sandbox, config=self._service.config))

        sessions = {
            "per-user rings": self.daemon.trace(*SMALL),
            # These hold a whole load, as lttng-sessiond may miss an exited program's discards.
            "per-process rings": self.trace("--buffers-pid", "--subbuf-size=1M", "--num-subbuf=8"),
            "lttng-relayd": self.trace(*SMALL, relay=self._relayd),
        }
        self.accounts = [Account(name, each, each.output) for name, each in sessions.items()]
        self.trace(*SMALL, create=["--snapshot"], name="history")
        self.holdings = [Holdings("the service")]
        self._kills_a_writer = False

    def _config(self, disks):
        return flight_config(self.sandbox.folder / "snapshots",
                             {"disks": [disk.path for disk in disks], "reserve": RESERVE},
                             before="200ms", hold_off=0, sessions="history")

    def mishaps(self):
        return [self.rotate, self.freeze_a_disk, self.pause_relayd, self.pause_the_service,
                self.reload, self.fire, self.kill_a_writer, self.pass_a_session]

    def freeze_a_disk(self):
        self.lasting(self.dice.choice(self._disks).frozen())

    def pause_relayd(self):
        self.lasting(self._relayd.process.paused())

    def pause_the_service(self):
        self.lasting(self._service.process.paused())

    def reload(self):
        self._service.reload(self._config(self.dice.sample(self._disks, self.dice.choice([1, 2]))))

    def fire(self):
        folder = take_snapshot(self._service)
        read_trace(folder).check_order()
        self._delete(folder)

    def kill_a_writer(self):
        """Once the load has ended, so that the loss is exactly its one event."""
        self._kills_a_writer = True

    def pass_a_session(self):
        session = self.trace(*SMALL)
        session.destroy()
        self._delete(session.output)

    def settle(self, emitted):
        victims = [self._die_in_an_event()] if self._kills_a_writer else []
        self._kills_a_writer = False
        for account in self.accounts:
            account.close_round()
        self.holdings[0].sample(self._service.process)
        self.accounts[0].settle(emitted, *victims, torn=len(victims))
        for account in self.accounts[1:]:
            account.settle(emitted)

    def _die_in_an_event(self):
        def repairs():
            return self._service.log.count("its ring is repaired")

        session, before = self.accounts[0].session, repairs()
        session.stop()  # makes room
        session.start()
        emitted = self.sandbox.emitter(tag=VICTIM_TAG, events=3, then_signal=signal.SIGKILL.value
                                       ).finish(status=-signal.SIGKILL)
        wait_until(lambda: repairs() > before, "the repair")
        return emitted

    def _delete(self, folder):
        self.sandbox.run([NUMADRAIN, "gather", folder])
        shutil.rmtree(folder)


class Sender(Machine):
    """A drop-in that sends to a collector."""

    def start(self):
        self.sandbox = self.enter_context(Sandbox())
        self._site = Site(self.sandbox, certificates=Certificates(self.sandbox.folder / "tls"))
        self._start_collector()
        self.callback(lambda: self._collector.close())
        config = self._site.sender_config(f"reserve: {RESERVE}", compression="lz4")
        self.daemon = self.enter_context(Sessiond(self.sandbox, config=config))
        session = self.trace(*SMALL)
        self.accounts = [Account("a collector", session, self._site.folder(session))]
        self.holdings = Holdings("the sender"), Holdings("the collector")
        self.spares_the_collector = False

    def _start_collector(self):
        self._collector = Collector(self.sandbox, self._site.collector_config("reserve: 16MiB"))

    def mishaps(self):
        return [self.rotate, self.pause_the_collector, self.pause_the_sender,
                *([] if self.spares_the_collector else [self.kill_the_collector])]

    def pause_the_collector(self):
        self.lasting(self._collector.process.paused())

    def pause_the_sender(self):
        self.lasting(self.daemon.consumer.paused())

    def kill_the_collector(self):
        self._collector.kill()
        self._collector.close()
        time.sleep(self.dice.uniform(0, 2))
        self._start_collector()

    def settle(self, emitted):
        (account,) = self.accounts
        account.close_round()
        wait_until(lambda: not self._site.spooled_bytes(), "the spool to be delivered")
        self.holdings[0].sample(self.daemon.consumer)
        self.holdings[1].sample(self._collector.process)
        account.settle(emitted)
