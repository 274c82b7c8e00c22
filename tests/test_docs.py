"""The manual's examples run, its links resolve, and its API reference is current."""

import json
import re
import runpy
import shutil
import sys

import pytest

from tests.page_runner import PageRunner
from tests.paths import EXAMPLES, ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]


@pytest.fixture
def working_directory(tmp_path, monkeypatch):
    """Change to a temporary directory with a copy of the examples, and afterwards unload the modules imported there."""
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    yield tmp_path
    for name, module in list(sys.modules.items()):
        if str(vars(module).get("__file__")).startswith(str(tmp_path)):
            del sys.modules[name]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_page_examples_run(working_directory, page):
    PageRunner(page).run_examples()


@pytest.mark.parametrize(
    "block",
    [
        "sh\nhabitree check nothing",
        "sh\nfalse | cat",
        "python\nimport nothing",
        "yaml\nmision: rest",
        "sh\necho one\n```\n```output\ntwo",
    ],
)
def test_invalid_example_fails_with_its_line_number(working_directory, write_file, block):
    with pytest.raises(AssertionError, match=r"page\.md:\d"):
        PageRunner(write_file(f"# A page\n\n```{block}\n```\n", "page.md")).run_examples()


def test_rover_example_recharges_and_completes_patrol(run_cli, tmp_path):
    summary = json.loads(run_cli("run", EXAMPLES / "procedures/rover.yaml", "--json", "--trace", "trace.csv").stdout)
    assert (summary["missions_done"], summary["effort"]) == (1, 0)
    assert ",charge," in (tmp_path / "trace.csv").read_text()


def list_anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_relative_links_resolve():
    for page in PAGES:
        for name, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / name if name else page
            assert target.exists(), f"{page.name} links to the missing file {name}"
            assert not anchor or anchor in list_anchors(target), f"{page.name} links to the missing {name}#{anchor}"


def test_api_reference_is_current():
    generator = runpy.run_path(str(ROOT / "scripts" / "generate_api.py"))
    actual, expected = generator["PAGE_PATH"].read_text(encoding="utf-8"), generator["generate_page"]()
    assert actual == expected, "docs/api.md is outdated; regenerate it with `python scripts/generate_api.py`"


def test_architecture_page_names_existing_paths():
    paths = re.findall(r"`(\.?\w+/[\w./-]*)[ `]", (ROOT / "docs" / "architecture.md").read_text(encoding="utf-8"))
    assert "domains/fact_base.py" in paths
    assert [path for path in paths if not ((ROOT / path).exists() or (ROOT / "habitree" / path).exists())] == []
