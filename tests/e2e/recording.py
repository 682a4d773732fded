# SPDX-License-Identifier: GPL-2.0-only
"""Runs of `numadrain record`, and the processes that it starts."""
import subprocess

from tests.harness import EMIT, NUMADRAIN, Process, stream_files, wait_until


class Recorder:
    """Runs `record` in the sandbox, with a temporary folder that shows what it leaves behind."""

    def __init__(self, sandbox, user=None, wrapper=()):
        self.sandbox, self.user, self.wrapper = sandbox, user, wrapper
        self.home = sandbox.home(user)
        self.output = self.home / "trace"
        self.program = sandbox.reachable(NUMADRAIN, user)
        self.emit = sandbox.reachable(EMIT, user)
        self.temporary = self.home / "tmp"
        self.temporary.mkdir(exist_ok=True)
        self.temporary.chmod(0o1777)

    def command(self, *arguments):
        return [*self.wrapper, "env", f"--chdir={self.home}", f"TMPDIR={self.temporary}",
                self.program, "record", *(["-o", self.output] if self.output else []), *arguments]

    def run(self, *arguments, status=0, env={}):
        result = self.sandbox.run(self.command(*arguments), self.user, env, check=False)
        assert result.returncode == status, result.stderr
        return result

    def start(self, *options, emit=(), **popen_options):
        """Returns once emit has its rings and waits for a line."""
        popen_options.setdefault("stdin", subprocess.PIPE)
        popen = self.sandbox.start(self.command(*options, "--", self.emit, "--wait", *emit),
                                   self.user, stdout=subprocess.PIPE, stderr=subprocess.PIPE,
                                   **popen_options)
        assert popen.stdout.readline() == "ready\n", popen.stderr.read()
        return popen

    def await_events(self):
        wait_until(lambda: any(path.stat().st_size for path in stream_files(self.output)),
                   "events to reach the trace")


def helper(popen, role):
    """The owner, the session daemon, the consumer or the engine of a recording."""
    (owner,) = (child for child in Process(popen.pid).children() if "record" in child.argv)
    (sessiond,) = owner.children()
    (consumer,) = (child for child in sessiond.children() if child.name != "lttng-runas")
    engine = next((child for child in consumer.children() if child.name == "numadrain"), consumer)
    return {"owner": owner, "sessiond": sessiond, "consumer": consumer, "engine": engine}[role]
