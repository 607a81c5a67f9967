"""Sessions that are paused, and those that `pause_on` says should be."""

from collections.abc import Iterable, Iterator

from omcd.model.events import BudgetExceeded, Level, SessionPaused, SessionRunaway, SessionStopped
from omcd.model.facts import Process
from omcd.model.subjects import Subject
from omcd.model.verdicts import Brake, Verdict
from omcd.rules.rule import Rule
from omcd.rules.session_case import SessionCase
from omcd.wording import shell, short, span

KIND = "pause"
_CAUSES = {
    SessionPaused.REQUESTED: "you asked for it",
    SessionPaused.REPEATING: "it repeats itself",
    SessionPaused.FAN_OUT: "it starts too many agents",
    SessionPaused.SPEND_RATE: "it spends too fast",
    SessionPaused.SESSION: "it is over its budget",
    SessionPaused.DAILY: "the day's budget is used up",
}


def _judge(case: SessionCase) -> Iterator[Verdict]:
    process = case.process
    if process and process.pause:
        stopped = (
            "; the brake had to end its turn, so it will need a prompt" * case.session.was_stopped
        )
        since, cause = process.pause.at, _CAUSES[process.pause.reason]
        story = f"has been paused for {span(case.now - since)}, as {cause}"
        command = shell("omcd", "unpause", short(case.session.id))
        fields = {"pid": process.pid}
        yield case.verdict(
            KIND, process.pause.reason, story + stopped, fields, command=command, only_shown=True
        )
    elif process and process.may_be_busy and case.settings.pause_on:
        causes = {
            subject: reason for subject, reason in _causes(case) if reason in case.settings.pause_on
        }
        due = [
            reason for subject, reason in causes.items() if not _is_spared(case, subject, reason)
        ]
        if due:
            yield braking(case, process, due[0], f"is to be held, as {_CAUSES[due[0]]}", causes)


def braking(
    case: SessionCase,
    process: Process,
    reason: SessionPaused | SessionStopped,
    story: str,
    causes: Iterable[Subject] = (),
) -> Verdict:
    change = Brake(process, case.account, (case.subject(KIND), *causes), case.session.transcript)
    level: Level = "info" if reason == "requested" else "warning"
    return case.verdict(
        KIND, reason, story, {"pid": process.pid}, change=change, level=level, command=None
    )


def _causes(case: SessionCase) -> Iterator[tuple[Subject, SessionPaused]]:
    for found in case.found:
        if (
            isinstance(found.reason, SessionRunaway | BudgetExceeded)
            and found.reason.value in _CAUSES
        ):
            yield found.subject, SessionPaused(found.reason.value)
    today = case.facts.spent_today
    if today and 0 < case.settings.daily_budget < today.usd:
        yield Subject.daily_budget(case.now), SessionPaused.DAILY


def _is_spared(case: SessionCase, subject: Subject, reason: SessionPaused) -> bool:
    """An unpause accepts a budget for good, and a runaway for as long as one is measured."""
    reprieve = case.memory.reprieves.get(subject)
    is_budget = reason in (SessionPaused.SESSION, SessionPaused.DAILY)
    lasts = case.settings.budget_window if is_budget else case.settings.runaway_window
    return reprieve is not None and not case.is_over(reprieve.at, lasts)


RULE = Rule("pauses", (SessionPaused,), _judge, follows=True)
