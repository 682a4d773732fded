# SPDX-License-Identifier: GPL-2.0-only
"""Prometheus metrics, on loopback."""
import json
import re
import shutil
import socket
import subprocess

import pytest

from scraping import Prometheus, request, scrape, total
from support import PAGE, ROOMY, TINY
from tests.harness import DEADLINE, REPOSITORY, Unavailable, free_port, status, wait_until

pytestmark = pytest.mark.own

MANUAL = (REPOSITORY / "docs/monitoring.md").read_text()


def need(program):
    if not shutil.which(program):
        raise Unavailable(f"needs {program}, from the prometheus package")


@pytest.fixture
def port():
    return free_port()


@pytest.fixture
def config(port):
    return f"control: control\nmetrics: 127.0.0.1:{port}\n"


@pytest.fixture
def odd_disk(sandbox):
    path = sandbox.folder / 'a "disk" \\ \u00e9'
    path.mkdir()
    return path


@pytest.fixture
def lossy(start_daemon, sandbox, config, odd_disk):
    """A bare drop-in whose one session has stored some events, lost others, and stopped."""
    daemon = start_daemon(config=f"{config}disks: {json.dumps(str(odd_disk))}\n")
    session = daemon.trace(*TINY)
    emitter = sandbox.emitter(events=PAGE // 10, size=1000, pin=True).ready()
    with daemon.consumer.paused():
        emitter.finish()
    session.stop()
    return daemon, session


def test_metrics_agree_with_status_and_the_manual(lossy, port):
    daemon, session = lossy
    samples, nodes = scrape(port), status(daemon)["nodes"]
    assert total(samples, "lost_events_total", "ring_full") == session.discarded_events() > 0
    assert total(samples, "stored_bytes_total") == sum(node["stored_bytes"] for node in nodes) > 0
    assert {series.partition("{")[0] for series in samples} == \
        set(re.findall(r"numadrain_\w+", MANUAL.partition("### With `relay`")[0]))


def test_sessions_add_no_series(start_service, start_daemon, sandbox, config, port):
    daemon = start_daemon(config=start_service(config).config)

    def series_after_another_session():
        session = daemon.trace("--buffers-pid", *ROOMY)
        sandbox.emit(events=10)
        session.stop()
        return set(scrape(port))

    assert series_after_another_session() == series_after_another_session()


def test_promtool_has_no_complaint(lossy, port):
    need("promtool")
    result = subprocess.run(["promtool", "check", "metrics"], input=request(port)[1], text=True,
                            capture_output=True, timeout=DEADLINE)
    assert (result.returncode, result.stdout + result.stderr) == (0, "")


@pytest.mark.slow
def test_prometheus_scrapes_them(lossy, sandbox, port, odd_disk):
    need("prometheus")
    query = Prometheus(sandbox, port).query
    (lost,) = wait_until(lambda: query("sum(numadrain_lost_events_total)"), "a scrape")
    assert int(lost["value"][1]) == lossy[1].discarded_events()
    assert str(odd_disk) in [row["metric"]["sink"] for row in query("numadrain_sink_failing")]


def test_other_requests_do_not_disturb_scrapes(start_service, config, port):
    start_service(config)
    assert request(port, "/")[0] == 404
    assert request(port, method="POST")[0] == 405
    assert request(port, method="HEAD") == (200, "")
    with (socket.create_connection(("127.0.0.1", port)) as unfinished,
          socket.create_connection(("127.0.0.1", port)) as garbled):
        unfinished.sendall(b"GET /metr")
        garbled.sendall(b"\xff\0\r\n\r\n")
        assert scrape(port)["numadrain_refusals_total"] == 0


def test_a_taken_port_stops_the_service_from_starting(start_service):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        address = f"127.0.0.1:{taken.getsockname()[1]}"
        service = start_service(f"control: control\nmetrics: {address}\n", wait=False)
        service.expected_status = 1
        service.wait()
    assert f"{address}: Address already in use" in service.log


def test_nothing_listens_on_the_network_by_default(start_service):
    process = start_service("control: control\n").process
    sockets = set(process.descriptors().values())
    assert not [row for row in process.read("net/tcp").splitlines()
                if f"socket:[{row.split()[9]}]" in sockets]
