# SPDX-License-Identifier: GPL-2.0-only
"""A Debian root in a container."""
import subprocess
from contextlib import contextmanager
from pathlib import Path

from tests.harness import DEADLINE, wait_until

APT = "DEBIAN_FRONTEND=noninteractive apt-get -qq -o Dpkg::Use-Pty=0 --yes --no-install-recommends"
PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin"


class Root:
    def __init__(self, path):
        self.path = path
        self._nspawn = ["systemd-nspawn", "--quiet", "--register=no", "--keep-unit",
                        "--link-journal=no", f"--directory={path}"]
        self._enter = [*self._nspawn, "--console=pipe", "--as-pid2", "--resolv-conf=copy-host"]

    def run(self, script, check=True):
        result = subprocess.run([*self._enter, "bash", "-ec", script], text=True, env={
            "PATH": PATH}, stdin=subprocess.DEVNULL, capture_output=True)
        assert not check or result.returncode == 0, \
            f"`{script}` failed:\n{result.stdout[-8000:]}{result.stderr[-4000:]}"
        return result

    def output(self, script):
        return self.run(script).stdout.strip()

    def follow(self, example):
        """Types an example in the checkout, as root, who needs no sudo."""
        return self.output("cd /src\n" + example.commands.replace("sudo ", ""))

    @contextmanager
    def booted(self):
        """With systemd, but neither a network nor tracefs."""
        boot = [*self._nspawn, "--boot", "--private-network", "--console=passive",
                "systemd.mask=sys-kernel-tracing.mount", "systemd.mask=sys-kernel-debug.mount"]
        offline = self._enter
        with subprocess.Popen(boot, stdin=subprocess.DEVNULL) as container:
            try:
                init = wait_until(lambda: _systemd_under(container.pid), "the container to boot")
                self._enter = ["nsenter", "--all", "--root", "--wd", f"--target={init}"]
                wait_until(lambda: self.run("systemctl is-active multi-user.target", check=False)
                           .returncode == 0, "its services to start")
                yield
            finally:
                self._enter = offline
                container.terminate()
                container.wait(DEADLINE)


def _systemd_under(parent):
    children = Path(f"/proc/{parent}/task/{parent}/children").read_text().split()
    return next((pid for pid in children if Path(f"/proc/{pid}/comm").read_text() == "systemd\n"),
                None)
