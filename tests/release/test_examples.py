# SPDX-License-Identifier: GPL-2.0-only
"""The examples that install, taken from the pages. test_source.py has those that only build."""
import shutil

import pytest

from tests.harness import EMIT
from tests.harness.examples import example

from .root import APT

pytestmark = pytest.mark.timeout(1800)


@pytest.fixture
def root(root):
    """With systemd, and a reader who says yes to apt."""
    (root.path / "etc/apt/apt.conf.d/yes").write_text('APT::Get::Assume-Yes "true";\n')
    root.run(f"{APT} install systemd dbus procps")
    return root


def test_from_source_and_then_as_in_the_readme(root):
    """The guest runs the lines that trace the kernel."""
    root.follow(example("installing.md", "meson install"))
    shutil.copy(EMIT, root.path / "src/myapp")
    with root.booted():
        printed = root.follow(example("README.md", "numadrain record").without("both"))
        assert "lttng-sessiond uses numadrain" in printed and "Nothing has been lost" in printed
        assert root.output("numadrain cat /src/trace | grep -c emit:") == "1000"


def test_as_a_package_and_then_switching(root):
    root.follow(example("installing.md", "scripts/package"))
    with root.booted():
        assert "uses numadrain" in root.follow(example("switching.md", "numadrain-switch on"))
        assert root.output("systemctl is-active numadrain") == "active"
