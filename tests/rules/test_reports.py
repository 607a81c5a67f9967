"""The rules that only report a file, and what happens when a rule itself is at fault."""

import pytest

from omcd.model.events import EvidenceLost, StateUnreadable
from omcd.model.facts import ReadError, Secret, StateFile
from omcd.rules.facts import Machine
from tests.support.facts import JUST, agent, at, decision, mode, project, session, verdicts

FILE = StateFile("/p/.omc/state/x-state.json", at(5))


def torn(minutes):
    return ReadError(FILE.path, StateUnreadable.UNPARSABLE, "is empty", at(minutes))


def old(**fields):
    return session("dead", 99_999)._replace(old_files=(FILE,), **fields)


@pytest.mark.parametrize(
    ("facts", "expected"),
    [
        (project(invalid_modes=(FILE,)), ["mode.invalid unknown_mode"]),
        (project(secrets=(Secret(FILE, "prompt", "jwt"),)), ["state.secret credential"]),
        (project(read_errors=(torn(2 / 60),)), []),
        (project(read_errors=(torn(2 / 60 + JUST),)), ["state.unreadable unparsable"]),
        (project(broken_locks=(FILE._replace(modified_at=at(61)),)), ["lock.removed malformed"]),
        (project(old(), denied_files={"s": FILE.path}), ["action.failed immovable"]),
        (Machine(misplaced_modes=(FILE,)), ["state.misplaced claude_folder"]),
        (Machine(read_errors=(torn(5),)), ["state.unreadable unparsable"]),
    ],
)
def test_what_is_reported(facts, expected):
    assert verdicts(facts) == expected


def test_a_rule_that_finds_nothing_says_why():
    facts = project(session("alive", 3), agents=(agent(3),), modes=(mode(3),))
    assert [found.why for found in decision(facts).skipped] == [
        "silent for 3m 0s, and stale only after 5m 0s",
        "silent for 3m 0s, and stale only after 1h 0m",
        "it is tidied only after its agents are closed and its modes are off",
    ]


@pytest.mark.parametrize(
    ("minutes", "expected"), [(24 * 60, ["evidence.lost missing"]), (24 * 60 + JUST, [])]
)
def test_lost_evidence_is_reported_for_the_debris_age(minutes, expected):
    loss = ReadError("/gone", EvidenceLost.MISSING, "has gone missing", at(minutes))
    assert verdicts(project(read_errors=(loss,))) == expected


@pytest.mark.parametrize(
    ("tracked", "expected"),
    [
        (frozenset(), ["lock.removed malformed", "state.pruned silent", "state.pruned silent"]),
        (frozenset({"/old", "/loose", "/lock"}), ["state.tracked git"]),
        (None, []),
    ],
)
def test_only_what_git_is_known_not_to_track_is_tidied(tracked, expected):
    old, loose, lock = (StateFile(path, at(20_000)) for path in ("/old", "/loose", "/lock"))
    owner = session("unseen", 20_000)._replace(old_files=(old,))
    facts = project(owner, loose_files=(loose,), broken_locks=(lock,), tracked=tracked)
    assert verdicts(facts) == expected
