# SPDX-License-Identifier: GPL-2.0-only
"""The flight recorder: its key, firing it, and what its snapshots say."""
import json
import subprocess
from pathlib import Path
from typing import Any, Optional, Union

from .build import NUMADRAIN
from .service import Service, status
from .sessiond import Sessiond
from .waiting import wait_until

Engine = Union[Service, Sessiond]


def flight_config(output: Optional[Path] = None, more: dict[str, Any] = {}, **keys: Any) -> str:
    flight = {"before": "1h", "after": 0, **({"output": output} if output else {}), **keys}
    return json.dumps({"flight_recorder": flight, **more}, default=str)


def try_snapshot(engine: Engine, *options: str) -> "subprocess.CompletedProcess[str]":
    return engine.sandbox.run([NUMADRAIN, "snapshot", "-c", engine.config_file, *options],
                              check=False)


def take_snapshot(engine: Engine, *options: str) -> Path:
    result = try_snapshot(engine, *options)
    assert result.returncode == 0, result.stderr
    return Path(result.stdout.rstrip("\n"))


def snapshots(output: Path) -> list[Path]:
    return sorted(output.glob("*Z-*"), key=lambda path: int(path.name.rpartition("-")[2]))


def summary(folder: Path) -> dict[str, Any]:
    content: dict[str, Any] = json.loads((folder / "summary/snapshot.json").read_text())
    return content


def wait_for_count(engine: Engine, name: str, count: int) -> dict[str, int]:
    """Gives all the flight recorder's counts, once the one named has got that far."""
    wait_until(lambda: status(engine)["flight_recorder"][name] >= count, f"{count} {name}")
    counts: dict[str, int] = status(engine)["flight_recorder"]
    return counts


def wait_until_drained(engine: Engine, packet_size: int) -> None:
    wait_until(lambda: all(stream["ring_used_bytes"] < packet_size
                           for stream in status(engine)["streams"]), "the rings to be drained")
