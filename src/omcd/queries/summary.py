"""The child that posts the night's summary at `report_at`. It names no prompt and no command."""

from collections import Counter
from datetime import UTC, datetime

from omcd.base.wording import LIST_PRICES, count, dollars, short
from omcd.config.settings import Settings
from omcd.model.memory import Incident, Notification
from omcd.model.verdicts import Urgency
from omcd.notify.messages import machine
from omcd.queries.report import DEFAULT_PERIOD, Report, take_report
from omcd.store.database import open_database, read_note, write_note
from omcd.store.diagnostics import run_as_child
from omcd.store.incidents import SUMMARY, SUMMARY_SCOPE, save_incident

_LAST_DAY = "summary_date"


def summary_of(report: Report) -> Notification:
    states = Counter(session.state.replace("_", " ") for session in report.sessions)
    counted = "".join(f", {number:,} {state}" for state, number in states.items())
    cost = dollars(report.cost.usd, report.cost.is_estimated)
    lines = [f"{count(len(report.sessions), 'session')}{counted}; {cost} ({LIST_PRICES})"]
    if report.unseen or report.other_trouble:
        others, unseen = count(len(report.other_trouble), "other trouble"), len(report.unseen)
        lines.append(f"{others}, and {count(unseen, 'thing')} that omcd could not see")
    for session in report.sessions:
        state = session.state.replace("_", " ")
        made = f", {count(len(session.commits), 'commit')}" if session.commits else ""
        lines.append(f"{session.row.name or short(session.row.session.id)}: {state}{made}")
    is_bad = bool(states["needs you"] or states["failed"] or report.other_trouble or report.unseen)
    return Notification(
        event=SUMMARY,
        written_at=report.now,
        who=f"omcd on {machine()}:",
        headline="the last 24 hours",
        story="\n".join(lines),
        kind="warning" if is_bad else "info",
    )


def _main(settings: Settings, named: list[str]) -> None:
    now = datetime.now(UTC)
    day = str(now.astimezone().date())
    with open_database() as database:
        if read_note(database, _LAST_DAY, str) != day:
            report = take_report(now - DEFAULT_PERIOD, named, (), settings, iter)
            summary = Incident(
                event=SUMMARY, subject=day, urgency=Urgency.NEWS, notification=summary_of(report)
            )
            save_incident(database, SUMMARY_SCOPE, SUMMARY, summary)
            write_note(database, _LAST_DAY, day)


if __name__ == "__main__":
    run_as_child(_main)
