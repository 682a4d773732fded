# SPDX-License-Identifier: GPL-2.0-only
"""`trace-cmd record` and numadrain, each recording ftrace. Only for the emulated machine."""
import os
import re
import signal
import subprocess
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Iterator

from tests.harness import Process, Sandbox, wait_until
from tests.harness.ftrace import QUIET_EVENT, TRACEFS, hide_symbols, instances

from .figures import OURS

_BUFFER_KIB = 4096


@dataclass(frozen=True)
class Recorder:
    sandbox: Sandbox
    popen: "subprocess.Popen[str]"
    output: Path

    @property
    def instance(self) -> str:
        (name,) = instances() or instances("theirs")
        return name

    def events_read(self) -> int:
        """By the kernel's count."""
        files = TRACEFS.glob(f"instances/{self.instance}/per_cpu/*/stats")
        return sum(int(count) for stats in files
                   for count in re.findall(r"read events: (\d+)", stats.read_text()))

    def finish(self) -> float:
        """Gives all the CPU time that it and its children have had."""
        assert self.popen.stdin
        self.popen.stdin.close()
        _, status, usage = os.wait4(self.popen.pid, 0)
        self.popen.returncode = os.waitstatus_to_exitcode(status)
        assert self.popen.returncode == 0, f"the recorder ended with {self.popen.returncode}"
        return float(usage.ru_utime + usage.ru_stime)


def _has_command(recorder: Process) -> bool:
    return any(child.name == "cat" for child in recorder.children())


def _remove_their_instance() -> bool:
    with suppress(OSError):  # it is busy until its recorders have gone
        (TRACEFS / "instances/theirs").rmdir()
    return not instances("theirs")


@contextmanager
def start_recorder(who: str, numadrain: Path, folders: list[Path]) -> Iterator[Recorder]:
    """Each records until its command, `cat`, has no more input. trace-cmd has the first folder."""
    output = folders[0] / "trace"
    with Sandbox() as sandbox:
        hide_symbols(sandbox)  # one lists them as it starts, and the other as it stops
        config = sandbox.folder / "config.yaml"
        config.write_text(f"disks: {list(map(str, folders))}")
        command = (
            [numadrain, "record", "-c", config, f"--buffer={_BUFFER_KIB}K", "-o", output,
             "-k", QUIET_EVENT, "--"] if who == OURS else
            ["trace-cmd", "record", "--compression", "none", "-o", output, "-B", "theirs",
             "-C", "mono", "-b", _BUFFER_KIB, "-e", QUIET_EVENT])
        popen = sandbox.start([*map(str, command), "cat"], stdin=subprocess.PIPE,
                              stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL,
                              start_new_session=True)
        wait_until(lambda: _has_command(Process(popen.pid)), "the recording to start")
        recorder = Recorder(sandbox, popen, output)
        try:
            yield recorder
        finally:
            if popen.returncode is None and who == OURS:
                recorder.finish()
            elif popen.returncode is None:  # which spares its copy
                os.killpg(popen.pid, signal.SIGKILL)
                popen.wait()
    wait_until(_remove_their_instance, "trace-cmd to end")
    for folder in folders:
        subprocess.run(["find", folder, "-mindepth", "1", "-delete"], check=True)
    os.sync()
