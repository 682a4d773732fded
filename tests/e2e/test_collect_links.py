# SPDX-License-Identifier: GPL-2.0-only
"""Setting a link up: its keys, its certificates and its interfaces."""
import json

import pytest

from collecting import backlog
from stalls import MIB, THREADS, channel, patient
from support import check_trace
from tests.harness import NUMADRAIN, status, wait_until
from tests.harness.collector import SENDER, Certificates, Site
from tests.harness.network import FAR_ADDRESS, Cables

pytestmark = pytest.mark.own


def check(sandbox, config, *options, command="check"):
    path = sandbox.folder / "check.yaml"
    path.write_text(config)
    return sandbox.run([NUMADRAIN, command, "-c", path, *options], check=False)


def test_keys_as_people_type_them(sandbox):
    for typed, meant in {
        "{to: localhost}": {"to": "localhost:5350", "tls": False, "spool_limit_bytes": 1 << 30},
        "\n  to: '[::1]:99'\n  compression: ZSTD": {"to": "[::1]:99", "compression": "zstd"},
        "{to: 192.0.2.1, tls: off, spool: off}": {"tls": False, "spool": None},
        "{to: far.invalid, tls: false, compression: no}": {"compression": "none"},
        "{to: 127.1.2.3, spool: {path: s, limit: 2 G}}":
            {"spool": f"{sandbox.folder}/s", "spool_limit_bytes": 2 << 30},
    }.items():
        relay = json.loads(check(sandbox, f"relay: {typed}", "--json").stdout)["relay"]
        assert {key: relay[key] for key in meant} == meant
    plan = check(sandbox, "interfaces: lo\ncollect: {output: .}").stdout
    assert "node 0: lo\n" in plan and "from 127.0.0.1:5350, in plain text" in plan
    assert "no interface bond9 yet" in check(sandbox, "nodes: {0: {interfaces: bond9}}").stdout


def test_faults_in_the_keys_name_their_cause(sandbox):
    Certificates(sandbox.folder / "tls")
    tls = "tls: {ca: tls/%s, cert: tls/%s, key: tls/%s}"
    for config, cause in {
        "relay: {to: far.invalid}": "far.invalid is not loopback: add tls",
        "collect: {listen: '0.0.0.0:5350', output: .}": "0.0.0.0 is not loopback",
        "relay: {compression: lz4}": "'to' is missing",
        "relay: {to: 'tcp://localhost:1'}": "is not HOST, HOST:PORT",
        "relay: {to: 'localhost:70000'}": "is not HOST, HOST:PORT",
        "relay: {to: localhost, compression: zst}": "did you mean 'zstd'",
        "relay: {to: localhost, name: a/b}": "not a host name",
        "relay: {to: localhost, spool: {limit: 64K}}": "under 1 MiB",
        "relay: {to: localhost, tls: on}": "ca is missing",
        "relay: {to: localhost, tls: {ca: a, cert: b}}": "key is missing",
        "relay: {to: localhost, %s}" % tls % ("ca.pem", "gone.pem", "web1.key"):
            "tls/gone.pem: No such file",
        "relay: {to: localhost, %s}" % tls % ("ca.key", "web1.pem", "web1.key"):
            "holds no certificate",
        "collect: {output: ., %s}" % tls % ("ca.pem", "collector.pem", "web1.key"): "do not match",
        "collect: {output: gone}": "gone: No such file",
        "collect: {listen: 'localhost:5350'}": "'output' is missing",
        "interfaces: [nosuch0]": ":1: interfaces: this machine has no interface nosuch0",
        "interfaces: lo, lo": "write several interfaces as [A, B]",
    }.items():
        result = check(sandbox, config)
        assert result.returncode == 2 and cause in result.stderr, config
    assert "`collect: {output: FOLDER}`" in check(sandbox, "", command="collect").stderr


def test_a_sender_takes_only_a_name_that_a_collector_accepts(sandbox):
    keys = Certificates(sandbox.folder / "tls").of(SENDER)
    template = sandbox.folder / "template"

    def check_with(*names):
        template.write_text("\n".join(["cn = common", "expiration_days = 1", "tls_www_client",
                                       *names, ""]))
        sandbox.run(["certtool", "--generate-self-signed", "--load-privkey", keys["key"],
                     "--template", template, "--outfile", keys["cert"]])
        return check(sandbox, json.dumps({"relay": {"to": "localhost", "tls": keys}}))

    assert "has no plain host name" in check_with().stderr
    assert check_with('dns_name = "*.example.org"', 'dns_name = "web7"').returncode == 0


def test_each_side_verifies_the_other(network, sandbox, start_service):
    ours = network.site.certificates = Certificates(sandbox.folder / "ours")
    theirs = Certificates(sandbox.folder / "theirs")
    collector = network.collector()
    port = network.site.address.rpartition(":")[2]

    def refusals_after(count):
        """The log leaves out one that repeats."""
        now = collector.status()
        return [each["text"] for each in now["refusals"][::-1][:now["refused"] - count]]

    for keys, sender_says, collector_says in [
        ({"tls": {**theirs.of(SENDER), "ca": ours.of(SENDER)["ca"], "crl": None}}, "it refuses us",
         "issuer is unknown"),
        ({"tls": {**ours.of(SENDER), "ca": theirs.of(SENDER)["ca"], "crl": None}},
         "issuer is unknown", "it refuses us"),
        ({"to": f"localhost:{port}"}, "name in the certificate does not match", "it refuses us"),
        ({"name": "web2"}, "its certificate is not for web2", "its certificate is not for web2"),
        ({"tls": ours.of("collector"), "name": "127.0.0.1"}, "it refuses us", "intended purpose"),
        ({"tls": "off"}, "it expects TLS", "does not speak TLS"),
    ]:
        refused = collector.status()["refused"]
        service = start_service(network.site.sender_config(**keys))
        wait_until(lambda: any(sender_says in line for line in service.messages()), sender_says)
        wait_until(lambda: any(collector_says in text for text in refusals_after(refused)),
                   collector_says)
        wait_until(lambda: any(collector_says in line for line in collector.messages()),
                   collector_says)
        service.close()
    assert not list(network.site.output.iterdir())

    start_service(network.site.sender_config(name=None))
    wait_until(lambda: [each for each in collector.status()["senders"]
                        if each["peer"].startswith(f"{SENDER} at ")], "the certificate's name")


@pytest.mark.root
@pytest.mark.slow
def test_streams_share_the_interfaces_and_leave_a_dead_one(network, sandbox):
    if THREADS < 2:
        pytest.skip("needs two CPUs")
    cables = Cables(sandbox, 2)
    network.site = Site(sandbox, address=f"{FAR_ADDRESS}:5350")
    network.collector(wrapper=cables.far)
    daemon = network.sender("interfaces: [link0, link1]", wrapper=cables.near)
    session, runs = daemon.trace(*channel()), []

    def mebibytes_carried():
        before = list(map(cables.sent_bytes, cables.names))
        runs.append(patient(sandbox, 2 * MIB, threads=2).finish())
        session.rotate()
        wait_until(lambda: backlog(daemon) == 0, "the backlog to be delivered")
        return [(cables.sent_bytes(name) - count) // (2 * MIB) * 2
                for name, count in zip(cables.names, before)]

    assert mebibytes_carried() == [2, 2]
    cables.plug("link1", False)
    assert mebibytes_carried() == [4, 0]
    assert any("sends through link0, as link1 does not reach" in line for line in daemon.messages())
    cables.plug("link1", True)
    wait_until(lambda: {link["interface"] for link in status(daemon)["links"]} == set(cables.names),
               "the link to go back")
    assert mebibytes_carried() == [2, 2]

    session.destroy()
    wait_until(lambda: backlog(daemon) == 0, "the backlog to be delivered")
    folder = network.site.folder(session)
    check_trace(folder, *runs)
    assert [path.name for path in folder.iterdir()] == ["archives"]
