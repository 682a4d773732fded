# SPDX-License-Identifier: GPL-2.0-only
"""The examples of the README and the manual, taken from the pages and run.

Those that need ftrace or several nodes are in tests/guest, and those that install in
tests/release."""
import configparser
import json
import os
import re
import shlex
import shutil
import signal
import socket
from contextlib import suppress

import pytest

import killing
from catting import FIXTURES
from recovering import crash, overwrite, stop, stream_in
from stalls import MIB, RING, burst, channel, exhaust, hasty, settle, wait_until_drained
from support import FIRST_CPU, ROOMY, STEADY, check_trace
from tests.harness import (REPOSITORY, Process, Session, free_port, ordinary_user,
                           read_trace, wait_until)
from tests.harness.collector import Collector
from tests.harness.examples import all_blocks, example
from tests.harness.flight import snapshots, summary
from tests.harness.store import S3Store
from tests.harness.terminal import Terminal

pytestmark = pytest.mark.own

HOST = socket.gethostname()
SYNOPSES = [block for block in all_blocks()
            if not block.language and re.match(r"numadrain \w+ [\[A-Z]", block.text)]
LONG_RUNS = [block for block in all_blocks()
             if all(re.match(r"scripts/(bench|fuzz)\s", step.text) for step in block.steps())]

# tests/guest/test_flight.py runs the guide's commands as one script, and reads what they print.
THE_HUNT = [example("jitter.md", "--trigger-filter"), example("jitter.md", "complete from"),
            example("jitter.md", "for snapshot in"), example("jitter.md", "-o hunt2")]


@pytest.fixture
def terminal(sandbox):
    with Terminal(sandbox) as terminal:
        yield terminal


@pytest.fixture
def users_terminal(sandbox):
    """For what root would keep in the machine's own folders."""
    del sandbox.env["LTTNG_UST_ALLOW_BLOCKING"]  # from 2.14, no daemon starts with it
    with Terminal(sandbox, ordinary_user()) as terminal:
        yield terminal


def record_into(daemon, name):
    """Starts a session that an example has made."""
    session = Session(daemon.lttng, name, output=None)
    session.add_channel(*ROOMY)
    session.start()
    return session


def forms(text):
    """Of each line of JSON: its type, and its fields in order."""
    return {(line.get("type"), *line) for line in map(json.loads, text.splitlines())}


def journals(folder):
    return "".join(path.read_text() for path in folder.rglob(".*.journal"))


def test_every_block_is_claimed():
    """All synopses and long runs are tested below, and diagrams have nothing to run."""
    claimed = [example(*claim) for file in (REPOSITORY / "tests").glob("*/test_*.py")
               for claim in re.findall(r'\bexample\("([^"]+)", "([^"]+)"\)', file.read_text())]
    left = [f"{block.page}: {block.text.splitlines()[0]}" for block in all_blocks()
            if block not in claimed + SYNOPSES + LONG_RUNS and "►" not in block.text]
    assert left == [], "give each to a test: see tests/harness/examples.py"


@pytest.mark.parametrize("synopsis", SYNOPSES, ids=lambda block: block.text.split()[1])
def test_a_synopsis_has_the_options_of_its_command(terminal, synopsis):
    usage = terminal.type(f"numadrain {synopsis.text.split()[1]} --help")
    known = [{short, long} - {""}
             for short, long in re.findall(r"(?m)^ +(?:(-\w), )?(--[\w-]+)", usage)]
    shown = set(re.findall(r"(?<![\w-])--?\w[\w-]*", synopsis.text))
    assert shown <= {spelling for option in known for spelling in option}
    if "[OPTION]" not in synopsis.text:
        assert [option for option in known if not option & {*shown, "--help"}] == []


@pytest.mark.parametrize("block", LONG_RUNS, ids=lambda block: block.page)
def test_a_long_run_would_take_its_options(sandbox, monkeypatch, block):
    for step in block.steps():
        script, *options = shlex.split(step.text, comments=True)
        if script == "scripts/bench":
            monkeypatch.setattr("sys.argv", [script, *options])
            assert any(pytest.importorskip("scripts.benchmark.options").parse().rounds.values())
        else:  # it refuses a wrong argument before it comes to the last
            assert "Usage:" in sandbox.run([REPOSITORY / script, *options, "--help"]).stdout


def test_the_sample_test(daemon, sandbox):
    names = {"check_trace": check_trace}
    exec(example("testing.md", "def test_").text, names)
    (test,) = (value for name, value in names.items() if name.startswith("test_"))
    test(daemon, sandbox)


# Configuration

def test_disks_and_reserves(terminal):
    plan = terminal.check(example("README.md", "disks:"))
    assert str(terminal.place("/mnt/nvme1/traces")) in plan and "512 MiB" in plan
    assert re.search("Rings .*8 MiB.*32 MiB", terminal.check(example("reserve.md", "rings:")))


def test_interfaces(terminal):
    terminal.check(example("relayd.md", "interfaces:").replacing({"eth0, eth1": "lo"}))
    assert json.loads(terminal.type("numadrain check --json"))["nodes"][0]["interfaces"] == ["lo"]


def test_a_fault_in_the_configuration(terminal):
    wrong = example("configuration.md", "priority: fifo").replacing({"{cpus": "{cpu"})
    said = terminal.check(wrong, status=2)
    assert said == terminal.localize(example("configuration.md", "unknown key").replacing(
        {"/etc/numadrain/config.yaml": terminal.config_file}))


# Recording and reading

def test_the_readmes_recording(terminal):
    printed = terminal.run(example("README.md", "numadrain record").without("sudo|scripts/"))
    assert "lost nothing" in printed
    assert read_trace(terminal.home / "trace").runs == {(0, 0): [range(1000)]}


@pytest.mark.slow
def test_record_and_prune(terminal, mount):
    """Root records to a small file system, as prune searches all of it."""
    place = terminal.home / "place"
    place.symlink_to(mount("tmpfs", 64).path if os.geteuid() == 0 else terminal.home)
    terminal.check(example("README.md", "disks:").without("reserve"))
    printed = terminal.run(example("commands.md", "$ numadrain record").replacing(
        {"myapp:*": "emit:*", " run1": " place/run1"}))
    assert printed.count('procname = "emit"') == 1000
    shutil.rmtree(place / "run1")
    terminal.run(example("commands.md", "$ numadrain prune").replacing(
        {"prune": "prune" if os.geteuid() == 0 else "prune --force"}))


def test_cat(terminal, daemon, sandbox):
    """The kernel's events are from the guest, so each line also names its host."""
    session = daemon.create(output=terminal.home / "run1")
    session.add_channel(*channel(), name="channel0")
    session.lttng("add-context", "--userspace", "--type=vtid")
    session.start()
    burst(daemon, sandbox)
    session.destroy()
    shutil.copy(FIXTURES / "guest.dat", session.output)

    text, chrome, _ = example("cat.md", "$ numadrain cat").steps()
    text = text.replacing({"--cpu 1": f"--cpu {FIRST_CPU},1", "myapp:request": "emit:numbered",
                           "id=7 path=": "tag=1 thread=0 number=7 _filler_length=974 filler="})
    text.check_shape(re.sub(rf" (guest|{HOST}) ", " ", terminal.type(text.commands)))
    terminal.run(chrome)
    assert json.loads((terminal.home / "run1.json").read_text())["traceEvents"]
    assert forms(example("cat.md", "count").text) == \
        forms(terminal.type("numadrain cat --format jsonl run1/guest.dat"))


def test_stats(terminal):
    helpers = "liblttng-ust-libc-wrapper.so:liblttng-ust-pthread-wrapper.so"
    terminal.type(f"numadrain record -o run1 -- env LD_PRELOAD={helpers} xz -T2 -c docs/cat.md >xz")
    names, threads, locks = map(terminal.run, example("stats.md", "stats run1").steps())
    assert "lttng_ust_libc:malloc" in names and re.search(r'\d+ +\d+ "xz', threads)
    assert re.search(r"(?m)^ +\d+ .*s  0x\w+$", locks) and "warning" not in threads + locks


def test_the_switches_in_the_guide_to_jitter(terminal):
    example("jitter.md", "next_prio=").check_shape(
        terminal.type(f"numadrain cat --event sched_switch {FIXTURES}/guest.dat"))


def test_firing_from_a_program(terminal, sandbox):
    terminal.run(example("jitter.md", "cc -o cycle"))
    assert "the worst cycle was" in terminal.type("./cycle 0")

    fragment = example("flight-recorder.md", "numadrain_open").replacing(
        {"int recorder": "int main(void) {\nint recorder", "...": "int late = 1;"})
    (terminal.home / "late.c").write_text(fragment.text + "}\n")
    terminal.type("cc -Wall -Werror -o late late.c; numadrain record --flight -o hunt -- ./late")
    (snapshot,) = snapshots(terminal.home / "hunt")
    assert summary(snapshot)["firings"][0]["reason"] == "late cycle"


# Session daemons

@pytest.fixture
def daemonized(users_terminal):
    """Gives the session daemon that an example has started, and ends it afterwards."""
    def find():
        return Process(int((users_terminal.home / ".lttng/lttng-sessiond.pid").read_text()))

    yield find
    with suppress(FileNotFoundError):
        daemon = find()
        os.kill(daemon.pid, signal.SIGTERM)
        wait_until(lambda: not daemon.alive, "lttng-sessiond to end")


def trace_myapp(terminal):
    terminal.type("lttng --no-sessiond create; lttng enable-event -u 'emit:*'; lttng start; myapp")


def test_switching_a_daemon_of_ones_own(users_terminal, daemonized):
    users_terminal.run(example("switching.md", "--daemonize"))
    trace_myapp(users_terminal)
    assert any(engine.threads("nd-drain-")
               for keeper in daemonized().children() for engine in keeper.children())


def test_the_service(users_terminal, daemonized):
    run, attach, ask = example("service.md", "numadrain run &").steps()
    users_terminal.start(run).wait_for("numadrain: ready")
    users_terminal.run(attach)
    trace_myapp(users_terminal)
    assert "uid/" in users_terminal.run(ask)
    assert not any(engine.threads("nd-drain-")
                   for keeper in daemonized().children() for engine in keeper.children())


def test_restarting(terminal, start_service):
    service = start_service()
    terminal.run(example("restarts.md", "numadrain restart"))
    assert service.wait() == 0 and service.status()["pid"] != service.process.pid


# Trouble

def test_a_frozen_disk_in_status_journal_and_report(terminal, start_daemon, sandbox, mount):
    disk = mount("ext4", 32)
    daemon = start_daemon(config=f"disks: {disk.path}\nreserve: 2MiB\n")
    session = daemon.create(name="web")
    session.add_channel(*channel())
    session.start()
    settle(session, sandbox)
    status = example("monitoring.md", "$ numadrain status")
    with disk.frozen():
        waiting = exhaust(daemon, sandbox, 2 * MIB)
        losing = sandbox.emitter(**STEADY, pin=True,
                                 wrapper=["env", "--unset=LTTNG_UST_ALLOW_BLOCKING"]).go()
        hasty(sandbox, RING).finish()
        printed = wait_until(lambda: re.search("(?s).*is stalled.*is losing.*",
                                               terminal.type(status.commands)), "the trouble")[0]
    losing.interrupt()
    waiting.finish()
    wait_until_drained(daemon)
    session.destroy()

    status.check_shape(printed.replace("not locked", "locked"))
    assert forms(example("journal.md", "numadrain_journal").text) == forms(journals(session.output))
    report = example("report.md", "$ numadrain report").replacing({"on vm": f"on {HOST}"})
    report.check_shape(terminal.type(report.commands).replace("a ring of", "the same ring of"))


@pytest.mark.lttng(until=14)
def test_a_killed_writer_in_status_journal_and_report(terminal, daemon, sandbox):
    session = daemon.trace(*killing.SHAPE)
    writer, _ = killing.stop_in_event(sandbox)
    killing.wait_for_stall(daemon, "waiting", "is stopped")
    terminal.run(example("killed-writers.md", "$ numadrain status"))
    writer.popen.kill()
    killing.wait_for_repairs(daemon)
    session.destroy()

    assert forms(example("journal.md", "salvage").text) <= forms(journals(session.output))
    example("killed-writers.md", "Incident").check_shape(
        terminal.type(f"numadrain report {session.output}"))


@pytest.mark.parametrize("place", [0, 1], ids=["shm", "pmem"])
def test_recovering(terminal, daemon, sandbox, place):
    terminal.run(example("recover.md", "lttng create").steps()[place])
    session = record_into(daemon, "web")
    emitted = [settle(session, sandbox, threads=1)]
    late = sandbox.emitter(events=10, pin=True).ready()
    stop(daemon.consumer)
    emitted.append(late.finish())
    (output,) = terminal.home.glob("lttng-traces/web-*")
    crash(daemon, output)
    stream = stream_in(output.rename(terminal.home / "run1"))
    overwrite(stream, stream.stat().st_size, bytes(MIB))  # as a busy stream leaves it

    terminal.run(example("recover.md", "$ numadrain recover"))
    check_trace(terminal.home / "run1", *emitted)


# Over the network

def relayd_steps(relay):
    return example("relayd.md", "lttng create").replacing({
        "net://traces.example.org/host/HOSTNAME/": relay.live_url(""),
        "net://traces.example.org": relay.url("").rstrip("/")}).steps()


def test_sending_to_lttng_relayd(terminal, daemon, relay, sandbox):
    plain, _, _, flight, snapshot = relayd_steps(relay)
    terminal.run(plain)
    terminal.run(flight)
    sessions = [record_into(daemon, "web"), record_into(daemon, "flight")]
    emitted = sandbox.emit()
    terminal.run(snapshot)
    for session in sessions:
        session.destroy()
        (folder,) = relay.output.glob(f"{HOST}/{session.name}-*")
        read_trace(folder).check(emitted)


@pytest.mark.parametrize("viewer", ["babeltrace2", "cat"])
def test_a_live_session(terminal, daemon, relay, sandbox, viewer):
    _, create, view, _, _ = relayd_steps(relay)
    if viewer == "cat":
        view = example("cat.md", "$ numadrain cat").steps()[-1].replacing(
            {"net://localhost/host/web1/mysession": relay.live_url("live")})
    terminal.run(create)
    session = record_into(daemon, "live")
    emitter = sandbox.emitter(**STEADY).go()
    wait_until(lambda: any(b"emit:numbered" in path.read_bytes()
                           for path in relay.output.rglob("metadata")), "the event's metadata")
    job = terminal.start(view)
    job.wait_for("emit:numbered")
    emitter.interrupt()
    session.destroy()
    job.finish()


def test_a_collector_and_its_sender(terminal, start_daemon, sandbox):
    address = f"127.0.0.1:{free_port()}"
    terminal.run(example("collector.md", "make-certificates").replacing(
        {"traces.example.org": "127.0.0.1"}))
    terminal.run(example("fleet.md", "revoke web2"))
    terminal.type("cp certs/*.pem certs/collector.key certs/web1.key .")
    collecting = example("collector.md", "collect:").replacing({"0.0.0.0:5350": address})
    sending = example("collector.md", "relay:").replacing(
        {"traces.example.org": address, "eth0, eth1": "lo"})

    with Collector(sandbox, terminal.localize(collecting)):
        daemon = start_daemon(config=terminal.localize(sending))
        session = daemon.trace(output=terminal.home / "nightly")
        emitted = sandbox.emit()
        session.destroy()
        wait_until(lambda: not any(terminal.place("/var/spool/numadrain").glob("*.spool")),
                   "the spool to be delivered")
        daemon.close()
    check_trace(terminal.place("/srv/traces") / "web1/nightly", emitted)


def test_a_fleets_keys(terminal):
    terminal.place("/srv/traces").mkdir(parents=True, exist_ok=True)
    assert "500 GiB for each host" in terminal.check(example("fleet.md", "retention:"))
    terminal.type("scripts/make-certificates . sender web1")
    assert "127.0.0.1:5350 or 127.0.0.2:5350" in terminal.check(
        example("fleet.md", "to: [").replacing({f"traces{n}.example.org": f"127.0.0.{n}"
                                                for n in (1, 2)}))


@pytest.mark.slow
def test_archiving_to_s3(users_terminal, start_daemon, sandbox):
    terminal, user = users_terminal, users_terminal.user
    rotate, download, read = example("archive.md", "enable-rotation").steps()
    with S3Store(sandbox) as store:
        ours = configparser.ConfigParser()
        ours.read(store.rclone_config)
        remote = example("archive.md", "[store]").replacing({
            "https://s3.example.org": ours["store"]["endpoint"],
            **{f"{key} = ...": f"{key} = {ours['store'][key]}"
               for key in ("access_key_id", "secret_access_key")}})
        terminal.type(f"umask 077; echo {shlex.quote(terminal.localize(remote))} >rclone.conf")

        daemon = start_daemon(config=example("archive.md", "archive:").text, user=user)
        session = daemon.trace(output=terminal.home / "traces/nightly")
        terminal.run(rotate)
        sandbox.emit(user=user, events=77)
        session.destroy()
        wait_until(lambda: "archived" in daemon.log, "the upload")

        (name,) = store.rclone("lsf", "--dirs-only", f"store:traces/{HOST}").split()
        terminal.run(download.replacing({"web1/nightly-5f0c2a91d3e4-0": f"{HOST}/{name}"}))
    assert terminal.run(read).count("emit:numbered") == 77

    (stored,) = terminal.home.glob("nightly/*Z-*/ust")
    layout = r"[^/]+/nightly-[0-9a-f]{12}-\d+/\d{8}T\d{6}Z-\d+/ust"
    assert re.fullmatch(layout, example("archive.md", "HOST/OUTPUT").text.split()[-1])
    assert re.fullmatch(layout, f"{HOST}/{name}{stored.parent.name}/ust")
