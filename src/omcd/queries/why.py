"""The story of one session, agent, mode, task or action: evidence, rule, and what comes next."""

import json
from collections.abc import Callable, Iterable, Iterator
from datetime import datetime, timedelta
from typing import NamedTuple

from omcd.config.settings import Settings
from omcd.model.facts import Agent, Liveness, Mode, Probe, Session, Sign, Task, Team
from omcd.model.verdicts import Verdict
from omcd.rules import deadlock
from omcd.rules.agents import judge_agent
from omcd.rules.case import Case
from omcd.rules.modes import describe, judge_mode
from omcd.rules.tidying import fell_silent, why_immovable
from omcd.store.journal import Action, State
from omcd.store.verdict_events import remedy, undo_command
from omcd.sweep.assess import Assessment
from omcd.wording import listing, short, span

_FORECAST_STEPS = 12
_SIGNS_SHOWN = 8
_LINKS_SHOWN = 20
_LIVENESS_RULES = {
    Liveness.ALIVE: "Claude Code's registry names it, and that process runs",
    Liveness.UNKNOWN: "its evidence cannot be read or probed from here, so nothing is touched",
    Liveness.ENDED: "it has an end summary, and no activity since",
    Liveness.DEAD: "the registry names it, but that process is gone",
    Liveness.UNSEEN: "no process is known for it, so only silence counts",
}
_PROBES = {
    Probe.RUNNING: "runs",
    Probe.GONE: "is gone",
    Probe.FOREIGN: "is in a container or on another machine",
    Probe.FAILED: "cannot be probed",
}


class Explanation(NamedTuple):
    title: str
    project: str
    evidence: list[str]
    rule: list[str]
    upcoming: list[str]
    command: str | None = None


def _ago(case: Case, at: datetime) -> str:
    return f"{span(case.now - at)} ago"


def _when(now: datetime, at: datetime) -> str:
    shape = "%H:%M:%S" if at - now < timedelta(hours=12) else "%Y-%m-%d %H:%M"
    return f"in {span(at - now)}, at {at.astimezone():{shape}}"


def _signs(case: Case, signs: Iterable[Sign]) -> list[str]:
    newest = sorted({(sign.at, sign.source) for sign in signs}, reverse=True)[:_SIGNS_SHOWN]
    return [f"{_ago(case, at)}: {source}" for at, source in newest]


def _session_line(case: Case, session_id: str | None) -> str:
    liveness = case.liveness(session_id)
    subject = f"session {short(session_id)}" if session_id else "it names no session, which"
    return f"{subject} is {liveness}: {_LIVENESS_RULES[liveness]}"


def _named(verdict: Verdict) -> str:
    return f"{verdict.event} ({verdict.reason})"


def _ruling(
    assessment: Assessment, subject: str, judge: Callable[[Case], Verdict | None], calm: str
) -> tuple[list[str], list[str], str | None]:
    """Say what holds now, and find what comes next by running the same rule on future times."""
    case, decision = assessment
    standing = [verdict for verdict in decision.verdicts if verdict.subject == subject]
    rule = [f"{_named(verdict)}: {verdict.message}" for verdict in standing]
    command = next((v.command for v in standing if v.command and " why " not in v.command), None)
    if any(verdict.subject == subject for verdict in decision.spared):
        until = case.memory.reprieves[subject].at + case.settings.debris_age
        ending = f"the rules apply again on new activity, or {_when(case.now, until)}"
        return [*rule, "an action on it was undone, so it is left alone"], [ending], command
    if case.memory.hold_until and any(verdict.subject == subject for verdict in decision.held):
        ending = f"silence is judged again {_when(case.now, case.memory.hold_until)}"
        return (
            [*rule, "the clock jumped, so live work is given time to show itself"],
            [ending],
            command,
        )
    for verdict in standing:
        if verdict.change:
            return rule, [f"the next sweep will {remedy(verdict.change)[0]}"], "omcd sweep"
    forecast = list(_forecast(case, judge))
    return rule or [calm], forecast or ["nothing, unless the evidence changes"], command


def _forecast(case: Case, judge: Callable[[Case], Verdict | None]) -> Iterator[str]:
    at, last = case.now, None
    for step in range(_FORECAST_STEPS):
        future = Case(case.project, case.settings, at, case.memory)
        verdict = judge(future)
        if verdict and step and _named(verdict) != last:
            outcome = f"; omcd will {remedy(verdict.change)[0]}" if verdict.change else ""
            yield f"if it stays silent, {_when(case.now, at)}: {_named(verdict)}{outcome}"
        if future.next_crossing is None or (verdict and verdict.change):
            return
        at, last = future.next_crossing + timedelta(milliseconds=1), verdict and _named(verdict)


def _calm(case: Case, subject: str, signs: Iterable[Sign], threshold: timedelta) -> str:
    last = max(signs, default=None)
    if last is None or subject in case.undecided:
        return "none: its evidence cannot be read, so it is left alone"
    return (
        f"none yet: silent for {span(case.now - last.at)}, and stale only after {span(threshold)}"
    )


def explain_agent(assessment: Assessment, agent: Agent) -> Explanation:
    case = assessment.case
    evidence = [*_signs(case, agent.signs), _session_line(case, case.session_of(agent))]
    evidence += [f"a call to {agent.pending_tool} is unanswered"] if agent.pending_tool else []
    evidence += ["Claude Code has marked it finished"] if agent.finished else []
    judge_agent(case, agent)
    calm = _calm(case, agent.subject, agent.signs, case.settings.agent_stale_threshold)
    ruling = _ruling(assessment, agent.subject, lambda at: judge_agent(at, agent), calm)
    return Explanation(
        f"agent {agent.id} ({agent.type})", case.project.location.path, evidence, *ruling
    )


def explain_mode(assessment: Assessment, mode: Mode) -> Explanation:
    case, signs = assessment.case, assessment.case.signs_of(mode)
    session = case.project.sessions.get(mode.owner or "")
    evidence = [*_signs(case, session.signs if session else signs), _session_line(case, mode.owner)]
    evidence += [f"its counter stands at {mode.counter}"] if mode.counter is not None else []
    if mode.progress and mode.progress.last_success:
        evidence.append(
            f"the last successful tool call was {_ago(case, mode.progress.last_success)}"
        )
    judge_mode(case, mode)
    calm = _calm(case, mode.path, signs, case.settings.stale_marker_threshold)
    ruling = _ruling(assessment, mode.path, lambda at: judge_mode(at, mode), calm)
    return Explanation(f"mode {describe(mode)}", case.project.location.path, evidence, *ruling)


def explain_session(assessment: Assessment, session: Session) -> Explanation:
    case, project = assessment.case, assessment.case.project
    evidence = _signs(case, session.signs)
    for process in session.processes:
        status = f" ({process.status})" if process.status and process.probe is Probe.RUNNING else ""
        evidence.append(f"pid {process.pid} {_PROBES[process.probe]}{status}")
    evidence += [f"{_ago(case, session.ended_at)}: its end summary"] if session.ended_at else []
    parts = [explain_mode(assessment, mode) for mode in project.modes if mode.owner == session.id]
    parts += [
        explain_agent(assessment, a) for a in project.agents if case.session_of(a) == session.id
    ]
    rule = [_session_line(case, session.id)]
    rule += [line for part in parts for line in part.rule if not line.startswith("none")]
    upcoming = [f"{part.title}: {part.upcoming[0]}" for part in parts]
    silent_since = fell_silent(session)
    if silent_since and case.liveness(session.id) not in (Liveness.ALIVE, Liveness.UNKNOWN):
        at = silent_since + case.settings.prune_age
        when = _when(case.now, at) if at > case.now else "at a coming sweep"
        cause = why_immovable(case, session)
        upcoming.append(
            f"it cannot be tidied: {cause}" if cause else f"its files go to quarantine {when}"
        )
    command = next(filter(None, (part.command for part in parts)), None)
    upcoming = upcoming or ["nothing, unless the evidence changes"]
    return Explanation(
        f"session {session.id}", project.location.path, evidence, rule, upcoming, command
    )


def explain_task(assessment: Assessment, team: Team, task: Task) -> Explanation:
    case = assessment.case
    verdicts = [
        verdict
        for verdict in deadlock.judge_team(case, team)
        if verdict.reason == "cycle"
        or task.id in (verdict.fields["task_id"], *verdict.fields["tasks"])
    ]
    roots = {task_id: v for v in verdicts for task_id in _root_tasks(v)}
    chain = deadlock.chain_from(team, task.id, roots)
    tasks = {other.id: other for other in team.tasks}
    evidence = [_link(tasks.get(a), a, b) for a, b in zip(chain, [*chain[1:], None], strict=True)]
    if len(evidence) > _LINKS_SHOWN:
        half = _LINKS_SHOWN // 2
        evidence[half:-half] = [f"... {len(evidence) - _LINKS_SHOWN:,} more ..."]
    title, project = f"task {task.id} of team {team.name}", case.project.location.path
    if (cause := roots.get(chain[-1])) is None:
        rule = "none: an ordinary wait" if len(chain) > 1 else "none: it waits for nothing"
        return Explanation(title, project, evidence, [rule], ["nothing that omcd would do"])
    if cause.reason == "cycle":
        evidence[-1] += f", and is on the cycle of tasks {listing(cause.fields['tasks'])}"
    upcoming = ["it stays stuck until someone steps in; omcd never edits tasks"]
    if not deadlock.is_judged(case, team):
        upcoming.append("the team has been quiet for over the debris age, so this is not reported")
    rule = f"{_named(cause)}: {cause.message}"
    return Explanation(
        title, project, evidence, [rule], upcoming, deadlock.cure(team, chain, cause)
    )


def _root_tasks(verdict: Verdict) -> list[str]:
    return (
        list(verdict.fields["tasks"]) if verdict.reason == "cycle" else [verdict.fields["task_id"]]
    )


def _link(task: Task | None, task_id: str, awaited: str | None) -> str:
    if task is None:
        return f"task {task_id} does not exist"
    owner = f" ({task.owner})" if task.owner else ""
    return (
        f"task {task.id}{owner} is {task.status}{f', and waits for {awaited}' if awaited else ''}"
    )


def explain_action(action: Action, settings: Settings, now: datetime) -> Explanation:
    event = action.event
    evidence = [f"{span(now - action.at)} ago: omcd acted on {event['path']}"]
    if "silent_seconds" in event:
        evidence.append(
            f"it had been silent for {span(timedelta(seconds=event['silent_seconds']))}"
        )
    evidence += [
        f"{key}: {json.dumps(edit.old.get(key))} -> {json.dumps(value)}"
        for edit in action.edits
        for key, value in edit.new.items()
    ]
    rule = [f"{event['event']} ({event['reason']}): {event['message']}"]
    title, project = f"action {action.id}", action.location.path
    if action.state is State.UNDONE:
        return Explanation(title, project, evidence, rule, ["nothing: it has been undone"])
    expiry = _when(now, action.at + settings.journal_retention)
    upcoming = [f"it can be undone until it leaves the journal {expiry}"]
    return Explanation(title, project, evidence, rule, upcoming, undo_command(action.id))
