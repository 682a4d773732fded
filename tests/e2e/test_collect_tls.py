# SPDX-License-Identifier: GPL-2.0-only
"""Certificates that expire, are renewed and are revoked, and many senders under TLS."""
import os
import shutil
import signal
import time
from contextlib import ExitStack

import pytest

from support import LOSSLESS, STEADY, check_trace, wait_for_message
from tests.harness import EMIT, NUMADRAIN, Sandbox, Sessiond, wait_until
from tests.harness.collector import SENDER, Certificates, Site

pytestmark = pytest.mark.own

DAY = 86400


@pytest.fixture
def certificates(network, sandbox):
    network.site = Site(sandbox, certificates=Certificates(sandbox.folder / "tls"))
    return network.site.certificates


def run(sandbox, config, command, *arguments):
    (sandbox.folder / "tried.yaml").write_text(config)
    result = sandbox.run([NUMADRAIN, command, "-c", sandbox.folder / "tried.yaml", *arguments],
                         check=False)
    return result.returncode, result.stderr


def days_left(entry):
    return round((entry["certificate_expires"] - time.time()) / DAY)


@pytest.mark.parametrize("name, role", [(SENDER, "client"), ("collector", "server")])
def test_check_on_certificates_and_keys(network, certificates, sandbox, name, role):
    site = network.site
    config = site.sender_config() if name == SENDER else site.collector_config()
    assert run(sandbox, config, "check") == (0, "")

    certificates.renew(name, 3, role)
    (certificates.folder / f"{name}.key").chmod(0o644)
    status, said = run(sandbox, config, "check")
    assert status == 0 and f"{name}.pem expires at " in said and "every user can read" in said

    certificates.renew(name, -1, role)
    status, said = run(sandbox, config, "check")
    assert status == 2 and f"{name}.pem expired at " in said

    strangers = Certificates(sandbox.folder / "strangers")
    for text, cause in [("", "holds no revocation list"),
                        ((strangers.folder / "crl.pem").read_text(), "is not signed by")]:
        (certificates.folder / "crl.pem").write_text(text)
        status, said = run(sandbox, config, "check")
        assert status == 2 and f"crl.pem {cause}" in said


def test_both_ends_take_new_certificates_while_events_flow(network, certificates, sandbox,
                                                           start_service):
    collector, service = network.collector(), start_service(network.site.sender_config())
    session = network.sender().trace(*LOSSLESS)
    emitter = sandbox.emitter(**STEADY).go()
    wait_until(lambda: any(host["delivered_bytes"] for host in collector.status()["hosts"]), "data")

    certificates.renew("collector", 200, "server")
    collector.popen.send_signal(signal.SIGHUP)
    wait_until(lambda: days_left(collector.status()) == 200, "the collector's new certificate")
    certificates.renew(SENDER, 100)
    service.popen.send_signal(signal.SIGHUP)
    wait_until(lambda: days_left(collector.status()["hosts"][0]) == 100, "the sender's")
    shown = sandbox.run(["gnutls-cli", "--insecure", network.site.address], check=False).stdout
    expiry = time.gmtime(collector.status()["certificate_expires"])
    assert time.strftime("expires `%F %T UTC'", expiry) in shown

    certificates.renew(SENDER, -1)
    service.popen.send_signal(signal.SIGHUP)
    wait_for_message(service, "not reloading: relay: tls: ")
    emitted = emitter.interrupt()
    session.destroy()
    network.wait_for_delivery()
    check_trace(network.site.folder(session), emitted)
    assert days_left(service.status()) == 100 and len(service.messages()) == 1
    assert sum(node["cuts"] for node in collector.status()["nodes"]) == 0


@pytest.mark.parametrize("revoked", [SENDER, "collector"])
def test_a_revoked_peer_is_dropped_and_nothing_is_lost(network, certificates, sandbox,
                                                       start_service, revoked):
    collector, service = network.collector(), start_service(network.site.sender_config())
    session = network.sender().trace(*LOSSLESS)
    runs = [sandbox.emit()]
    wait_until(lambda: collector.status()["hosts"], "a connection")

    judge, culprit = (collector, service) if revoked == SENDER else (service, collector)
    certificates.make("revoke", revoked)
    judge.popen.send_signal(signal.SIGHUP)
    wait_for_message(judge, "revoked")
    runs.append(sandbox.emit())
    session.destroy()
    assert network.site.spooled_bytes() > 0

    certificates.make(*(("sender", SENDER) if revoked == SENDER else ("collector", "127.0.0.1")))
    culprit.popen.send_signal(signal.SIGHUP)
    network.wait_for_delivery()
    check_trace(network.site.folder(session), *runs)


def test_an_authority_that_could_not_sign_lists_can_revoke(network, certificates, sandbox):
    folder = certificates.folder
    (folder / "template").write_text('cn = "numadrain authority"\nca\ncert_signing_key\n')
    sandbox.run(["certtool", "--generate-self-signed", f"--load-privkey={folder}/ca.key",
                 f"--template={folder}/template", f"--outfile={folder}/ca.pem"])
    certificates.make("sender", "old", "stolen")
    for suffix in ("pem", "key"):
        shutil.copy(folder / f"stolen.{suffix}", folder / f"thief.{suffix}")
    certificates.make("revoke", "stolen")
    network.collector()
    status, said = run(sandbox, network.site.sender_config(tls=certificates.of("thief")), "check")
    assert status == 2 and "thief.pem is revoked" in said
    assert run(sandbox, network.site.sender_config(name="old", tls=certificates.of("old")),
               "record", "-o", sandbox.folder / "trace", "--", EMIT)[0] == 0


def test_record_fails_when_its_collector_refuses_it(network, certificates, sandbox):
    collector, config = network.collector(), network.site.sender_config(name="other")
    status, said = run(sandbox, config, "record", "-o", sandbox.folder / "a", "--", "touch", "ran")
    assert status == 2 and "its certificate is not for other" in said
    assert not (sandbox.folder / "a").exists()

    revoke = (f'{certificates.command} revoke {SENDER} && kill -HUP {collector.process.pid} && '
              f'until grep -q revoked {sandbox.home()}/collector.log; do sleep 0.1; done; {EMIT}')
    status, said = run(sandbox, network.site.sender_config(), "record", "-o", sandbox.folder / "b",
                       "--", "sh", "-c", f"{EMIT} </dev/null && {revoke} </dev/null")
    assert status == 1 and f"{network.site.address} has not taken the trace" in said


def worker_sleeps(collector):
    """A worker wakes only for a job."""
    return sum(int(worker.status("voluntary_ctxt_switches"))
               for worker in collector.process.threads("nd-receive-"))


@pytest.mark.parametrize("compression", ["none", "zstd"])
def test_workers_share_the_work_of_several_senders(network, certificates, compression):
    if len(os.sched_getaffinity(0)) < 2:
        pytest.skip("needs two CPUs")
    collector, names = network.collector(), ["a", "b", "c"]
    certificates.make("sender", *names)
    with ExitStack() as stack:
        daemons = [stack.enter_context(Sessiond(
            stack.enter_context(Sandbox({"LTTNG_UST_ALLOW_BLOCKING": "1"})), NUMADRAIN,
            network.site.sender_config(name=name, tls=certificates.of(name), spool="off",
                                       compression=compression))) for name in names]
        sessions = [daemon.trace("--subbuf-size=512K", "--blocking-timeout=inf")
                    for daemon in daemons]
        wait_until(lambda: len(collector.status()["hosts"]) == len(names), "the connections")
        idle = worker_sleeps(collector)
        emitters = [daemon.sandbox.emitter(events=10000, size=1000).go() for daemon in daemons]
        for name, session, emitter in zip(names, sessions, emitters):
            emitted = emitter.finish()
            session.destroy()
            check_trace(network.site.folder(session, name), emitted)
        assert worker_sleeps(collector) > idle
