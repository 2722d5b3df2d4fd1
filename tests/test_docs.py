"""The manual's `sh` and `python` examples run, and its links lead somewhere. A `console` block is not run."""

import re
import shlex
import shutil
from pathlib import Path

import pytest

from spirula.demo import write_samples

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[1]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])
BLOCK = re.compile(r"^```(\w*)\n(.*?)^```", re.MULTILINE | re.DOTALL)


def examples(page):
    blocks = BLOCK.findall(page.read_text("utf-8"))
    return [(language, code) for language, code in blocks if language in ("sh", "python")]


def prose(page):
    return BLOCK.sub("", page.read_text("utf-8"))


def anchors(page):
    """The anchors that GitHub gives to the page's headings."""
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def broken_links(page):
    """The page's links and pictures whose file or heading does not exist. Links to other sites are not checked."""
    broken = []
    for link in re.findall(r'(?:\]\(|<img src=")([^)":]+)[)"]', prose(page)):
        name, _, anchor = link.partition("#")
        target = page.parent / name if name else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            broken.append(link)
    return broken


@pytest.fixture(scope="module")
def playground(tmp_path_factory):
    """What `spirula demo --keep` starts from. Each page works in a copy."""
    folder = tmp_path_factory.mktemp("playground")
    write_samples(folder)
    return folder


@pytest.fixture(scope="module")
def trained_models():
    """The model file that each training command wrote, by the command's arguments."""
    return {}


@pytest.fixture
def run_example(run, playground, trained_models):
    """Runs one command of the manual.

    Training is slow, and several pages start with the same command. So a command that trains a new model on the
    playground's own images runs once, and later pages get a copy of the file that it wrote.
    """

    def command(*arguments):
        if arguments in trained_models:
            output_of(arguments).write_bytes(trained_models[arguments])
            return
        status, _, messages = run(*arguments)
        assert status == 0, f"spirula {shlex.join(arguments)}\n{messages}"
        if arguments[0] == "train" and (playground / arguments[1]).exists() and "--add-to" not in arguments:
            trained_models[arguments] = output_of(arguments).read_bytes()

    def output_of(arguments):
        return Path(arguments[arguments.index("-o") + 1])

    return command


@pytest.mark.parametrize("page", [each for each in PAGES if examples(each)], ids=lambda page: page.name)
def test_examples_run(page, run_example, playground, tmp_path):
    shutil.copytree(playground, tmp_path, dirs_exist_ok=True)
    scope = {"__name__": __name__}
    for language, code in examples(page):
        if language == "python":
            exec(code, scope)
            continue
        for line in re.findall("^spirula (.*)", code, re.MULTILINE):
            run_example(*shlex.split(line, comments=True))


def test_links_lead_to_files_and_headings():
    assert [f"{page.name}: {link}" for page in PAGES for link in broken_links(page)] == []


def test_the_check_of_links_finds_broken_ones(tmp_path):
    (tmp_path / "other.md").write_text("## Values, colours and `names`\n```sh\n# a comment\n```\n", "utf-8")
    sound = ["other.md", "other.md#values-colours-and-names", "#title", "https://example.org/#top"]
    broken = ["gone.md", "other.md#title", "other.md#a-comment", "#gone"]
    links = " ".join(f"[text]({link})" for link in sound + broken)
    (tmp_path / "page.md").write_text(f'# Title\n{links}\n<img src="gone.jpg">\n', "utf-8")
    assert broken_links(tmp_path / "page.md") == [*broken, "gone.jpg"]


def test_pages_that_the_code_names_exist():
    sources = [*ROOT.glob("src/**/*.py"), *ROOT.glob("benchmarks/*.py")]
    named = {name for source in sources for name in re.findall(r"docs/[\w-]+\.md", source.read_text("utf-8"))}
    assert named
    assert [name for name in sorted(named) if not (ROOT / name).exists()] == []
