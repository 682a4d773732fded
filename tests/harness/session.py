# SPDX-License-Identifier: GPL-2.0-only
"""A recording session, driven through the lttng client."""
import re
import subprocess
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Optional, Union
from xml.etree import ElementTree

from .sandbox import Sandbox, User

Argument = Union[str, Path]

_NAME_IS_POSITIONAL = {"create", "start", "stop", "destroy", "rotate", "clear", "list", "save"}


@dataclass(frozen=True)
class Client:
    """The lttng command, as one user."""

    sandbox: Sandbox
    user: Optional[User] = None
    group: str = "tracing"

    def __call__(self, *arguments: Argument, **options: Any) -> "subprocess.CompletedProcess[str]":
        return self.sandbox.run(["lttng", "--no-sessiond", f"--group={self.group}", *arguments],
                                self.user, **options)


def parse_mi(text: str) -> ElementTree.Element:
    """The output of `lttng --mi xml`, without its namespace."""
    return ElementTree.fromstring(re.sub(r' xmlns="[^"]*"', "", text, count=1))


@dataclass(frozen=True)
class Session:
    client: Client
    name: str
    output: Path
    relay_output: Optional[Path] = None  # of the lttng-relayd that writes it

    def lttng(self, command: str, *arguments: Argument, mi: bool = False,
              **options: Any) -> "subprocess.CompletedProcess[str]":
        """Runs a command, such as "snapshot record", on this session."""
        name = self.name if command in _NAME_IS_POSITIONAL else f"--session={self.name}"
        return self.client(*(["--mi=xml"] if mi else []), *command.split(), name, *arguments,
                           **options)

    def mi(self, command: str, *arguments: Argument) -> ElementTree.Element:
        return parse_mi(self.lttng(command, *arguments, mi=True).stdout)

    def add_channel(self, *options: str, name: str = "chan", only_tag: int = 0) -> None:
        """Adds a user-space channel that records emit's events."""
        self.lttng("enable-channel", "--userspace", name, *options)
        self.lttng("enable-event", "--userspace", f"--channel={name}", "emit:*",
                   *([f"--filter=tag == {only_tag}"] if only_tag else []))

    def start(self) -> None:
        self.lttng("start")

    def stop(self) -> None:
        self.lttng("stop")

    def clear(self) -> None:
        self.lttng("clear")

    def destroy(self) -> None:
        self.lttng("destroy")

    def rotate(self) -> Path:
        """Returns the finished chunk."""
        result = self.mi("rotate")
        path = result.findtext(".//relative_path" if self.relay_output else ".//absolute_path")
        assert path, "the rotation named no archive"
        folder = self.relay_output / path if self.relay_output else Path(path)
        if folder == self.output:  # all that lttng-relayd says of a session's first archive
            (folder,) = folder.glob("archives/*")
        return folder

    def snapshot(self, *options: str) -> Path:
        """Returns the folder written."""
        before = set(self.output.glob("*"))
        self.lttng("snapshot record", *options)
        (folder,) = set(self.output.glob("*")) - before
        return folder

    def discarded_events(self) -> int:
        return self._total("discarded_events")

    def lost_packets(self) -> int:
        return self._total("lost_packets")

    def _total(self, counter: str) -> int:
        figures = [int(element.text or "") for element in self.mi("list").iter(counter)]
        assert figures, f"lttng list shows no {counter}"
        return sum(figures)
