# SPDX-License-Identifier: GPL-2.0-only
"""The Prometheus rules and the Grafana dashboard that are installed."""
import json
import re

import pytest

from scraping import Prometheus
from support import LOSSLESS
from tests.harness import REPOSITORY, free_port, wait_until
from tests.harness.collector import Certificates, Site

pytestmark = [pytest.mark.own, pytest.mark.needs("promtool")]

RULES = REPOSITORY / "config/prometheus-rules.yaml"
DAY = 86400

# For each alert: series that must fire it within 30 minutes, and values of the first that must not.
CASES = {
    "EventsLost": ({'lost_events_total{cause="ring_full"}': "0+1x30"}, "9x30"),
    "TraceCut": ({"cuts_total": "0+1x30"}, "1x30"),
    "DiskInTrouble": ({"sink_busy_seconds": "6x30"}, "1x30"),
    "RingStalled": ({"stalled_rings": "1x30"}, "0x29 1"),
    "ReserveFilling": ({"reserve_used_bytes": "99x30", "reserve_size_bytes": "100x30",
                        "history_bytes": "86x30"}, "90x30"),
    "Refusals": ({"refusals_total": "0+1x30"}, "3x30"),
    "ArchiveFailing": ({"archive_waiting": "1x30", "archive_failures_total": "0+1x30"}, "0x30"),
    "CertificateExpiring": ({"certificate_expiry_timestamp_seconds": f"{13 * DAY}x30"},
                            f"{15 * DAY}x30"),
    "CollectorDown": ({"collector_down": "1x30"}, "0x27 1x2"),
    "SpoolFilling": ({'link_spool_bytes{link="0"}': "30x30", 'link_spool_bytes{link="1"}': "30x30",
                      "spool_limit_bytes": "100x30"}, "10x30"),
    "HostSilent": ({'host_last_seen_timestamp_seconds{host="a",instance="1"}': "60x30",
                    'host_last_seen_timestamp_seconds{host="a",instance="2"}': "1x30"}, "0+60x30"),
    "HostLosesEvents": ({"host_lost_packets_total": "0+1x30", "host_lost_events_total": "0x30"},
                        "4x30"),
    "HostWaiting": ({"host_waiting": "1x30"}, "0x30"),
    "HostSpoolFilling": ({"host_connected": "1x30", "host_spool_bytes": "60x30",
                          "host_spool_limit_bytes": "100x30"}, "0x30"),
    "HostCertificateExpiring": (
        {'host_certificate_expiry_timestamp_seconds{host="a",instance="1"}': f"{DAY}x30",
         'host_certificate_expiry_timestamp_seconds{host="a",instance="2"}': f"{DAY}x30"},
        f"{99 * DAY}x30"),
    "CollectorDiskFilling": ({"disk_free_bytes": "9x30", "disk_size_bytes": "100x30"}, "11x30"),
    "HostsUnlabelled": ({"hosts_unlabelled": "1x30"}, "0x30"),
}


def rule_test(alert, series, fires):
    firing = f'count(ALERTS{{alertname="Numadrain{alert}",alertstate="firing"}})'
    return {"name": alert, "interval": "1m",
            "input_series": [{"series": f"numadrain_{name}", "values": values}
                             for name, values in series.items()],
            "promql_expr_test": [{"expr": firing, "eval_time": "30m",
                                  "exp_samples": [{"labels": "{}", "value": 1}] if fires else []}]}


def test_each_alert_fires_when_it_should_and_not_otherwise(sandbox):
    assert list(CASES) == re.findall(r"alert: Numadrain(\w+)", RULES.read_text())
    tests = [test for alert, (series, harmless) in CASES.items() for test in (
        rule_test(alert, series, True),
        rule_test(alert, {**series, next(iter(series)): harmless}, False))]
    file = sandbox.folder / "tests.yaml"
    file.write_text(json.dumps({"rule_files": [str(RULES)], "tests": tests}))
    assert "SUCCESS" in sandbox.run(["promtool", "test", "rules", file]).stdout


@pytest.mark.needs("rclone")
@pytest.mark.slow
def test_a_real_prometheus_answers_the_dashboard_and_has_all_that_the_rules_name(network, sandbox):
    ports = free_port(), free_port()
    network.site = Site(sandbox, certificates=Certificates(sandbox.folder / "tls"))
    network.collector(f"metrics: 127.0.0.1:{ports[0]}\narchive: {{to: ./s, queue: q}}")
    session = network.sender(f"metrics: 127.0.0.1:{ports[1]}").trace(*LOSSLESS)
    sandbox.emit()
    session.stop()

    prometheus = Prometheus(sandbox, *ports)
    dashboard = json.loads((REPOSITORY / "config/grafana-dashboard.json").read_text())
    queries = [target["expr"].replace("$host", ".*").replace("$__rate_interval", "1m")
               for panel in dashboard["panels"] for target in panel["targets"]]
    for query in queries + re.findall(r"numadrain_\w+", RULES.read_text()):
        wait_until(lambda: prometheus.query(query), query)
