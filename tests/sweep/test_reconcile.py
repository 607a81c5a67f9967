"""What opens, clears and is sent, for each state of an incident and each urgency."""

from dataclasses import replace

import pytest

from omcd.model.events import SessionStuck, StateUnreadable
from omcd.model.facts import ReadError
from omcd.model.memory import Incident, Notification, key_of, occasion_of
from omcd.model.subjects import Subject
from omcd.model.verdicts import Urgency, Verdict
from omcd.sweep.reconcile import Unjudged, reconcile
from tests.support.facts import NOW, at

HANG = Verdict(SessionStuck.TOOL, Subject("s#hang"), "hangs", "/p/t", occasion=at(60))
MESSAGE = Notification(event=HANG.event, written_at=NOW, who="s", headline="hangs", story="")
ALARM, QUIET, NEWS, LOGGED = Urgency.ALARM, Urgency.QUIET, Urgency.NEWS, Urgency.LOGGED


def incident(urgency=ALARM, **fields):
    known = {"occasion": occasion_of(HANG), "notification": MESSAGE if urgency.is_sent else None}
    about = {"event": HANG.event, "subject": HANG.subject, "paths": (HANG.path,)}
    return Incident(urgency=urgency, **about, **known | fields)


def ended(**fields):
    return incident(ended_at=at(5), notification=None, **fields)


def hang(urgency=ALARM, **fields):
    return replace(HANG, urgency=urgency, **fields)


def outcome(known, verdict, *more):
    changes = reconcile({key_of(HANG): known} if known else {}, filter(None, [verdict]), *more)
    words = ["clears"] if changes.cleared else []
    for _, is_logged, is_sent, is_repeat in changes.opened.values():
        words.append("opens")
        words += ["logged"] if is_logged else []
        words += ["sent to the rest" if is_repeat else "sent"] if is_sent else []
    return ", ".join(words)


FIRST_SIGHT = {
    Urgency.OLD: "opens, logged",
    Urgency.LOGGED: "opens, logged",
    Urgency.NEWS: "opens, logged, sent",
    Urgency.SHOWN: "",
    Urgency.QUIET: "opens, logged",
    Urgency.FOLLOW_UP: "opens, sent",
    Urgency.ALARM: "opens, logged, sent",
}


@pytest.mark.parametrize("urgency", Urgency)
def test_each_urgency_at_first_sight_and_then_again(urgency):
    assert outcome(None, hang(urgency)) == FIRST_SIGHT[urgency]
    if FIRST_SIGHT[urgency]:
        assert outcome(incident(urgency), hang(urgency)) == ""


@pytest.mark.parametrize(
    ("known", "verdict", "expected"),
    [
        (incident(), None, "clears"),
        (incident(), hang(Urgency.SHOWN), "clears"),
        (ended(), None, ""),
        (incident(QUIET), hang(), "opens, logged, sent to the rest"),
        (incident(), hang(LOGGED), "opens"),
        (incident(NEWS), hang(LOGGED), "opens"),
        # It returns: on the same occasion, or on a new one.
        (ended(), hang(), "opens, logged, sent to the rest"),
        (ended(), hang(occasion=at(1)), "opens, logged, sent"),
        (incident(), hang(occasion=at(1)), "clears, opens, logged, sent"),
        # A person types in the session: while it stands, or before it returns.
        (incident(), hang(occasion=None, attended_at=at(1)), ""),
        (ended(), hang(occasion=None, attended_at=at(1)), "opens, logged, sent"),
        # An earlier release stored it.
        (incident(occasion=None, notification=None), hang(), "opens, sent to the rest"),
        (ended(occasion=None), hang(), "opens, logged, sent"),
    ],
)
def test_an_incident_that_is_known(known, verdict, expected):
    assert outcome(known, verdict) == expected


@pytest.mark.parametrize(
    ("unjudged", "expected"),
    [
        (Unjudged(subjects=frozenset({"s#hang"})), ""),
        (Unjudged(subjects=frozenset({"/p/t"})), ""),
        (Unjudged(events=frozenset({"session.stuck"})), ""),
        (Unjudged(read_errors=[ReadError("/p", StateUnreadable.DENIED, "")]), ""),
        (Unjudged(read_errors=[ReadError("/p/t", StateUnreadable.WRONG_RECORD, "")]), "clears"),
        (Unjudged(read_errors=[ReadError("/other", StateUnreadable.DENIED, "")]), "clears"),
    ],
)
def test_only_a_look_that_could_judge_it_clears_it(unjudged, expected):
    assert outcome(incident(), None, unjudged) == expected


@pytest.mark.parametrize(
    ("told", "expected"), [({"s#x"}, "opens, logged"), ((), "opens, logged, sent")]
)
def test_trouble_that_takes_over_from_one_that_was_told_is_not_sent(told, expected):
    assert outcome(None, hang(stands_for=Subject("s#x")), Unjudged(), told) == expected
