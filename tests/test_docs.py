import re
from pathlib import Path

import pytest
from markdown_it import MarkdownIt

from raysys.config.load import flattened
from raysys.config.reference import reference
from raysys.config.settings import Settings

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md"))]


def tokens(page):
    return MarkdownIt().enable("table").parse(page.read_text())


def anchors(page):
    """The ids that GitHub gives to the page's headings."""
    parsed = tokens(page)
    headings = [parsed[n + 1].content for n, own in enumerate(parsed) if own.type == "heading_open"]
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


def links(page):
    inline = (own for token in tokens(page) for own in token.children or ())
    targets = (own.attrs.get("href") or own.attrs.get("src") for own in inline)
    return [target for target in targets if target and "://" not in target]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_and_anchor_exists(page):
    broken = []
    for link in links(page):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            broken.append(link)
    assert broken == []


def test_the_readme_links_to_every_page():
    linked = {ROOT / link.partition("#")[0] for link in links(PAGES[0])}
    assert set(PAGES[1:]) - linked == set()


def test_the_reference_of_settings_is_current():
    page = (ROOT / "docs/settings.md").read_text()
    assert page == reference(), "Run: python -m raysys.config.reference > docs/settings.md"
    assert [key for key in flattened(Settings().to_json()) if f"| `{key}` |" not in page] == []


def test_the_manual_is_at_most_22_000_words():
    generated_or_history = {"settings.md", "CHANGELOG.md"}
    manual = [page for page in PAGES if page.name not in generated_or_history]
    assert sum(len(page.read_text().split()) for page in manual) <= 22_000
