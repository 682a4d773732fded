# SPDX-License-Identifier: GPL-2.0-only
"""How much a collector takes under TLS on one CPU, and on all of its node's.

Real senders would need as much CPU as it does, so these encrypt before the clock starts."""
import io
import os
import socket
import ssl
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, redirect_stderr
from pathlib import Path
from typing import Callable, Mapping, TypeVar

from tests.harness import DEADLINE, Sandbox, Unavailable
from tests.harness.collector import Certificates, Collector, Site
from tests.harness.mock_sender import FLUSH, hello, record

from . import GIB, MIB, counters, scratch
from .figures import Figure, Readings, Target
from .remote import RESERVE

T = TypeVar("T")

NAME = "collector-cores"
ROUNDS = 5
TITLE = "A collector with 8 TLS senders, flat out"

_NAMES = [f"host{number}" for number in range(8)]
_PACKETS = 96


def _packet(number: int) -> bytes:
    return bytes([number]) * MIB


class _Sender:
    def __init__(self, address: str, name: str, files: Mapping[str, str]) -> None:
        context = ssl.create_default_context(cafile=files["ca"])
        context.load_cert_chain(files["cert"], files["key"])
        host, port = address.rsplit(":", 1)
        self._socket = socket.create_connection((host, int(port)), DEADLINE)
        self._received, self._to_send = ssl.MemoryBIO(), ssl.MemoryBIO()
        self._tls = context.wrap_bio(self._received, self._to_send, server_hostname=host)
        self._exchange(self._tls.do_handshake)
        self._socket.sendall(self._encrypt(hello(name.encode())))
        self._records = [self._encrypt(record(number=number, body=_packet(number)))
                         for number in range(_PACKETS)]
        self._records.append(self._encrypt(record(FLUSH, _PACKETS)))

    def _encrypt(self, text: bytes) -> bytes:
        self._tls.write(text)
        return self._to_send.read()

    def _exchange(self, step: Callable[[], T]) -> T:
        while True:
            try:
                return step()
            except ssl.SSLWantReadError:
                self._socket.sendall(self._to_send.read())
                answer = self._socket.recv(MIB)
                assert answer, "the collector hung up"
                self._received.write(answer)

    def deliver(self) -> None:
        """Returns once all is acknowledged: a reply ends in its count of records."""
        for each in self._records:
            self._socket.sendall(each)
        while int.from_bytes(self._exchange(lambda: self._tls.read(16))[8:],
                             "little") < len(self._records):
            pass

    def close(self) -> None:
        self._socket.close()


def _run(cpus: list[int], folders: list[Path]) -> tuple[float, float]:
    """MiB/s, and the seconds per GiB that its drain thread took."""
    with redirect_stderr(io.StringIO()), ExitStack() as stack:
        sandbox = stack.enter_context(Sandbox())
        certificates = Certificates(sandbox.folder / "tls")
        certificates.make("sender", *_NAMES)
        site = Site(sandbox, folders[0], certificates=certificates)
        collector = stack.enter_context(Collector(
            sandbox, site.collector_config(f"reserve: {RESERVE}"),
            wrapper=("taskset", "--cpu-list", ",".join(map(str, cpus)))))
        senders = [stack.enter_context(closing(_Sender(site.address, name, certificates.of(name))))
                   for name in _NAMES]

        others = os.sched_getaffinity(0) - set(cpus) or set(cpus)
        drain_cpu, start = -counters.drain_cpu_seconds(collector.process), time.monotonic()
        with ThreadPoolExecutor(len(senders), "", os.sched_setaffinity, (0, others)) as pool:
            list(pool.map(_Sender.deliver, senders))
        seconds = time.monotonic() - start
        drain_cpu += counters.drain_cpu_seconds(collector.process)

        for name in _NAMES:
            with open(site.output / name / "s/ust/d/chan_0", "rb") as stored:
                assert all(stored.read(MIB) == _packet(number) for number in range(_PACKETS)) \
                    and not stored.read(1), f"{name}'s packets differ"
    scratch.empty(folders)
    size = len(_NAMES) * _PACKETS * MIB
    return size / MIB / seconds, drain_cpu / (size / GIB)


def measure(consumer: Path, folders: list[Path], seconds: float) -> Readings:
    cpus = max(counters.cpus_by_node().values(), key=len)
    if len(cpus) < 2:
        raise Unavailable("needs a node with two CPUs")
    (one, _), (every, drain_cpu) = _run(cpus[:1], folders), _run(cpus, folders)
    return {
        Figure("Acknowledged, on one CPU", "MiB/s"): one,
        Figure(f"On {len(cpus)} CPUs", "MiB/s"): every,
        Figure("All against one", "×", Target("at least", 1, relative=False)): every / one,
        Figure("Its drain thread's CPU, on all", "s/GiB"): drain_cpu,
    }
