# SPDX-License-Identifier: GPL-2.0-only
"""numadrain report: the HTML page as Chromium shows it, and names that look like code."""
import html
import json
import os
import re
import shlex
import shutil
import subprocess
from dataclasses import replace

import pytest

from reports import SHAPE, gaps, only_channel, paste, record_losses, report, run_report
from stalls import THREADS, burst
from support import FIRST_CPU
from tests.harness import DEADLINE, Unavailable

pytestmark = pytest.mark.own

# The page may run no script, so one in a page around it does the looking.
PROBE = """<iframe src=page.html width=1200 height=800></iframe><pre></pre><script>
onload = () => {
  const page = frames[0], all = (top, what) => [...top.querySelectorAll(what)];
  const shapes = (row, kind) => all(row, `path.${kind}`).map(path => {
    const box = path.getBoundingClientRect(), strip = path.parentNode.getBoundingClientRect();
    return {left: (box.left - strip.left) / strip.width, height: box.height,
            right: (box.right - strip.left) / strip.width,
            colour: page.getComputedStyle(path).fill};
  });
  document.querySelector("pre").textContent = JSON.stringify({
    text: page.document.body.innerText,
    tags: all(page.document, "*").map(each => each.localName),
    fetched: page.performance.getEntriesByType("resource").map(each => each.name),
    overflows: page.document.documentElement.scrollWidth > page.innerWidth,
    rows: Object.fromEntries(all(page.document, ".row").map(row => [row.firstChild.innerText, {
      text: row.innerText, rate: shapes(row, "rate"), fill: shapes(row, "fill"),
      gap: shapes(row, "gap")}]))});
};
</script>"""


def browse(folder):
    """What Chromium makes of page.html there."""
    if not shutil.which("chromium"):
        raise Unavailable("needs chromium")
    (folder / "probe.html").write_text(PROBE)
    result = subprocess.run(
        ["chromium", "--headless", "--no-sandbox", "--disable-gpu", "--disable-dev-shm-usage",
         "--disable-background-networking", "--no-proxy-server",
         "--host-resolver-rules=MAP * ~NOTFOUND", "--allow-file-access-from-files",
         f"--user-data-dir={folder}/profile", "--dump-dom", (folder / "probe.html").as_uri()],
        capture_output=True, encoding="utf-8", timeout=2 * DEADLINE,
        env={"PATH": os.environ["PATH"], "HOME": str(folder)})
    found = re.search(r"<pre>(.+?)</pre>", result.stdout)
    assert found, result.stderr
    return json.loads(html.unescape(found[1]))


def test_the_page_stands_alone_and_draws_each_cpu(tmp_path):
    missing = record_losses(tmp_path / "trace")
    document = report(tmp_path / "trace", "--html", tmp_path / "page.html")
    assert not re.search(r"<script|<link|src=|href=|url\(|@import",
                         (tmp_path / "page.html").read_text())
    shutil.rmtree(tmp_path / "trace")

    page, found = browse(tmp_path), only_channel(document)
    assert not page["fetched"] and not page["overflows"]
    assert found["advice"]["with_reserve"]["command"] in page["text"]
    assert len(page["rows"]) == len(found["streams"]) and len(gaps(document)) == THREADS
    for stream in (each for each in found["streams"] if each["gaps"]):
        row, (gap,) = page["rows"][f"CPU {stream['cpu']}"], stream["gaps"]
        assert f"{missing[stream['cpu']]:,} events lost" in row["text"]
        shapes = [row[kind][0] for kind in ("rate", "fill", "gap")]
        assert all(shape["height"] > 0 for shape in shapes)
        assert len({shape["colour"] for shape in shapes}) == 3
        for side, key in (("left", "begin_ns"), ("right", "end_ns")):
            share = (gap[key] - found["begin_ns"]) / (found["end_ns"] - found["begin_ns"])
            assert row["gap"][0][side] == pytest.approx(share, abs=0.01)


@pytest.mark.parametrize("name, shown", [
    ("-it's \"$(exit 1)\" `false` \\ é;<script>&lt;", None),
    (os.fsdecode(b"<img src=x>';false #\xff\x1b[31m\n"), r"<img src=x>';false #\xff\x1b[31m\x0a"),
], ids=["punctuation", "unprintable"])
def test_names_stay_text(daemon, sandbox, tmp_path, name, shown):
    shown, title = shown or name, "<script>alert(\"&\")<\\script>"
    first = daemon.create(name=title, output=sandbox.home() / "first")
    quoted = shlex.quote(name)
    enable_events = f"lttng enable-event --userspace --channel={quoted} 'emit:*' && lttng start"
    paste(first, f"lttng enable-channel -u {' '.join(SHAPE)} -- {quoted} && {enable_events}")
    burst(daemon, sandbox)
    first.destroy()
    first = replace(first, output=first.output.rename(sandbox.home() / name))

    document = report(first.output, "--html", tmp_path / "page.html")
    found = only_channel(document)
    assert (found["name"], found["session"]) == (shown, title)
    assert document["path"] == f"{sandbox.home()}/{shown}"
    command = found["advice"]["with_reserve"]["command"]
    text = run_report(first.output).stdout
    assert f"    {command}\n" in text and all(map(str.isprintable, text.split("\n")))

    second = daemon.create()
    paste(second, f"{command} && {enable_events}")
    burst(daemon, sandbox)
    second.destroy()
    assert f"{name}_{FIRST_CPU}" in {path.name for path in second.output.rglob("*")}

    page = browse(tmp_path)
    assert f"Channel {shown} of session {title}" in page["text"] and command in page["text"]
    assert not {"script", "img"} & set(page["tags"])
