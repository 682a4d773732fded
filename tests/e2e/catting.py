# SPDX-License-Identifier: GPL-2.0-only
"""Runs of `numadrain cat`."""
import json
import os
import subprocess
from pathlib import Path

from tests.harness import DEADLINE, NUMADRAIN
from tests.harness.sessiond import SANITIZER_REPORT

FIXTURES = Path(__file__).with_name("fixtures")

# The environment for a run that gives a library a damaged text to parse.
LEAKY_PARSERS = {**os.environ,
                 "LSAN_OPTIONS": f"suppressions={FIXTURES}/parsers.supp:print_suppressions=0"}


def run_cat(*arguments, status=0, command="cat", **options):
    """Whatever the trace holds, both outputs must be UTF-8."""
    result = subprocess.run([NUMADRAIN, command, *arguments], capture_output=True,
                            encoding="utf-8", timeout=DEADLINE, **options)
    assert not SANITIZER_REPORT.search(result.stderr), result.stderr
    assert result.returncode == status, result.stderr
    return result


def strict_json(text):
    def refuse(constant):
        raise AssertionError(f"{constant} is not JSON")
    return json.loads(text, parse_constant=refuse)


def read(*arguments, **options):
    """The events and gaps, and what was said on standard error."""
    result = run_cat("--format=jsonl", *arguments, **options)
    return [strict_json(line) for line in result.stdout.split("\n")[:-1]], result.stderr


def cat(*arguments):
    """The events and gaps of a run that has nothing to say."""
    items, said = read(*arguments)
    assert said == ""
    return items


def stats(*arguments, **options):
    return strict_json(run_cat("--json", *arguments, command="stats", **options).stdout)


def events(items):
    return [item for item in items if item["type"] == "event"]


def gaps(items):
    return [item for item in items if item["type"] == "gap"]


def numbers(items):
    return [event["fields"]["number"] for event in events(items)]


def seconds(nanoseconds):
    return f"{nanoseconds // 10**9}.{nanoseconds % 10**9:09}"


def peak_kibibytes(*arguments):
    """A child of ours would start with our own peak, so a small program stands between."""
    result = subprocess.run(["time", "--format=%M", NUMADRAIN, "cat", *arguments], check=True,
                            stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, timeout=DEADLINE)
    return int(result.stderr.splitlines()[-1])
