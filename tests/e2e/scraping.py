# SPDX-License-Identifier: GPL-2.0-only
"""Asking for metrics, as Prometheus does."""
import http.client
import json
import re
from contextlib import closing, suppress
from urllib.parse import urlencode

from tests.harness import DEADLINE, free_port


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


class Prometheus:
    """A real one, which lasts as long as the sandbox."""

    def __init__(self, sandbox, *ports):
        settings, self._port = sandbox.folder / "prometheus.yml", free_port()
        settings.write_text(json.dumps({"scrape_configs": [{
            "job_name": "numadrain", "scrape_interval": "1s",
            "static_configs": [{"targets": [f"127.0.0.1:{port}" for port in ports]}]}]}))
        self._popen = sandbox.start(["prometheus", f"--config.file={settings}", "--log.level=warn",
                                     f"--web.listen-address=127.0.0.1:{self._port}",
                                     f"--storage.tsdb.path={sandbox.folder}/tsdb"])

    def query(self, expression):
        assert self._popen.poll() is None, "prometheus has exited"
        with suppress(ConnectionError):
            code, text = request(self._port, f"/api/v1/query?{urlencode({'query': expression})}")
            assert code in (200, 503), text
            return code == 200 and json.loads(text)["data"]["result"]
