"""The daily message. At `report_at` the daemon runs this module, which queues it for sending."""

import os
from datetime import UTC, datetime

from omcd.base.redact import redact
from omcd.base.wording import LIST_PRICES, clip, count, dollars
from omcd.config.settings import Settings
from omcd.model.memory import Notification
from omcd.notify.messages import StoredQuotes, machine, stored_quotes
from omcd.queries.report import DEFAULT_PERIOD, Grade, Report, SessionReport, take_report
from omcd.store.database import open_database, read_note, write_note
from omcd.store.diagnostics import run_as_child
from omcd.store.incidents import SUMMARY, post_notification
from omcd.transcripts.thread import Ending

_LAST_DAY = "summary_date"
_TROUBLE_LENGTH = 150


def summary_of(report: Report) -> Notification:
    tally = report.tally
    counted = "".join(f", {number:,} {grade.value}" for grade, number in tally.items())
    cost = dollars(report.cost.usd, report.cost.is_estimated)
    lines = [f"{count(len(report.sessions), 'session')}{counted}; {cost} ({LIST_PRICES})"]
    others = [clip(redact(each["message"]), _TROUBLE_LENGTH) for each in report.other_trouble]
    if others:
        more = f"; and {len(others) - 1:,} more" if others[1:] else ""
        lines.append(f"Also needs you: {others[0]}{more}")
    if report.unseen:
        lines.append(f"{count(len(report.unseen), 'thing')} that omcd could not see")
    lines += (f"{_who(session)}: {' · '.join(_facts(session))}" for session in report.sessions)
    is_bad = tally[Grade.NEEDS_YOU] or tally[Grade.FAILED] or report.other_trouble or report.unseen
    return Notification(
        event=SUMMARY,
        written_at=report.now,
        who=f"omcd on {machine()}:",
        headline="the last 24 hours",
        story="\n".join(lines),
        kind="warning" if is_bad else "info",
        quotes=_quotes(report),
    )


def _quotes(report: Report) -> StoredQuotes:
    """Where to find the task and the reply of the worst run that ended with a reply.

    A notification is stored, so it holds no such text. With `notify_details` it is read back.
    """
    for session in report.sessions:
        main = session.row.session.main
        if main and session.row.ending in (Ending.REPLY, Ending.QUESTION):
            task, reply = main.task(report.since), main.quote(main.last_words)
            return stored_quotes(task, reply, whose=redact(f" of {_who(session)}"))
    return ()


def _who(session: SessionReport) -> str:
    folder = "" if session.row.session.name else os.path.basename(session.row.project or "")
    return f"{folder} {session.row.label}".strip()


def _facts(session: SessionReport) -> list[str]:
    """A session's result, with what it needs a person for, and then its commits and its cost."""
    lead, *left = session.result
    needs = ", and ".join(dict.fromkeys(trouble.headline for trouble in session.row.troubles))
    cost = dollars(session.cost.usd, session.cost.is_estimated)
    left = [each for each in left if each not in needs]
    facts = [lead, needs, *left, *session.commit_count, cost]
    return list(dict.fromkeys(filter(None, facts)))


def _main(settings: Settings, named: list[str]) -> None:
    now = datetime.now(UTC)
    day = str(now.astimezone().date())
    with open_database() as database:
        if read_note(database, _LAST_DAY, str) != day:
            report = take_report(now - DEFAULT_PERIOD, named, (), settings)
            post_notification(database, summary_of(report))
            write_note(database, _LAST_DAY, day)


if __name__ == "__main__":
    run_as_child(_main)
