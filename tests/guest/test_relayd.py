# SPDX-License-Identifier: GPL-2.0-only
"""Kernel sessions that send to an lttng-relayd at the far end of both nodes' cables."""
import json

import pytest

from tests.harness import check_indexes, read_trace, wait_until
from tests.harness.relayd import Relayd, Viewer

from .kernel import ROOMY, add_kernel_channel, log
from .machines import KERNEL_TRACER, on
from .network import AT_PEER, CPUS_OF_NODE, bytes_sent
from .test_kernel import modules, no_kernel_warning  # noqa: F401 (fixtures)

pytestmark = [on(KERNEL_TRACER), pytest.mark.own]


def test_each_node_sends_through_its_own_interface(sandbox, start_daemon):
    with Relayd(sandbox, wrapper=AT_PEER, address="198.18.0.2") as relay:
        daemon = start_daemon(config=json.dumps({"interfaces": ["nic1", "nic0"]}), kernel=True)

        def trace(*options):
            session = daemon.create(*options, relay=relay)
            add_kernel_channel(session, *ROOMY)
            session.start()
            return session

        # The routing table would send all of it through nic0, as it does the metadata.
        session = trace()
        for node, cpus in enumerate(CPUS_OF_NODE):
            before = bytes_sent()
            emitted = log(cpus, events=800)
            archive = session.rotate()
            sent = bytes_sent(since=before)
            assert sent[node] > emitted.bytes > 3 * sent[1 - node], sent
            read_trace(archive).check(emitted)
            check_indexes(archive)
        session.destroy()

        session = trace("--snapshot")
        emitted = log(events=50)
        read_trace(session.snapshot()).check(emitted)
        session.destroy()

        # One CPU's events are only shown once the idle ones have sent beacons.
        session = trace("--live=200000")
        viewer = Viewer(relay, session.name, AT_PEER)
        wait_until(lambda: log([3], events=1) and viewer.trace().events, "the viewer to follow")
        emitted = log([3], events=50)
        wait_until(lambda: viewer.trace().of(emitted) == [range(50)], "the viewer to show them")
        session.destroy()
        assert daemon.messages() == []
