# SPDX-License-Identifier: GPL-2.0-only
"""The man pages, the links between pages, and bash completion."""
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.harness import BUILD, NUMADRAIN, REPOSITORY, Unavailable
from tests.harness.examples import PAGES

pytestmark = pytest.mark.own

LIBRARY = Path("/usr/share/bash-completion/bash_completion")
FOR_DEVELOPERS = {"architecture", "benchmark", "fuzzing", "installing", "testing"}


def words(text):
    return set(re.findall(r"[a-z0-9_]{2,}", text.lower()))


def test_each_man_page_has_all_the_words_of_its_source():
    if not shutil.which("lowdown") or not shutil.which("groff"):
        raise Unavailable("needs lowdown and groff")
    for source in (page for page in PAGES[1:] if page.stem not in FOR_DEVELOPERS):
        name = "numadrain" if source.stem == "commands" else f"numadrain-{source.stem}"
        (page,) = (BUILD / "docs").glob(f"{name}.?")
        shown = subprocess.run(["groff", "-k", "-man", "-Tutf8", "-P-cbou", "-wall", page],
                               capture_output=True, text=True, check=True)
        body = re.sub(r"\]\([^)]*\)|```\w+", " ", source.read_text().partition("\n")[2])
        assert words(body) - words(shown.stdout) == set(), page
        assert not re.search(r"\]\(|\|---|```", shown.stdout) and shown.stderr == "", page


def test_every_link_leads_somewhere():
    def anchors(page):
        return {re.sub(r"[^\w -]", "", title).lower().replace(" ", "-")
                for title in re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)}

    for page in PAGES:
        for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / path if path else page
            assert target.exists() and (not anchor or anchor in anchors(target)), \
                f"{page.name}: {path}#{anchor}"


def test_the_tour_names_files_and_functions_that_exist():
    text = (REPOSITORY / "docs/architecture.md").read_text()
    steps = re.findall(r"^\| \d+ \| `(.*?)` \| (.*?) \|", text, re.MULTILINE)
    assert len(steps) == 10
    for file, functions in steps:
        source = (REPOSITORY / "consumerd" / file).read_text()
        for function in re.findall(r"\w+", functions):
            assert re.search(rf"^\w.*\b{function}\(", source, re.MULTILINE), (file, function)
    for file in re.findall(r"`([\w/]+\.[ch])`", text):
        assert any((REPOSITORY / "consumerd").rglob(file)), file


@pytest.mark.parametrize("typed, offered", [
    ("rec", "record recover"),
    ("record --tr", "--trigger --trigger-filter"),
    ("record -t vs", "vsgid vsuid"),
    ("record -o t", "trace"),
    ("record -u t", ""),
    ("record -- lttng-sessi", "lttng-sessiond"),
    ("cat --format j", "jsonl"),
    ("cat t", "trace trace.dat"),
    ("check -c t", "trace trace.dat trace.yaml"),
    ("report --json t", "trace"),
    ("nonsense -", ""),
])
def test_completion(tmp_path, typed, offered):
    if not LIBRARY.exists():
        raise Unavailable("needs bash-completion")
    (tmp_path / "trace").mkdir()
    for name in ("trace.dat", "trace.yaml"):
        (tmp_path / name).touch()
    script = f"""source {LIBRARY}; source "$1"
                 COMP_LINE="numadrain $3" COMP_POINT=$((10 + ${{#3}}))
                 COMP_WORDS=($COMP_LINE) COMP_CWORD=$(($(wc -w <<<"$3")))
                 compopt() {{ :; }}
                 _numadrain "$2"; echo "${{COMPREPLY[@]}}" """
    result = subprocess.run(["bash", "-c", script, "-", REPOSITORY / "scripts/completion.sh",
                             NUMADRAIN, typed], cwd=tmp_path, capture_output=True, text=True)
    assert (set(result.stdout.split()), result.stderr) == (set(offered.split()), "")
