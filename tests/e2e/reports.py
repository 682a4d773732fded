# SPDX-License-Identifier: GPL-2.0-only
"""Runs of `numadrain report`, and the lossy traces that its tests start from."""
import json
import os
import subprocess
from collections import Counter

from stalls import RING, THREADS, burst, channel, settle
from tests.harness import DEADLINE, NUMADRAIN, Sandbox, Sessiond, read_trace
from tests.harness.sessiond import SANITIZER_REPORT

CPUS = sorted(os.sched_getaffinity(0))
SHAPE = channel()[:2]


def run_report(*arguments, status=0, **options):
    """Whatever the trace holds, both outputs must be UTF-8."""
    result = subprocess.run([NUMADRAIN, "report", *arguments], capture_output=True,
                            encoding="utf-8", timeout=DEADLINE, **options)
    assert not SANITIZER_REPORT.search(result.stderr), result.stderr
    assert result.returncode == status, result.stderr
    return result


def report(folder, *arguments, **options):
    return json.loads(run_report(folder, "--json", *arguments, **options).stdout)


def only_channel(document):
    (found,) = document["channels"]
    return found


def gaps(document):
    return sorted((gap for stream in only_channel(document)["streams"] for gap in stream["gaps"]),
                  key=lambda gap: gap["begin_ns"])


def causes(document):
    return set(only_channel(document)["lost_by_cause"])


def lost_by_cpu(document):
    lost = Counter()
    for stream in only_channel(document)["streams"]:
        lost[stream["cpu"]] += stream["lost"]["events"]
    return +lost


def missing_by_cpu(folder, *emitted):
    """Emitted less stored, for pinned runs."""
    trace, missing = read_trace(folder), Counter()
    for run in emitted:
        for thread, count in enumerate(run.threads):
            missing[CPUS[thread]] += count - sum(map(len, trace.of(run, thread)))
    return +missing


def lose(daemon, sandbox, session, amount=2 * RING, **options):
    """A burst, and then a packet that tells of its loss even if stock is the consumer."""
    emitted = burst(daemon, sandbox, amount, **options)
    session.stop()
    session.start()
    return emitted


def record_losses(output, consumer=NUMADRAIN):
    """A trace in which each busy CPU lost events once. Returns how many, by CPU."""
    with Sandbox() as sandbox, Sessiond(sandbox, consumer) as daemon:
        session = daemon.trace(*SHAPE, output=output)
        emitted = [settle(session, sandbox), lose(daemon, sandbox, session, threads=THREADS)]
        session.destroy()
    return missing_by_cpu(output, *emitted)


def paste(session, command):
    """Runs a line in a shell, with `session` as the current one."""
    session.client.sandbox.run(
        ["bash", "-c", f'exec >/dev/null; lttng set-session -- "$0" && {command}', session.name])
