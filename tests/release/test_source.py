# SPDX-License-Identifier: GPL-2.0-only
"""From a clone."""
import re

import pytest

from tests.harness.examples import example

from .root import APT

pytestmark = pytest.mark.timeout(1800)


def test_the_readmes_commands_work_and_install_a_program_that_stands_alone(root):
    printed = root.follow(example("README.md", "scripts/quickstart"))
    assert "emit:" in printed and re.search(r"\d{3,} passed, 0 failed, \d+ skipped$", printed)

    root.run("cd /src; meson install -C build; cp build/tests/workload/emit /root; rm -r /src")
    root.run("cd /root; /usr/local/bin/numadrain record -o trace -- ./emit --events=1000")
    assert root.output("babeltrace2 /root/trace | grep -c emit:") == "1000"


def test_the_unit_tests_pass_on_arm64(root):
    root.run(f"""cd /src; cp -r scripts/debian .
                 dpkg --add-architecture arm64; {APT} update
                 {APT} build-dep --host-architecture arm64 .
                 {APT} install crossbuild-essential-arm64 qemu-user libcmocka-dev:arm64""")
    root.follow(example("installing.md", "--cross-file").replacing({"setup": "setup --werror"}))
    build = "/src/build-arm64"
    assert root.output(f"qemu-aarch64 {build}/consumerd/numadrain -V").startswith("numadrain ")
    # qemu-user has no io_uring, so these run the other back end.
    for page in (4096, 65536):
        result = root.output(f"QEMU_PAGESIZE={page} meson test -C {build} --print-errorlogs")
        assert re.search(r"^Ok: +[1-9]\d", result, re.MULTILINE)
