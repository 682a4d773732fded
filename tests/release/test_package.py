# SPDX-License-Identifier: GPL-2.0-only
"""The Debian package, under a real systemd."""
import shutil
import subprocess

import pytest

from tests.harness import EMIT, REPOSITORY

from .root import APT

pytestmark = pytest.mark.timeout(1800)

INSTALL = f"{APT} install /root/numadrain_*.deb"


def start_session(root):
    root.run("""rm -rf /root/trace; lttng --no-sessiond create -o /root/trace
                lttng enable-event -u 'emit:*'; lttng start; /root/emit --events=500""")


def finish_session(root):
    """Returns the program that drained it."""
    consumer = root.output("readlink /proc/$(pgrep -n lttng-consumerd)/exe")
    root.run("/root/emit --events=500; lttng destroy")
    assert root.output("numadrain cat /root/trace | grep -c emit:") == "1000"
    return consumer.rpartition("/")[2]


def state(root, unit):
    return root.run(f"systemctl is-enabled {unit} || :; systemctl is-active {unit}",
                    check=False).stdout.split()


def main_pid(root, unit):
    return root.output(f"systemctl show --value --property=MainPID {unit}")


def test_installing_switching_and_removing(root):
    subprocess.run([REPOSITORY / "scripts/package", root.path / "root"], check=True)
    shutil.copy(EMIT, root.path / "root")
    root.run(f"""rm -r /src; {APT} install systemd dbus procps lttng-tools liblttng-ust1
                 {INSTALL} --download-only""")

    with root.booted():
        start_session(root)
        root.run(INSTALL)
        assert state(root, "numadrain") == ["disabled", "inactive"]
        refused = root.run("numadrain-switch on", check=False)
        assert refused.returncode == 1 and "would end its sessions" in refused.stderr
        assert finish_session(root) == "lttng-consumerd"

        root.run("cd /root; numadrain record -o alone -- ./emit --events=77")
        assert root.output("numadrain cat /root/alone | grep -c emit:") == "77"

        root.run("mkdir /etc/numadrain; echo 'reserv: 1M' >/etc/numadrain/config.yaml")
        assert "reserv" in root.run("numadrain-switch on", check=False).stderr
        assert state(root, "numadrain") == ["disabled", "inactive"]

        root.run("echo 'reserve: 4M' >/etc/numadrain/config.yaml; numadrain-switch on")
        start_session(root)
        daemon, services = main_pid(root, "lttng-sessiond"), {main_pid(root, "numadrain")}
        for restart in (f"numadrain-switch on; {INSTALL} --reinstall", "numadrain restart",
                        "systemctl restart numadrain",
                        "systemctl kill --kill-whom=main --signal=KILL numadrain"):
            root.run(f"{restart}; sleep 1; systemctl reload numadrain; lttng list")
            service = main_pid(root, "numadrain")
            assert service not in services and main_pid(root, "lttng-sessiond") == daemon
            assert "numadrain-ring" in root.output(f"cat /proc/{service}/maps")
            services.add(service)
        assert finish_session(root).startswith("numadrain")

    with root.booted():
        assert state(root, "numadrain") == ["enabled", "active"]
        start_session(root)
        assert finish_session(root) == "numadrain"

        root.run("numadrain-switch off")
        assert state(root, "numadrain") == ["disabled", "inactive"]
        start_session(root)
        assert finish_session(root) == "lttng-consumerd"

        root.run(f"numadrain-switch on; {APT} purge numadrain")
        assert not list((root.path / "etc/systemd").rglob("*numadrain*"))
        start_session(root)
        assert root.output("readlink /proc/$(pgrep -n lttng-consumerd)/exe").endswith("consumerd")

        root.run(f"{INSTALL}; systemctl enable --now numadrain; {APT} remove numadrain")
        assert root.run("pgrep -x numadrain", check=False).returncode == 1
        assert root.output("lttng list | grep -c '\\[active'") == "1"
