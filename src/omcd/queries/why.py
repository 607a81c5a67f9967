"""The story of one session, agent, mode, task or action: evidence, rule, and what comes next."""

import json
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from datetime import datetime, timedelta
from typing import Any, NamedTuple

from omcd.act.actor import KINDS
from omcd.act.change import Reversible
from omcd.base.wording import count, listing, short, span, undo_command, why_command
from omcd.config.settings import Settings
from omcd.model.events import StatePruned
from omcd.model.facts import (
    Agent,
    LastActive,
    Liveness,
    Mode,
    Phase,
    Probe,
    Process,
    Quote,
    Task,
    Team,
)
from omcd.model.subjects import Subject
from omcd.model.verdicts import Decision, Urgency, Verdict
from omcd.observe.quotes import read_quote
from omcd.queries.activity import activity_of, check_line, unknown_process_note
from omcd.rules.context import Context, ProjectContext
from omcd.rules.decide import decide
from omcd.rules.facts import Facts, Project
from omcd.rules.outcome import Outcome, outcome_of
from omcd.rules.panes import pane_command
from omcd.rules.phases import stage_of
from omcd.rules.session_context import SessionContext
from omcd.rules.stopping import describe
from omcd.rules.team_fixes import fix_for
from omcd.rules.teams import Stall, chain_from, has_live_leader, stalls_of
from omcd.rules.telling import held_back
from omcd.store.journal import Action, State
from omcd.transcripts.session import Session

_NOTHING_COMES = "nothing, unless the evidence changes"
_WATCHED = "nothing yet: the daemon sees to it, as above"
_NO_TROUBLE = "nothing: no rule finds anything that needs you"
_SIGNS_SHOWN = 8
_LINKS_SHOWN = 20
_LIVENESS_RULES = {
    Liveness.ALIVE: "its process runs",
    Liveness.UNKNOWN: "its evidence cannot be read or probed from here, so nothing is touched",
    Liveness.ENDED: "it has an end summary, and no activity since",
    Liveness.DEAD: "its process is gone",
    Liveness.UNSEEN: "no process is known for it, so only silence counts",
}
_PROBES = {
    Probe.RUNNING: "runs",
    Probe.GONE: "is gone",
    Probe.FOREIGN: "is in a container or on another machine",
    Probe.FAILED: "cannot be probed",
}


_FORECAST_STEPS = 12


def when(now: datetime, at: datetime) -> str:
    shape = "%H:%M:%S" if at - now < timedelta(hours=12) else "%Y-%m-%d %H:%M"
    return f"in {span(at - now)}, at {at.astimezone():{shape}}"


def name_of(verdict: Verdict) -> str:
    return f"{verdict.event} ({verdict.reason})"


class Forecast(NamedTuple):
    rule: list[str]
    upcoming: list[str]
    command: str | None = None
    has_verdict: bool = False
    advice: str | None = None


def _decide_again(ctx: Context, facts: Facts, at: datetime) -> Decision:
    return decide(facts, ctx.memory, ctx.settings, at, ctx.taken_over).decision


def replay(
    ctx: Context, facts: Facts, is_ours: Callable[[Verdict], bool], subject: Subject
) -> Forecast:
    """Run the rules on these facts: now, and at each later time when an answer could change."""
    decision = _decide_again(ctx, facts, ctx.now)
    standing = list(filter(is_ours, decision.verdicts))
    rule = [f"{name_of(verdict)}: {verdict.message}" for verdict in standing]
    has_verdict = bool(rule)
    rule = rule or [f"none yet: {no.why}" for no in decision.skipped if no.subject == subject]
    rule += held_back(decision) if standing else []
    if any(map(is_ours, decision.held)):
        rule.append("the clock jumped, so live work is given time to show itself")
    for verdict in standing:
        if verdict.change:
            upcoming = [f"the next sweep will {verdict.change.remedy.planned}"]
            return Forecast(rule, upcoming, "omcd sweep", has_verdict=True)
    own_story = {why_command(short(verdict.target)) for verdict in standing if verdict.target}
    urgent = sorted(standing, key=lambda verdict: not verdict.urgency.needs_person)
    return Forecast(
        rule,
        list(_forecast(ctx, facts, is_ours, decision)),
        next((v.command for v in urgent if v.command and v.command not in own_story), None),
        has_verdict,
        next((verdict.advice for verdict in urgent if verdict.advice), None),
    )


def _forecast(
    ctx: Context, facts: Facts, is_ours: Callable[[Verdict], bool], decision: Decision
) -> Iterator[str]:
    def stage(verdict: Verdict) -> tuple[str, bool]:
        return name_of(verdict), verdict.urgency in (Urgency.QUIET, Urgency.ALARM)

    seen = set(map(stage, filter(is_ours, decision.verdicts)))
    for _ in range(_FORECAST_STEPS):
        if decision.next_deadline is None:
            return
        at = decision.next_deadline + timedelta(milliseconds=1)
        decision = _decide_again(ctx, facts, at)
        coming = [v for v in decision.verdicts if is_ours(v) and stage(v) not in seen]
        for verdict in coming:
            outcome = f"; omcd will {verdict.change.remedy.planned}" if verdict.change else ""
            outcome += "; omcd will tell you" if stage(verdict)[1] else ""
            yield f"if it stays silent, {when(ctx.now, at)}: {name_of(verdict)}{outcome}"
        seen.update(map(stage, coming))
        if any(verdict.change for verdict in coming):
            return


def narrowed(ctx: ProjectContext, session_ids: Iterable[str | None], **kept: Any) -> Project:
    """The project with only some of its subjects, so that the others' thresholds do not count."""
    project = ctx.project
    wanted = {*session_ids, *(process.session_id for process in project.processes)}
    sessions = {key: project.sessions[key] for key in wanted if key and key in project.sessions}
    return Project(
        project.location,
        sessions,
        project.processes,
        project.unknown_processes,
        project.hidden,
        tracked=project.tracked,
        old_bytes=project.old_bytes,
        denied_files=project.denied_files,
        **kept,
    )


class Explanation(NamedTuple):
    title: str
    project: str
    evidence: list[str]
    rule: list[str]
    upcoming: list[str]
    command: str | None = None
    advice: str | None = None
    cause: Sequence[str] = ()
    # These two are a session's.
    phase: Phase | None = None
    outcome: Outcome | None = None


def _ago(ctx: Context, at: datetime) -> str:
    return f"{span(ctx.now - at)} ago"


def _quoted(detail: str | Quote | None) -> list[str]:
    return [f"> {text}"] if (text := read_quote(detail)) else []


def _signs(ctx: ProjectContext, signs: Iterable[LastActive]) -> list[str]:
    newest = sorted({(sign.at, sign.source) for sign in signs}, reverse=True)[:_SIGNS_SHOWN]
    return [f"{_ago(ctx, at)}: {source}" for at, source in newest]


def _session_line(ctx: ProjectContext, session_id: str | None) -> str:
    liveness = ctx.liveness(session_id)
    subject = f"session {short(session_id)}" if session_id else "it names no session, which"
    if unknown_processes := ctx.unknown_processes_of(session_id):
        return f"{subject} may be alive: {unknown_process_note(unknown_processes)}"
    if ctx.is_unregistered(session_id):
        return (
            f"{subject} may be alive: a live process in its project began before its last activity"
        )
    return f"{subject} is {liveness}: {_LIVENESS_RULES[liveness]}"


def _explanation(
    ctx: Context, title: str, evidence: list[str], forecast: Forecast, cause: Sequence[str] = ()
) -> Explanation:
    advice = forecast.advice
    if not (advice or forecast.command):
        is_foreseen = forecast.upcoming and _NOTHING_COMES not in forecast.upcoming[0]
        advice = _WATCHED if is_foreseen else _NO_TROUBLE
    upcoming = forecast.upcoming or [_NOTHING_COMES]
    project = ctx.project_path or ""
    return Explanation(
        title, project, evidence, forecast.rule, upcoming, forecast.command, advice, cause
    )


def _rule_on_agent(ctx: ProjectContext, agent: Agent) -> Forecast:
    facts = narrowed(ctx, agent.possible_sessions, agents=(agent,))
    return replay(ctx, facts, lambda verdict: verdict.subject == agent.subject, agent.subject)


def _rule_on_mode(ctx: ProjectContext, mode: Mode) -> Forecast:
    facts = narrowed(ctx, [mode.owner], modes=(mode,))
    return replay(ctx, facts, lambda verdict: verdict.subject == mode.subject, mode.subject)


def explain_agent(ctx: ProjectContext, agent: Agent) -> Explanation:
    evidence = [*_signs(ctx, agent.signs), _session_line(ctx, ctx.session_of(agent))]
    cause = [f"a call to {agent.pending_tool} is unanswered"] if agent.pending_tool else []
    cause += _quoted(agent.pending_detail)
    cause += ["Claude Code has marked it finished"] if agent.finished else []
    title = f"agent {agent.id} ({agent.type})"
    return _explanation(ctx, title, evidence, _rule_on_agent(ctx, agent), cause)


def explain_mode(ctx: ProjectContext, mode: Mode) -> Explanation:
    session = ctx.project.sessions.get(mode.owner or "")
    signs = session.signs if session else ctx.signs_of(mode)
    evidence = [*_signs(ctx, signs), _session_line(ctx, mode.owner)]
    evidence += [f"its counter stands at {mode.counter}"] if mode.counter is not None else []
    if mode.progress and mode.progress.last_success:
        evidence.append(
            f"the last successful tool call was {_ago(ctx, mode.progress.last_success)}"
        )
    return _explanation(ctx, f"mode {describe(mode)}", evidence, _rule_on_mode(ctx, mode))


def _processes(processes: Iterable[Process]) -> Iterator[str]:
    for process in processes:
        is_stated = process.status_text and process.probe is Probe.RUNNING
        status = f" ({process.status_text})" if is_stated else ""
        pane = f", in tmux pane {process.pane}" if process.pane and status else ""
        yield f"pid {process.pid} {_PROBES[process.probe]}{status}{pane}"


def _rule_on_state(ctx: ProjectContext, session: Session) -> Forecast:
    """What a project's rules make of one session's modes, agents and files."""
    modes = tuple(mode for mode in ctx.project.modes if mode.owner == session.id)
    agents = tuple(agent for agent in ctx.project.agents if session.id in agent.possible_sessions)
    parts = [(f"mode {describe(mode)}", _rule_on_mode(ctx, mode)) for mode in modes]
    parts += [(f"agent {a.id} ({a.type})", _rule_on_agent(ctx, a)) for a in agents]
    tidying = replay(
        ctx,
        narrowed(ctx, [session.id], modes=modes, agents=agents),
        lambda verdict: isinstance(verdict.reason, StatePruned) and session.id in verdict.sessions,
        Subject.session(session.id),
    )
    titled = (
        part._replace(
            rule=part.rule if part.has_verdict else [],
            upcoming=[f"{title}: {(part.upcoming or [_NOTHING_COMES])[0]}"],
        )
        for title, part in parts
    )
    is_alive = ctx.liveness(session.id) is Liveness.ALIVE
    liveness = Forecast([_session_line(ctx, session.id)], [])
    return _joined([liveness, *titled, *([] if is_alive else [tidying])])


def _joined(parts: Sequence[Forecast]) -> Forecast:
    """Join forecasts. The first that has something for the user to do says what."""
    first = next((part for part in parts if part.command or part.advice), Forecast([], []))
    return first._replace(
        rule=list(dict.fromkeys(line for part in parts for line in part.rule)),
        upcoming=[line for part in parts for line in part.upcoming],
    )


def explain_session(
    session_id: str, own: SessionContext | None, projects: Sequence[ProjectContext]
) -> Explanation:
    """Explain a session from its own look, and its part in each project with its state."""
    parts = [(ctx, ctx.project.sessions[session_id]) for ctx in projects]
    forecasts, cause = [_rule_on_state(*part) for part in parts], []
    processes = [process for _, session in parts for process in session.processes]
    if own:
        decision = _decide_again(own, own.facts, own.now)
        for verdict in decision.verdicts:
            cause += [verdict.message, *_quoted(verdict.detail)]
        cause = cause or [f"{own.title}: {doing}" for doing in [activity_of(own)] if doing]
        forecast = replay(own, own.facts, lambda _: True, Subject.session(session_id))
        forecasts.insert(
            0, forecast._replace(rule=[*map(name_of, decision.verdicts), *held_back(decision)])
        )
        processes = list(own.session.processes)
    stage = own.stage if own else stage_of(*parts[0])
    since = f", which began {_ago(own or parts[0][0], stage.since)}" if stage.since else ""
    evidence = [f"its phase is {stage.phase}{since}: {stage.evidence}"]
    evidence += dict.fromkeys(_processes(processes))
    for ctx, session in parts[:1]:
        evidence += _signs(ctx, session.signs)
        evidence += [f"{_ago(ctx, session.ended_at)}: its end summary"] if session.ended_at else []
    outcome = own.outcome if own else outcome_of(parts[0][1], has_mode=False)
    evidence += _left(outcome)
    title = f"session {session_id}"
    explanation = _explanation(own or projects[0], title, evidence, _joined(forecasts), cause)
    return explanation._replace(phase=stage.phase, outcome=outcome)


def _left(outcome: Outcome) -> list[str]:
    check = check_line(outcome)
    return [check, *outcome.words[1:]] if check else outcome.words


def _stalls(ctx: ProjectContext | SessionContext, team: Team) -> list[Stall]:
    is_led = has_live_leader(ctx, team) if isinstance(ctx, ProjectContext) else bool(ctx.process)
    return stalls_of(ctx, team, is_led)


def explain_team(ctx: ProjectContext | SessionContext, team: Team) -> Explanation:
    title = f"team {team.name}"
    statuses = Counter(task.status for task in team.tasks)
    evidence = [f"{count(number, 'task')} {status}" for status, number in statuses.items()]
    if stalls := _stalls(ctx, team):
        return _explain_stall(ctx, team, title, evidence, stalls[0])
    return _explanation(ctx, title, evidence, Forecast(["none: no task is stalled"], []))


def explain_task(ctx: ProjectContext | SessionContext, team: Team, task: Task) -> Explanation:
    stalls = {cause: stall for stall in _stalls(ctx, team) for cause in stall.causes}
    chain = chain_from(team, task.id, stalls)
    tasks = {other.id: other for other in team.tasks}
    evidence = [_link(tasks.get(a), a, b) for a, b in zip(chain, [*chain[1:], None], strict=True)]
    if len(evidence) > _LINKS_SHOWN:
        half = _LINKS_SHOWN // 2
        evidence[half:-half] = [f"... {len(evidence) - _LINKS_SHOWN:,} more ..."]
    title = f"task {task.id} of team {team.name}"
    if (stall := stalls.get(chain[-1])) is None:
        rule = "none: an ordinary wait" if len(chain) > 1 else "none: it waits for nothing"
        return _explanation(ctx, title, evidence, Forecast([rule], []))
    if stall.is_cycle:
        evidence[-1] += f", and is on the cycle of tasks {listing(stall.causes)}"
    return _explain_stall(ctx, team, title, evidence, stall)


def _explain_stall(
    ctx: ProjectContext | SessionContext, team: Team, title: str, evidence: list[str], stall: Stall
) -> Explanation:
    verdict, rules = stall.verdict, [name_of(stall.verdict)]
    if isinstance(ctx, ProjectContext):
        facts = narrowed(ctx, [team.leader], teams=(team,))
        rules += replay(ctx, facts, lambda _: False, Subject.file(team.path)).rule
        leader = next(iter(ctx.running(team.leader)), None) if team.leader else None
    else:
        leader = ctx.process
    session = (
        ctx.session if isinstance(ctx, SessionContext) else ctx.session_named(team.leader or "")
    )
    advice, command = stall.fix or fix_for(team, stall.causes[0])
    upcoming = ["it stays stuck until someone steps in; omcd never edits tasks"]
    command = command or pane_command(leader, session.account if session else None)
    forecast = Forecast(rules, upcoming, command, advice=advice)
    cause = [verdict.message, *_quoted(verdict.detail)]
    return _explanation(ctx, title, evidence, forecast, cause)


def _link(task: Task | None, task_id: str, awaited: str | None) -> str:
    if task is None:
        return f"task {task_id} does not exist"
    owner = f" ({task.owner})" if task.owner else ""
    return (
        f"task {task.id}{owner} is {task.status}{f', and waits for {awaited}' if awaited else ''}"
    )


def explain_action(action: Action, settings: Settings, now: datetime) -> Explanation:
    event = action.event
    evidence = [
        f"{span(now - action.at)} ago: omcd acted on {event.get('path') or action.session_id}"
    ]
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
    if action.state is State.UNDONE or not issubclass(KINDS[action.change], Reversible):
        fate = "has been undone" if action.state is State.UNDONE else "cannot be undone"
        advice = f"nothing: it {fate}"
        return Explanation(title, project, evidence, rule, [_NOTHING_COMES], advice=advice)
    expiry = when(now, action.at + settings.journal_retention)
    upcoming = [f"it can be undone until it leaves the journal {expiry}"]
    advice = "nothing, unless you want it back"
    return Explanation(title, project, evidence, rule, upcoming, undo_command(action.id), advice)
