# SPDX-License-Identifier: GPL-2.0-only
"""Each test gets a copy of one minimal root, with a clone of the last commit in /src."""
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

from tests.harness import REPOSITORY

from .root import Root


@pytest.fixture(scope="session")
def pristine():
    if os.geteuid() != 0:
        pytest.skip("needs root")
    if not shutil.which("debootstrap") or not shutil.which("systemd-nspawn"):
        pytest.skip("needs debootstrap and systemd-nspawn: run scripts/install-packages release")
    with tempfile.TemporaryDirectory(prefix="nd-release-", dir="/var/tmp") as folder:
        path = Path(folder, "pristine")
        subprocess.run(["debootstrap", "--variant=minbase", "bookworm", path], check=True)
        (path / "etc/dpkg/dpkg.cfg.d/unsafe-io").write_text("force-unsafe-io\n")
        (path / "etc/hosts").write_text("127.0.0.1 localhost\n")  # as the installer does
        subprocess.run(["git", "clone", "--quiet", REPOSITORY.as_uri(), path / "src"], check=True)
        yield path


@pytest.fixture
def root(pristine):
    path = pristine.with_name("root")
    subprocess.run(["cp", "--archive", "--reflink=auto", pristine, path], check=True)
    yield Root(path)
    shutil.rmtree(path)
