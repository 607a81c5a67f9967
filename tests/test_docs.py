import re

import pytest

from omcd.model.events import Event
from omcd.omc.names import MODES
from tests.support.world import REPOSITORY

PAGES = [REPOSITORY / "README.md", *sorted((REPOSITORY / "docs").glob("*.md"))]


def test_every_event_and_mode_is_documented():
    events, rules = ((REPOSITORY / "docs" / name).read_text() for name in ("events.md", "rules.md"))
    assert [event for event in Event if f"`{event}`" not in events] == []
    assert [mode for mode in MODES if mode not in rules] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for name, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", page.read_text()):
        headings = re.findall(r"(?m)^#+ (.*)", (page.parent / name).read_text())
        assert not anchor or anchor in [heading.lower().replace(" ", "-") for heading in headings]
