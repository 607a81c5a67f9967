"""A bug leaves a traceback and costs little, and no field gets past redaction."""

import pickle
import subprocess
import sys

import pytest

from omcd.model.events import DeadlockDetected, ProjectAdded
from omcd.rules import decide
from omcd.rules.context import Rule
from omcd.store.audit import Audit, entry
from tests.support.commands import audit_log, kinds, omcd, omcd_process, sweep
from tests.support.world import KEY, data_folder

SAID = "a prompt" + " of the user's"


def diagnostics():
    return (data_folder() / "diagnostic.log").read_text()


def faulty(_case):
    local = SAID
    raise ValueError(f"{KEY} is {len(local)} long")


@pytest.fixture
def break_the_teams_rule(monkeypatch):
    rules = [rule for rule in decide.PROJECT_RULES if rule.name != "teams"]
    broken = [Rule("teams", (DeadlockDetected,), faulty), *rules]
    return lambda: monkeypatch.setattr(decide, "PROJECT_RULES", broken)


def test_a_rule_that_raises_costs_that_rule_and_clears_none_of_its_incidents(
    project, break_the_teams_rule
):
    project.deadlock()
    sweep(project)
    project.agent("ghost", 99)
    break_the_teams_rule()
    assert omcd("sweep", project).code == 1
    assert kinds(audit_log()) == ["deadlock.detected cycle", "agent.closed timeout", "sweep.failed"]
    assert audit_log()[-1]["rule"] == "teams"
    assert ("in faulty" in diagnostics(), SAID in diagnostics(), KEY in diagnostics()) == (
        True,
        False,
        False,
    )
    shown = " ".join(omcd("status", project).out.split())
    assert ("Nothing needs you" in shown, "the rule for teams failed" in shown) == (False, True)


def test_a_child_that_fails_leaves_a_traceback():
    done = subprocess.run(
        [sys.executable, "-m", "omcd.reflect.night"], input=pickle.dumps({}), capture_output=True
    )
    assert (done.returncode, done.stderr, "TypeError: _main() missing" in diagnostics()) == (
        1,
        b"",
        True,
    )


def test_verbose_shows_each_step_on_stderr(project):
    project.agent("ghost", 99)
    project.agent("quiet", 3)
    outcome = omcd_process("sweep", "--json", "--verbose", project)
    steps = [line.split()[1] for line in outcome.err.splitlines()]
    assert kinds(outcome.records) == ["agent.closed timeout"]
    assert [
        step for step in ("discovered", "observing", "decided", "acted") if step not in steps
    ] == []
    assert "stale only after 5m" in outcome.err


def test_bound_late_and_nested_fields_are_all_redacted():
    echoed = []
    audit = Audit(echoed.append).bind(project=KEY)
    audit.record(entry("info", ProjectAdded, KEY) | {"path": {"deep": [KEY]}})
    assert (audit_log(), str(echoed).count("[redacted"), KEY in str(echoed)) == (echoed, 3, False)
