"""From chats with the real nanobot, through the daemon's night, to a rule in its own files."""

import pytest

from tests.e2e.nanobot import nanobot
from tests.support.reflecting import findings, reflect, teach

pytestmark = pytest.mark.isolated

CALLS = [
    ("read_file", {"path": "notes/plants.md"}),
    ("exec", {"command": "water --all"}),
    ("exec", {"command": "true"}),
]


def test_its_default_workspace_gets_a_night_and_its_own_files_a_rule(home, start_daemon):
    workspace = home / ".nanobot" / "workspace"
    with nanobot(home, CALLS) as chat:
        for number, said in enumerate(("answer in French", "French, please", "en français")):
            chat(f"telegram:{number}", said)
    daemon = start_daemon(reflect_enabled=True, reflect_at="00:00")
    assert daemon.wait_for("reflect.finished", project=str(workspace))["sessions_read"] == 3
    titles = " ".join(each["title"] for each in findings(workspace))
    assert ("notes/plants.md" in titles, "`water` is not found" in titles) == (True, True)

    ids = [row["id"] for row in reflect(workspace, "said", "--json").records]
    files = ("SOUL.md", "USER.md", "memory/MEMORY.md", "AGENTS.md")
    rule = "Answer in French."
    lessons = ({"title": file, "ids": ids, "rule": rule, "file": file} for file in files)
    for file, finding in zip(files, teach(workspace, *lessons).records, strict=True):
        applied = reflect(workspace, "apply", finding["id"])
        assert ("with no commit" in applied.out, applied.err) == (True, "")
        assert rule in (workspace / file).read_text()
