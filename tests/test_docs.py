"""The manual's `sh` and `python` examples run, and its links lead somewhere."""

import re
import shlex
from pathlib import Path

import pytest

from spirula.demo import write_samples

ROOT = Path(__file__).parents[1]
PAGES = [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]
EXAMPLE = re.compile(r"^```(sh|python)\n(.*?)^```", re.MULTILINE | re.DOTALL)


@pytest.mark.parametrize(
    "page", [each for each in PAGES if EXAMPLE.search(each.read_text("utf-8"))], ids=lambda page: page.name
)
def test_examples_run(page, run, tmp_path):
    write_samples(tmp_path)
    scope = {"__name__": __name__}
    for language, code in EXAMPLE.findall(page.read_text("utf-8")):
        if language == "python":
            exec(code, scope)
            continue
        for line in re.findall("^spirula (.*)", code, re.MULTILINE):
            status, _, messages = run(*shlex.split(line, comments=True))
            assert status == 0, messages


def test_links_lead_to_files():
    for page in PAGES:
        for target in re.findall(r"\]\(([^)#:]+)[)#]", page.read_text("utf-8")):
            assert (page.parent / target).exists(), f"{page.name}: {target}"
