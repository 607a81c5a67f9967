"""Runs the rules again on one subject's facts: as they stand, and on later times."""

from collections.abc import Callable, Iterable, Iterator
from datetime import datetime, timedelta
from typing import Any, NamedTuple

from omcd.base.wording import short, span, why_command
from omcd.model.subjects import Subject
from omcd.model.verdicts import Decision, Urgency, Verdict
from omcd.rules.case import BaseCase, ProjectCase
from omcd.rules.decide import decide
from omcd.rules.facts import Facts, Project

_FORECAST_STEPS = 12


def when(now: datetime, at: datetime) -> str:
    shape = "%H:%M:%S" if at - now < timedelta(hours=12) else "%Y-%m-%d %H:%M"
    return f"in {span(at - now)}, at {at.astimezone():{shape}}"


def name_of(verdict: Verdict) -> str:
    return f"{verdict.event} ({verdict.reason})"


class Ruling(NamedTuple):
    rule: list[str]
    upcoming: list[str]
    command: str | None = None
    has_verdict: bool = False
    advice: str | None = None


def replay(
    case: BaseCase, facts: Facts, is_ours: Callable[[Verdict], bool], subject: Subject
) -> Ruling:
    """Run the rules on these facts: now, and at each later time when an answer could change."""
    decision = decide(facts, case.memory, case.settings, case.now, case.taken_over).decision
    standing = list(filter(is_ours, decision.verdicts))
    rule = [f"{name_of(verdict)}: {verdict.message}" for verdict in standing]
    has_verdict = bool(rule)
    rule = rule or [f"none yet: {no.why}" for no in decision.no_verdicts if no.subject == subject]
    if any(map(is_ours, decision.held)):
        rule.append("the clock jumped, so live work is given time to show itself")
    for verdict in standing:
        if verdict.change:
            upcoming = [f"the next sweep will {verdict.change.remedy.planned}"]
            return Ruling(rule, upcoming, "omcd sweep", has_verdict=True)
    own_story = {why_command(short(verdict.target)) for verdict in standing if verdict.target}
    urgent = sorted(standing, key=lambda verdict: not verdict.urgency.needs_person)
    return Ruling(
        rule,
        list(_forecast(case, facts, is_ours, decision)),
        next((v.command for v in urgent if v.command and v.command not in own_story), None),
        has_verdict,
        next((verdict.advice for verdict in urgent if verdict.advice), None),
    )


def _forecast(
    case: BaseCase, facts: Facts, is_ours: Callable[[Verdict], bool], decision: Decision
) -> Iterator[str]:
    def stage(verdict: Verdict) -> tuple[str, bool]:
        return name_of(verdict), verdict.urgency in (Urgency.QUIET, Urgency.ALARM)

    seen = set(map(stage, filter(is_ours, decision.verdicts)))
    for _ in range(_FORECAST_STEPS):
        if decision.next_crossing is None:
            return
        at = decision.next_crossing + timedelta(milliseconds=1)
        decision = decide(facts, case.memory, case.settings, at, case.taken_over).decision
        coming = [v for v in decision.verdicts if is_ours(v) and stage(v) not in seen]
        for verdict in coming:
            outcome = f"; omcd will {verdict.change.remedy.planned}" if verdict.change else ""
            outcome += "; omcd will tell you" if stage(verdict)[1] else ""
            yield f"if it stays silent, {when(case.now, at)}: {name_of(verdict)}{outcome}"
        seen.update(map(stage, coming))
        if any(verdict.change for verdict in coming):
            return


def narrowed(case: ProjectCase, session_ids: Iterable[str | None], **kept: Any) -> Project:
    """The project with only some of its subjects, so that the others' thresholds do not count."""
    project = case.project
    wanted = {*session_ids, *(process.session_id for process in project.processes)}
    sessions = {key: project.sessions[key] for key in wanted if key and key in project.sessions}
    return Project(
        project.location,
        sessions,
        project.processes,
        project.strangers,
        project.hidden,
        tracked=project.tracked,
        old_bytes=project.old_bytes,
        denied_files=project.denied_files,
        **kept,
    )
