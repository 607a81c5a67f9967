import json
import shlex
import subprocess

import pytest
from freezegun import freeze_time

from tests.support.commands import OMCD, omcd, sweep
from tests.support.world import DAY, Project, ago


@pytest.fixture
def history(project, home, monkeypatch):
    monkeypatch.setenv("OMCD_AUDIT_MAX_BYTES", "1")
    monkeypatch.setenv("OMCD_AUDIT_BACKUPS", "20")
    with freeze_time(ago(180)):
        project.agent("early", 2 * DAY)
        sweep(project)
    for each, name in ((project, "late"), (Project(home / "web"), "other")):
        each.agent(name, 99)
        sweep(each)


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ([], ["early", "late", "other"]),
        (["--since", "2h"], ["late", "other"]),
        (["--since", "2999-01-01"], []),
        (["--level", "warning"], ["late", "other"]),
        (["--level", "error"], []),
        (["--project", "api"], ["early", "late"]),
        (["--project", "deleted"], []),
    ],
)
def test_filters_reach_across_rotations(history, arguments, expected):
    assert [event["agent_id"] for event in omcd("log", "--json", *arguments).records] == expected


@pytest.mark.parametrize("option", ["--since", "--level"])
def test_a_bad_filter_is_named(option):
    assert option in omcd("log", option, "whenever").refusal


def test_a_reader_that_has_had_enough_is_no_error(history):
    done = subprocess.run(f"{shlex.join(OMCD)} log | true", shell=True, capture_output=True)
    assert done.stderr == b""


def test_follow_misses_nothing_over_several_rotations(history, project):
    with subprocess.Popen([*OMCD, "log", "-f", "--json"], stdout=subprocess.PIPE) as log:
        try:
            seen = [log.stdout.readline() for _ in range(3)]
            for number in range(8):
                project.agent(str(number), 99)
                sweep(project)
            seen += [log.stdout.readline() for _ in range(8)]
        finally:
            log.kill()
    assert [json.loads(line)["agent_id"] for line in seen] == [
        "early",
        "late",
        "other",
        *"01234567",
    ]
