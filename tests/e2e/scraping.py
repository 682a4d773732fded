# SPDX-License-Identifier: GPL-2.0-only
"""Asking for metrics, as Prometheus does."""
import http.client
import re
from contextlib import closing

from tests.harness import DEADLINE


def request(port, path="/metrics", method="GET"):
    with closing(http.client.HTTPConnection("127.0.0.1", port, timeout=DEADLINE)) as connection:
        connection.request(method, path)
        response = connection.getresponse()
        return response.status, response.read().decode()


def scrape(port):
    code, text = request(port)
    assert code == 200
    return {series: float(value)
            for series, value in re.findall(r"^(numadrain_.*) (\S+)$", text, re.MULTILINE)}


def total(samples, name, label=""):
    return sum(value for series, value in samples.items()
               if series.startswith(f"numadrain_{name}{{") and label in series)
