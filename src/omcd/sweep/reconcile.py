"""Comparing a scope's verdicts with its incidents, to decide what opens, clears and is sent.

This does no I/O. `cycle.py` stores the result.
"""

from collections.abc import Container, Iterable, Mapping, Sequence
from typing import NamedTuple

from omcd.base.paths import is_within
from omcd.model.events import StateUnreadable
from omcd.model.facts import ReadError
from omcd.model.memory import Incident, key_of, occasion_of
from omcd.model.verdicts import Urgency, Verdict


class Unjudged(NamedTuple):
    """What a look could not judge. An incident about it stays open even without a verdict."""

    subjects: frozenset[str] = frozenset()
    events: frozenset[str] = frozenset()  # The events of the rules that raised an error.
    read_errors: Sequence[ReadError] = ()

    def covers(self, incident: Incident) -> bool:
        return (
            incident.event in self.events
            or not self.subjects.isdisjoint((incident.subject, *incident.paths))
            or any(_hides(read_error, incident) for read_error in self.read_errors)
        )


def _hides(read_error: ReadError, incident: Incident) -> bool:
    """Whether a file that could not be read might show that the incident still holds."""
    if incident.event == StateUnreadable.event().name and incident.subject == read_error.path:
        return read_error.may_be_mid_write
    return read_error.hides_all and any(
        is_within(path, read_error.path) or is_within(read_error.path, path)
        for path in incident.paths
    )


class Opening(NamedTuple):
    """An incident that opens, or whose urgency changes."""

    verdict: Verdict
    is_logged: bool
    is_sent: bool
    is_repeat: bool  # If so, an endpoint that has been notified is not notified again.


class Reconciled(NamedTuple):
    """Incidents by their `key_of`. A key in both means that the trouble ended and began anew."""

    opened: dict[str, Opening]
    cleared: dict[str, Incident]


def reconcile(
    known: Mapping[str, Incident],
    verdicts: Iterable[Verdict],
    unjudged: Unjudged = Unjudged(),  # noqa: B008 - It is immutable.
    notified: Container[str | None] = (),
) -> Reconciled:
    """Compare a scope's incidents, open or lately ended, with its verdicts.

    A verdict is not sent if it stands for one of the `notified` subjects.
    """
    current = {key_of(each): each for each in verdicts if each.urgency is not Urgency.SHOWN}
    still_open = {key: each for key, each in known.items() if each.ended_at is None}
    cleared = {
        key: incident
        for key, incident in still_open.items()
        if key not in current and not unjudged.covers(incident)
    }
    opened = {}
    for key, verdict in current.items():
        is_withheld = verdict.awaits_receipt or verdict.stands_for in notified
        is_sent = verdict.urgency.is_sent and not is_withheld
        is_repeat = key in known and known[key].occasion == occasion_of(verdict)
        incident = still_open.get(key)
        if incident is None:
            opened[key] = Opening(verdict, verdict.urgency.is_logged, is_sent, is_repeat)
        elif verdict.occasion and incident.occasion and not is_repeat:
            # The same kind of trouble has come again, such as a second permission prompt.
            cleared[key] = incident
            opened[key] = Opening(verdict, verdict.urgency.is_logged, is_sent, is_repeat=False)
        elif incident.urgency is not verdict.urgency or is_sent != bool(incident.notification):
            # The trouble is the same, but its urgency has changed.
            has_become_alarm = (
                verdict.urgency is Urgency.ALARM and incident.urgency is not Urgency.ALARM
            )
            is_repeat = is_repeat or incident.occasion is None
            opened[key] = Opening(verdict, has_become_alarm, is_sent, is_repeat)
    return Reconciled(opened, cleared)
