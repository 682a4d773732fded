# SPDX-License-Identifier: GPL-2.0-only
"""Where a rig's traces go when they leave the consumer: lttng-relayd, or `numadrain collect`."""
import io
from contextlib import ExitStack, contextmanager, redirect_stderr
from dataclasses import dataclass
from pathlib import Path
from typing import Iterator, Mapping

from tests.harness import Process, Sandbox, free_port
from tests.harness.collector import SENDER, Certificates, Collector, Site
from tests.harness.relayd import Relayd
from tests.harness.sandbox import Command

NAME = "trace"
RESERVE = "256MiB"  # the default size, but claimed at start, so that a short load is not charged


@dataclass(frozen=True)
class Route:
    """How numadrain sends. Stock always sends to lttng-relayd, in plain text."""

    to_collector: bool = True
    tls: bool = False
    compression: str = "none"
    over_veth: bool = False  # between two network namespaces, which start_rig makes
    host: str = "127.0.0.1"
    near: Command = ()  # commands that exec the session daemon, and the server
    far: Command = ()


@dataclass(frozen=True)
class Remote:
    server: Process
    folder: Path  # of the trace
    create: tuple[str, ...]  # options of `lttng create`
    config: Mapping[str, object]


@contextmanager
def start_remote(sandbox: Sandbox, route: Route, is_numadrain: bool,
                 output: Path) -> Iterator[Remote]:
    """Without a spool, whose disk would pass for the link."""
    with ExitStack() as stack:
        if route.to_collector and is_numadrain:
            keys = Certificates(sandbox.folder / "tls", route.host) if route.tls else None
            site = Site(sandbox, output, f"{route.host}:{free_port()}", keys)
            collector = stack.enter_context(
                Collector(sandbox, site.collector_config(f"reserve: {RESERVE}"), wrapper=route.far))
            yield Remote(collector.process, output / SENDER / NAME, (),
                         {"reserve": RESERVE,
                          "relay": site.relay_keys(spool="off", compression=route.compression)})
        else:
            relayd = stack.enter_context(Relayd(sandbox, output, route.far, route.host))
            yield Remote(relayd.process, relayd.folder(NAME),
                         (f"--set-url={relayd.url(NAME)}",), {})
        with redirect_stderr(io.StringIO()):  # where the harness copies the server's log
            stack.close()
