"""Writes the table in events.md from the catalogue.

Run it from the top of the checkout: .venv/bin/python -m docs.write_events
"""

from collections.abc import Iterable
from pathlib import Path

from omcd.model.events import CATALOGUE

PAGE = Path(__file__).with_name("events.md")
MARK = "<!-- The rest of this page is written by docs/write_events.py. -->\n"


def _codes(names: Iterable[str]) -> str:
    return ", ".join(f"`{name}`" for name in names)


def page() -> str:
    rows = ["| Event | Means | Reasons | Further fields | In `status` |", "|---|---|---|---|---|"]
    for reasons, event in CATALOGUE.items():
        name = f"`{event.name}`" + (" ✉" if event.needs_person else "")
        section = _codes(filter(None, [event.section]))
        cells = (name, event.meaning, _codes(reasons), _codes(event.fields), section)
        rows.append(f"| {' | '.join(cells)} |")
    written_by_hand = PAGE.read_text(encoding="utf-8").partition(MARK)[0]
    return written_by_hand + "\n".join([MARK, *rows, ""])


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
