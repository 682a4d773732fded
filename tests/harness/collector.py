# SPDX-License-Identifier: GPL-2.0-only
"""`numadrain collect`, and the configuration of those who send to it."""
import json
import shutil
import subprocess
import time
from pathlib import Path
from typing import Any, Optional

from .build import REPOSITORY, Unavailable
from .ports import free_port
from .sandbox import Sandbox
from .service import Service
from .session import Session

SENDER = "web1"


class Certificates:
    """An authority, made as the manual says."""

    def __init__(self, folder: Path, *collector_names: str) -> None:
        if not shutil.which("certtool"):
            raise Unavailable("needs certtool: run scripts/install-packages test")
        self.folder = folder
        self.command = f"{REPOSITORY}/scripts/make-certificates {folder}"
        self.make("collector", *collector_names or ["127.0.0.1"])
        self.make("sender", SENDER)

    def make(self, role: str, *names: str) -> None:
        subprocess.run([REPOSITORY / "scripts/make-certificates", self.folder, role, *names],
                       check=True, capture_output=True)

    def renew(self, name: str, days: int, role: str = "client") -> None:
        """With the same key. It ends that many days from now, which may be in the past."""
        begin, end = (time.strftime("%F %T UTC", time.gmtime(time.time() + 86400 * offset))
                      for offset in (-100, days))
        subject = f"dns_name = {name}" if role == "client" else "ip_address = 127.0.0.1"
        subprocess.run(
            ["certtool", "--generate-certificate", f"--load-privkey={name}.key",
             "--load-ca-certificate=ca.pem", "--load-ca-privkey=ca.key", "--template=/dev/stdin",
             f"--outfile={name}.pem"], cwd=self.folder, check=True, capture_output=True, text=True,
            input=f'cn = {name}\n{subject}\nsigning_key\ntls_www_{role}\n'
                  f'activation_date = "{begin}"\nexpiration_date = "{end}"\n')

    def of(self, name: str) -> dict[str, str]:
        """The `tls` key."""
        return {"ca": f"{self.folder}/ca.pem", "cert": f"{self.folder}/{name}.pem",
                "key": f"{self.folder}/{name}.key", "crl": f"{self.folder}/crl.pem"}


class Site:
    """Where a collector listens and stores. It outlasts each run of the collector."""

    def __init__(self, sandbox: Sandbox, output: Optional[Path] = None, address: str = "",
                 certificates: Optional[Certificates] = None) -> None:
        self.sandbox = sandbox
        self.address = address or f"127.0.0.1:{free_port()}"
        self.certificates = certificates
        self.output = output or sandbox.folder / "collected"
        self.output.mkdir(exist_ok=True)
        self.spool = sandbox.folder / "spool"

    def relay_keys(self, limit: str = "256MiB", **relay: Any) -> dict[str, Any]:
        return {"to": self.address, "name": SENDER, "tls": self._tls(SENDER),
                "spool": {"path": str(self.spool), "limit": limit}, **relay}

    def sender_config(self, more: str = "", **relay: Any) -> str:
        return f"relay: {json.dumps(self.relay_keys(**relay))}\n{more}"

    def collector_config(self, more: str = "", **collect: Any) -> str:
        collect = {"listen": self.address, "output": str(self.output),
                   "tls": self._tls("collector"), **collect}
        return f"collect: {json.dumps(collect)}\n{more}"

    def folder(self, session: Session, sender: str = SENDER) -> Path:
        return self.output / sender / session.output.name

    def spooled_bytes(self) -> int:
        total = 0
        for segment in self.spool.glob("*.spool"):
            try:
                total += segment.stat().st_size
            except FileNotFoundError:
                pass
        return total

    def _tls(self, name: str) -> Any:
        return self.certificates.of(name) if self.certificates else "off"


class Collector(Service):
    command, config_name, log_name = "collect", "collector.yaml", "collector.log"
