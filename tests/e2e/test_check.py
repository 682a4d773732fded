# SPDX-License-Identifier: GPL-2.0-only
"""numadrain check, on whatever machine this is."""
import json
import os
import re

import pytest

from tests.harness import NUMADRAIN, REPOSITORY, ordinary_user

pytestmark = pytest.mark.own


@pytest.fixture
def check(sandbox):
    """Runs the command on a configuration, and expects exit status `status`."""
    def run(config, *arguments, status=0, user=None, wrapper=()):
        path = sandbox.folder / "config.yaml"
        path.write_text(config)
        path.chmod(0o644)
        command = [*wrapper, sandbox.reachable(NUMADRAIN, user), "check", "-c", path, *arguments]
        result = sandbox.run(command, user, check=False)
        assert result.returncode == status, result.stderr
        assert (result.stdout if status else result.stderr) == ""
        return result.stderr if status else result.stdout
    return run


def field_names(value, name=""):
    if isinstance(value, dict):
        return set().union(*(field_names(item, f"{name}.{key}") for key, item in value.items()))
    if isinstance(value, list) and value and isinstance(value[0], dict):
        return {f"{name[1:]}[]"} | field_names(value[0], f"{name}[]")
    return {name[1:]}


def test_every_cpu_has_one_node_and_every_node_a_thread(check):
    nodes = json.loads(check("", "--json"))["nodes"]
    cpus = [cpu for node in nodes for cpu in node["cpus"] + node["offline_cpus"]]
    assert len(cpus) == len(set(cpus))
    assert os.sched_getaffinity(0) <= set(cpus)
    assert all(node["thread"]["cpus"] and not node["disks"] for node in nodes)


def test_json_has_the_documented_fields(check):
    manual = (REPOSITORY / "docs/configuration.md").read_text().partition("| Field |")[2]
    first_cells = " ".join(re.findall(r"^\|(.*?)\|", manual, re.MULTILINE))
    documented = set(re.findall("`(.*?)`", first_cells))
    assert field_names(json.loads(check("disks: ~/", "--json"))) == documented


def test_table_shows_settings_and_disks(check, sandbox):
    text = check("{disks: home, io: sync, priority: fifo:7}")
    assert "config.yaml (io: sync, priority: fifo:7)" in text
    assert f"{sandbox.home()} (" in text
    assert not list(sandbox.home().iterdir())


def test_claims_and_sockets_are_shown_but_not_taken(check, sandbox):
    config = "{reserve: 1T, rings: [8M, 1G], control: c.sock, metrics: '[::1]:9477'}"
    plan = json.loads(check(config, "--json"))
    assert plan["nodes"][0]["thread"]["reserve_bytes"] >= 1 << 40
    assert plan["ring_bytes"] == [8 << 20, 1 << 30]
    assert (plan["control"], plan["metrics"]) == (f"{sandbox.folder}/c.sock", "[::1]:9477")
    assert check(config).endswith("TiB, claimed at start\n"
                                  "Rings    8 MiB, 1 GiB per CPU, claimed at start\n"
                                  f"Control  {sandbox.folder}/c.sock\n"
                                  "Metrics  http://[::1]:9477/metrics\n")
    assert not (sandbox.folder / "c.sock").exists()


def test_given_cpus_may_lie_outside_the_inherited_affinity(check):
    cpus = sorted(os.sched_getaffinity(0))
    node = json.loads(check("", "--json"))["nodes"][0]["node"]
    plan = check(f"nodes: {{{node}: {{cpus: {cpus[-1]}}}}}", "--json",
                 wrapper=["taskset", "-c", str(cpus[0])])
    assert json.loads(plan)["nodes"][0]["thread"]["cpus"] == [cpus[-1]]


def test_a_fault_names_file_line_key_and_cause(check, sandbox):
    assert check("io: sync\ndiks: /tmp\n", "--json", status=2) == (
        f"numadrain: error: {sandbox.folder}/config.yaml:2: diks: "
        "unknown key; did you mean 'disks'?\n")


def test_a_disk_or_the_users_folder_on_it_must_be_writable(check, sandbox):
    user = ordinary_user()
    uid = user.pw_uid if user else os.geteuid()
    disk = sandbox.folder / "disk"
    disk.mkdir(0o555)
    assert "is not writable: Permission denied" in check("disks: disk", status=2, user=user)

    disk.chmod(0o755)
    (disk / str(uid)).mkdir(0o700)
    os.chown(disk / str(uid), uid, -1)
    assert str(disk) in check("disks: disk", user=user)


@pytest.mark.parametrize("kind", ["ext4", "btrfs", "tmpfs"])
def test_the_device_under_a_disk_is_found(check, mount, kind):
    [disk] = json.loads(check(f"disks: {mount(kind).path}", "--json"))["disks"]
    assert disk["device"] is None if kind == "tmpfs" else disk["device"].startswith("loop")
    assert 0 < disk["free_bytes"] <= 320 << 20


@pytest.mark.parametrize("argument, cause", [
    ("--jsno", "option '--jsno'"), ("--config", "--config"), ("a.yaml", "name a file with -c")])
def test_wrong_usage(check, argument, cause):
    assert cause in check("", argument, status=2)
