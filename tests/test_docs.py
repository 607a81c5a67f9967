import re
from collections import Counter

import pytest

from docs import write_events
from omcd.omc.names import MODES
from tests.support.world import REPOSITORY

PAGES = [*sorted(REPOSITORY.glob("*.md")), *sorted((REPOSITORY / "docs").glob("*.md"))]


def test_every_mode_is_documented():
    rules = (REPOSITORY / "docs" / "rules.md").read_text()
    assert [mode for mode in MODES if mode not in rules] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for name, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", page.read_text()):
        headings = re.findall(r"(?m)^#+ (.*)", (page.parent / (name or page.name)).read_text())
        anchors = [re.sub(r"[^\w-]", "", text.lower().replace(" ", "-")) for text in headings]
        assert not anchor or anchor in anchors


def test_the_page_of_events_is_the_catalogue():
    assert write_events.PAGE.read_text() == write_events.page(), "run python -m docs.write_events"


@pytest.mark.parametrize("page", ["docs/architecture.md", "CONTRIBUTING.md"])
def test_the_files_that_a_page_names_exist(page):
    named = re.findall(r"`([\w/]+/\w+\.py)`", (REPOSITORY / page).read_text())
    places = (REPOSITORY, REPOSITORY / "src" / "omcd")
    assert named
    assert [name for name in named if not any((top / name).exists() for top in places)] == []


def test_no_two_classes_share_a_name():
    sources = (path.read_text() for path in (REPOSITORY / "src").rglob("*.py"))
    names = Counter(name for text in sources for name in re.findall(r"(?m)^class (\w+)", text))
    assert [name for name, number in names.items() if number > 1] == []
