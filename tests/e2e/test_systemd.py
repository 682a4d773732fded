# SPDX-License-Identifier: GPL-2.0-only
"""The systemd units and the example configuration, as they are installed."""
import re
import shutil

import pytest

from killing import kill_in_event, wait_for_repairs
from support import ROOMY, check_trace
from tests.harness import BUILD, NUMADRAIN, REPOSITORY, Unavailable, ordinary_user

pytestmark = pytest.mark.own

# Each makes a mount or user namespace, from which no drop-in attaches.
ISOLATING = re.compile(r"^(Protect(?!Clock)|Private|Bind|Root|Mount|Temporary|DynamicUser"
                       r"|ProcSubset|LogNamespace|Extension|\w+Paths=)", re.MULTILINE)


@pytest.fixture
def installed(sandbox):
    root = sandbox.folder / "root"
    sandbox.run(["meson", "install", "--no-rebuild", "-C", BUILD, f"--destdir={root}"])
    return root


def service_unit():
    return (BUILD / "config/numadrain.service").read_text()


def test_systemd_accepts_the_units(sandbox, installed):
    if not shutil.which("systemd-analyze"):
        raise Unavailable("needs systemd-analyze, from the systemd package")
    (service,) = installed.rglob("lib/systemd/system/numadrain.service")
    (snippet,) = installed.rglob("lttng-sessiond.conf")
    (program,) = installed.rglob("bin/numadrain")
    path = f"/{program.relative_to(installed)}"
    assert f"ExecStart={path} run\n" in service.read_text()
    assert f"LTTNG_CONSUMERD64_BIN={path}\n" in snippet.read_text()

    units = sandbox.folder / "units"
    for folder in ("lttng-sessiond.service.d", "sysinit.target.wants"):
        (units / folder).mkdir(parents=True)
    (units / service.name).write_text(service.read_text().replace(path, str(program)))
    (units / "sysinit.target.wants" / service.name).symlink_to(units / service.name)
    shutil.copy(snippet, units / "lttng-sessiond.service.d/numadrain.conf")
    collector = service.with_name("numadrain-collect.service")
    (units / collector.name).write_text(collector.read_text().replace(path, str(program)))
    result = sandbox.run(["systemd-analyze", "verify", service.name, collector.name,
                          "lttng-sessiond.service"],
                         env={"SYSTEMD_UNIT_PATH": f"{units}:"})
    assert "numadrain" not in result.stdout + result.stderr  # it forgives unknown keys and cycles


def test_installing_enables_nothing(installed):
    assert {path.name for path in installed.rglob("systemd/*/*")} == {
        "numadrain.service", "numadrain-collect.service"}
    assert not list(installed.rglob("etc"))


def test_the_unit_makes_no_namespace():
    assert not ISOLATING.findall(service_unit())


def as_the_unit():
    kept = ",".join(f"+{name.lower()}" for name in re.findall(r"CAP_(\w+)", service_unit()))
    return ["prlimit", "--memlock=0", "setpriv", "--no-new-privs", "--inh-caps=-all",
            f"--bounding-set=-all,{kept}"]


@pytest.mark.root
@pytest.mark.locks_memory
def test_the_units_capabilities_are_enough(start_service, start_daemon, sandbox, disk,
                                           tracing_group):
    service = start_service(f"disks: {disk}\nreserve: 16M\n", wrapper=as_the_unit())
    daemon = start_daemon(config=service.config, group=tracing_group.gr_name)
    user = ordinary_user()
    session = daemon.trace(*ROOMY, user=user)
    emitted = sandbox.emit(events=1000, user=user)
    session.destroy()
    check_trace(session.output, emitted)
    assert {path.stat().st_uid for path in disk.rglob("*")} == {user.pw_uid}
    assert sum(node["stored_bytes"] for node in service.status()["nodes"]) > 0
    assert not service.messages()


@pytest.mark.root
def test_the_unit_may_see_where_other_users_programs_sleep(start_service, start_daemon, sandbox):
    service = start_service("", wrapper=as_the_unit())
    session, user = start_daemon(config=service.config).trace(*ROOMY), ordinary_user()
    sleeper = sandbox.emitter(user).ready()
    killed = kill_in_event(sandbox, user=user)
    wait_for_repairs(service)
    later = sleeper.finish()
    session.destroy()
    check_trace(session.output, killed, later)


def test_the_example_has_every_key(sandbox):
    path = sandbox.folder / "config.yaml"
    path.write_text("no_such_thing:")
    refusal = sandbox.run([NUMADRAIN, "check", "-c", path], check=False).stderr
    keys = refusal.partition("the keys here are ")[2].strip().split(", ")
    example = (REPOSITORY / "config/example.yaml").read_text()
    assert sorted(re.findall(r"^#?(\w+):", example, re.MULTILINE)) == sorted(keys)
