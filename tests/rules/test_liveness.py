import pytest

from omcd.config.settings import Settings
from omcd.rules.context import ProjectContext
from tests.support.facts import JUST, NOW, project, session


@pytest.mark.parametrize(
    ("facts", "expected"),
    [
        (session("alive", silent=99_999), "alive"),
        (session("alive", ended=30), "alive"),
        (session("hidden", ended=30), "unknown"),
        (session("unprobed"), "unknown"),
        (session("foreign", silent=24 * 60), "unknown"),
        (session("foreign", silent=24 * 60 + JUST), "unseen"),
        (session("foreign", silent=None, started=5), "unknown"),
        (session("ended"), "ended"),
        (session("ended", silent=29, ended=30), "ended"),
        (session("ended", silent=29 - JUST, ended=30), "unseen"),
        (session("dead", ended=30), "ended"),
        (session("dead", silent=1), "unseen"),
        (session("dead", silent=1 + JUST), "dead"),
        (session("unseen"), "unseen"),
    ],
)
def test_the_first_row_that_fits(facts, expected):
    assert ProjectContext(project(facts), Settings(), NOW).liveness("s") == expected


@pytest.mark.parametrize(("kind", "expected"), [("alive", "alive"), ("dead", "unknown")])
def test_an_unreadable_registry_may_hide_any_session(kind, expected):
    ctx = ProjectContext(project(session(kind), hidden=True), Settings(), NOW)
    assert (ctx.liveness("s"), ctx.liveness(None)) == (expected, "unknown")


@pytest.mark.parametrize(
    ("kind", "silent", "other_started", "expected"),
    [
        ("unseen", 30, 30, "alive"),
        ("unseen", 30, 30 - JUST, "unseen"),
        ("unseen", 24 * 60, 9999, "alive"),
        ("unseen", 24 * 60 + JUST, 9999, "unseen"),
        ("dead", 30, 9999, "dead"),
        ("ended", 30, 9999, "ended"),
    ],
)
def test_a_process_that_may_be_running_a_session_that_the_registry_does_not_name(
    kind, silent, other_started, expected
):
    facts = project(session(kind, silent), session("alive", name="t", started=other_started))
    assert ProjectContext(facts, Settings(), NOW).liveness("s") == expected
