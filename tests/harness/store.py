# SPDX-License-Identifier: GPL-2.0-only
"""Places for rclone to upload to. Each is the remote "store" in a configuration file of its own."""
import json
import os
import shutil
import socket
import subprocess
import tempfile
from pathlib import Path
from typing import Any, Union

from .build import Unavailable
from .ports import free_port
from .sandbox import Sandbox
from .waiting import DEADLINE, wait_until

# scripts/install-packages puts seaweedfs here.
SEAWEEDFS = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "numadrain/seaweedfs")

_KEY, _SECRET = "test-key", "test-secret"


class Store:
    def __init__(self, sandbox: Sandbox, **remote: Union[str, Path]) -> None:
        if not shutil.which("rclone"):
            raise Unavailable("needs rclone")
        self.sandbox = sandbox
        self.queue = sandbox.folder / "queue"
        self.rclone_config = sandbox.folder / "rclone.conf"
        self.rclone_config.write_text(
            "[store]\n" + "".join(f"{key} = {value}\n" for key, value in remote.items()))
        self.rclone_config.chmod(0o600)

    def config(self, **keys: Any) -> str:
        """The `archive` key."""
        keys = {"to": "store:traces", "rclone_config": self.rclone_config, "queue": self.queue,
                "shutdown_wait": f"{DEADLINE:g}s", **keys}
        return f"archive: {json.dumps(keys, default=str)}\n"

    def rclone(self, *arguments: Union[str, Path]) -> str:
        return self.sandbox.run(["rclone", "--config", self.rclone_config, *arguments]).stdout

    def entries(self) -> list[dict[str, Any]]:
        """What waits in the queue, which must be at rest."""
        return [json.loads(path.read_text()) for path in self.queue.glob("*.json")]

    def wait(self) -> None:
        wait_until(lambda: not any(self.queue.glob("*.json")), "the queue to empty")

    def download(self) -> Path:
        folder = Path(tempfile.mkdtemp(dir=self.sandbox.folder))
        self.rclone("copy", "store:traces", folder)
        return folder


class FolderStore(Store):
    """rclone's local back end. An `encrypted` one has no checksums."""

    def __init__(self, sandbox: Sandbox, encrypted: bool = False) -> None:
        self._disk = sandbox.folder / "store"
        self._door = sandbox.folder / "door"
        self._disk.mkdir()
        self._point_at(self._disk)
        self.folder = self._disk / "traces"
        if encrypted:
            super().__init__(sandbox, type="crypt", remote=self._door, filename_encryption="off",
                             password="A" * 32)
        else:
            super().__init__(sandbox, type="alias", remote=self._door)

    def fail(self) -> None:
        """From now on, every upload fails with "not a directory"."""
        self._point_at(self.rclone_config)

    def recover(self) -> None:
        self._point_at(self._disk)

    def _point_at(self, target: Path) -> None:
        new = self._door.with_suffix(".new")
        new.symlink_to(target)
        new.replace(self._door)


class _S3Remote(Store):
    def __init__(self, sandbox: Sandbox, port: int) -> None:
        # The AWS SDK in rclone 1.60 cannot start with a CA bundle, and no proxy knows our loopback.
        for name in list(sandbox.env):
            if name.startswith("AWS_") or name.lower().endswith("_proxy"):
                del sandbox.env[name]
        super().__init__(sandbox, type="s3", provider="SeaweedFS", env_auth="false",
                         endpoint=f"http://127.0.0.1:{port}", access_key_id=_KEY,
                         secret_access_key=_SECRET, upload_cutoff="1M")


class SilentStore(_S3Remote):
    """An S3 endpoint that takes connections and never answers, while `listener` is open."""

    def __init__(self, sandbox: Sandbox, listener: socket.socket) -> None:
        super().__init__(sandbox, listener.getsockname()[1])


class S3Store(_S3Remote):
    """A SeaweedFS server on loopback, which lasts for a `with` block."""

    def __init__(self, sandbox: Sandbox) -> None:
        weed = shutil.which("weed") or shutil.which(SEAWEEDFS / "bin/weed")
        if not weed:
            raise Unavailable("needs seaweedfs; with micromamba, `scripts/install-packages ci` "
                              "installs it")
        ports = {f"-{server}.{kind}": free_port() for server in ("master", "volume", "filer", "s3")
                 for kind in ("port", "port.grpc")}
        super().__init__(sandbox, ports["-s3.port"])

        folder = sandbox.folder / "seaweedfs"
        folder.mkdir()
        identity = {"name": "test", "actions": ["Admin", "Read", "Write", "List"],
                    "credentials": [{"accessKey": _KEY, "secretKey": _SECRET}]}
        (folder / "s3.json").write_text(json.dumps({"identities": [identity]}))
        self._ports = list(ports.values())
        self._log = folder / "log"
        with open(self._log, "w") as log:
            self.popen = sandbox.start(
                ["setpriv", "--pdeathsig=KILL", weed, "-logtostderr", "server", f"-dir={folder}",
                 "-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-master.telemetry=false",
                 "-master.peers=none", "-master.volumeSizeLimitMB=64", "-volume.max=32",
                 "-volume.minFreeSpace=0", "-s3", f"-s3.config={folder}/s3.json",
                 "-s3.port.iceberg=0", f"-s3.localSocket={folder}/s3.sock",
                 f"-filer.localSocket={folder}/filer.sock",
                 *(f"{option}={port}" for option, port in ports.items())],
                stdout=log, stderr=subprocess.STDOUT)
        wait_until(lambda: self._is_listening(ports["-s3.port"]), "seaweedfs to listen")

    def __enter__(self) -> "S3Store":
        return self

    def __exit__(self, *exception: object) -> None:
        self.popen.kill()
        self.popen.wait(DEADLINE)
        for port in self._ports:  # no option moves these
            for leftover in Path("/tmp").glob(f"seaweedfs-*-grpc-{port}.sock"):
                leftover.unlink()

    def _is_listening(self, port: int) -> bool:
        assert self.popen.poll() is None, f"seaweedfs did not start:\n{self._log.read_text()}"
        with socket.socket() as client:
            client.settimeout(DEADLINE)
            return client.connect_ex(("127.0.0.1", port)) == 0
