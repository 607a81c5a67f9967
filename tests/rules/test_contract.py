"""What every rule must be. A step that is forgotten in adding one fails here."""

import ast
import re
from pathlib import Path

import pytest

from omcd import rules
from omcd.model.events import CATALOGUE
from omcd.rules import decide

SOURCES = sorted(Path(rules.__file__).parent.rglob("*.py"))
REGISTERED = [
    rule for name, group in vars(decide).items() if name.endswith("_RULES") for rule in group
]
PURE_MODULES = (
    *("collections", "dataclasses", "datetime", "functools", "itertools", "json", "typing"),
    *("omcd.config.settings", "omcd.model", "omcd.rules", "omcd.base.wording"),
    *("importlib", "pkgutil", "types", "omcd.transcripts.entries"),
    *("omcd.transcripts.thread", "omcd.transcripts.session", "omcd.transcripts.turn"),
    *("omcd.transcripts.parts", "omcd.transcripts.timers", "omcd.transcripts.results"),
    *("omcd.transcripts.replies", "omcd.transcripts.checks"),
)
IMPURE_NAMES = {"open", "print", "input", "eval", "exec", "__import__"}
CLOCKS = {"now", "utcnow", "today"}


def impurities(source):
    for node in ast.walk(ast.parse(source)):
        match node:
            case ast.Import(names=names):
                yield from (each.name for each in names if not each.name.startswith(PURE_MODULES))
            case ast.ImportFrom(module=module) if not module.startswith(PURE_MODULES):
                yield module
            case ast.Name(id=name) if name in IMPURE_NAMES:
                yield name
            case ast.Call(func=ast.Attribute(attr=name)) if name in CLOCKS:
                yield name


@pytest.mark.parametrize("path", SOURCES, ids=lambda path: path.stem)
def test_a_rule_does_no_io_and_reads_no_clock(path):
    assert list(impurities(path.read_text())) == []


@pytest.mark.parametrize(
    "source", ["open(path)", "datetime.now(UTC)", "import os", "from omcd.host import git"]
)
def test_the_check_for_purity_sees_each_kind_of_fault(source):
    assert list(impurities(source))


def test_each_rule_that_is_written_is_run():
    written = {
        name for path in SOURCES for name in re.findall(r'\bRule\(\s*"(\w+)"', path.read_text())
    }
    assert written == {rule.name for rule in REGISTERED}
    assert len(written) > 25


def test_each_event_that_status_shows_has_a_rule_and_each_rule_has_its_events_entered():
    found_by_rules = {CATALOGUE[reasons].name for rule in REGISTERED for reasons in rule.events}
    assert {event.name for event in CATALOGUE.values() if event.section} <= found_by_rules


@pytest.mark.parametrize("rule", REGISTERED, ids=lambda rule: rule.name)
def test_each_of_a_rules_events_is_in_a_test_of_the_rules(rule):
    tests = "".join(path.read_text() for path in Path(__file__).parent.glob("test_*.py"))
    assert [name for each in rule.events if (name := each.event().name) not in tests] == []
