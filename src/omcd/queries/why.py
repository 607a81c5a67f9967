"""Explains a session, agent, mode, task or action: the evidence, the rule, and what comes next.

`queries/lookup.py` finds what the user has named, and `cli/why.py` lays out the `Explanation`.
"""

import json
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from datetime import datetime, timedelta
from typing import Any, NamedTuple

from omcd.act.actor import KINDS
from omcd.act.change import Reversible
from omcd.base.wording import count, listing, short, span, undo_command, why_command
from omcd.config.settings import Settings
from omcd.model.events import SessionFinished, StatePruned
from omcd.model.facts import Agent, LastActive, Liveness, Mode, Phase, Probe, Quote, Task, Team
from omcd.model.subjects import Subject
from omcd.model.verdicts import Decision, Urgency, Verdict
from omcd.observe.excerpts import read_quote
from omcd.queries.activity import Words, check_line, unknown_process_note
from omcd.queries.rows import RowState, SessionRow, Trouble
from omcd.rules.context import Context, ProjectContext
from omcd.rules.deadlocks import Stall, chain_from, has_live_leader, stalls_of
from omcd.rules.decide import decide
from omcd.rules.facts import Facts, Project
from omcd.rules.linked_modes import describe
from omcd.rules.outcome import Outcome
from omcd.rules.panes import pane_command
from omcd.rules.phases import Stage, stage_of
from omcd.rules.session_context import SessionContext
from omcd.rules.team_fixes import fix_for
from omcd.rules.tell_on import held_back
from omcd.store.daemon_record import read_daemon_record
from omcd.store.incidents import current_mutes
from omcd.store.journal import Action, State
from omcd.transcripts.session import Session
from omcd.transcripts.thread import Ending

_NOTHING_COMES = "nothing, unless the evidence changes"
_WATCHED = "nothing yet: the daemon sees to it"
_UNWATCHED = "nothing yet, but no daemon is looking after it; see omcd status"
_NO_TROUBLE = "nothing: no rule finds anything that needs you"
_NEEDS_YOU = "it needs you, for the reason below; go to where it runs and see to it"
_CANNOT_TELL = "omcd cannot see enough of it to tell whether it needs you; see omcd status"
_SIGNS_SHOWN = 8
_LINKS_SHOWN = 20
_FORECAST_STEPS = 12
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


def when(now: datetime, at: datetime) -> str:
    shape = "%H:%M:%S" if at - now < timedelta(hours=12) else "%Y-%m-%d %H:%M"
    return f"in {span(at - now)}, at {at.astimezone():{shape}}"


def name_of(verdict: Verdict) -> str:
    return f"{verdict.event} ({verdict.reason})"


class Forecast(NamedTuple):
    """What the rules say of one subject now, and what they will say if nothing changes."""

    rule: list[str]
    upcoming: list[str]
    command: str | None = None
    advice: str | None = None
    verdicts: Sequence[Verdict] = ()  # Those that stand now.
    brief_rule: Sequence[str] = ()  # `rule` without the verdicts' messages.


def _is_watched(ctx: Context) -> bool:
    """Whether a daemon is running that will really act and notify."""
    daemon = read_daemon_record()
    return daemon.is_running and not (daemon.dry_run or daemon.fault(ctx.now))


def replay(
    ctx: Context, facts: Facts, is_ours: Callable[[Verdict], bool], subject: Subject
) -> Forecast:
    """Run the rules on these facts: now, and at each later time when an answer could change."""
    decision = decide(facts, ctx.memory, ctx.settings, ctx.now, ctx.taken_over).decision
    standing = list(filter(is_ours, decision.verdicts))
    rule = [f"{name_of(verdict)}: {verdict.message}" for verdict in standing]
    rule = rule or [f"none yet: {no.why}" for no in decision.skipped if no.subject == subject]
    rule += held_back(decision) if standing else []
    if any(map(is_ours, decision.held)):
        rule.append("the clock jumped, so live work is given time to show itself")
    brief_rule = [*map(name_of, standing), *held_back(decision)]
    if change := next((verdict.change for verdict in standing if verdict.change), None):
        upcoming = [f"the next sweep will {change.remedy.planned}"]
        return Forecast(rule, upcoming, "omcd sweep", verdicts=standing, brief_rule=brief_rule)
    # A verdict may suggest `omcd why` on its own subject, which is what the user has just run.
    circular = {why_command(short(verdict.target)) for verdict in standing if verdict.target}
    urgent = sorted(standing, key=lambda verdict: not verdict.urgency.needs_person)
    command = next((v.command for v in urgent if v.command and v.command not in circular), None)
    advice = next((verdict.advice for verdict in urgent if verdict.advice), None)
    upcoming = list(_forecast(ctx, facts, is_ours, decision))
    return Forecast(rule, upcoming, command, advice, standing, brief_rule)


def _forecast(
    ctx: Context, facts: Facts, is_ours: Callable[[Verdict], bool], decision: Decision
) -> Iterator[str]:
    """Describe each new verdict that would come if nothing changed, up to the first action."""

    def stage(verdict: Verdict) -> tuple[str, bool]:
        return name_of(verdict), verdict.urgency in (Urgency.QUIET, Urgency.ALARM)

    seen = set(map(stage, filter(is_ours, decision.verdicts)))
    for _ in range(_FORECAST_STEPS):
        if decision.next_deadline is None:
            return
        at = decision.next_deadline + timedelta(milliseconds=1)
        decision = decide(facts, ctx.memory, ctx.settings, at, ctx.taken_over).decision
        coming = [v for v in decision.verdicts if is_ours(v) and stage(v) not in seen]
        for verdict in coming:
            is_muted = current_mutes(ctx.now).covers(verdict.fields.get("session_id"))
            outcome = f"; omcd will {verdict.change.remedy.planned}" if verdict.change else ""
            if stage(verdict)[1] and not is_muted:
                outcome += "; omcd will tell you"
                outcome += "" if _is_watched(ctx) else ", if a daemon runs by then"
            yield f"if it stays silent, {when(ctx.now, at)}: {name_of(verdict)}{outcome}"
        seen.update(map(stage, coming))
        if any(verdict.change for verdict in coming):
            return


def narrowed(ctx: ProjectContext, session_ids: Iterable[str | None], **kept: Any) -> Project:
    """A copy of the project with only some subjects, so that a forecast ignores the others."""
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
    # Only the explanation of a session has the rest.
    phase: Phase | None = None
    outcome: Outcome = Outcome()
    words: Words = Words()
    is_reply_outdated: bool = False
    muted: bool = False
    dismissed: bool = False


def _ago(ctx: Context, at: datetime) -> str:
    return f"{span(ctx.now - at)} ago"


def _quoted(detail: str | Quote | None) -> list[str]:
    return [f"> {text}"] if (text := read_quote(detail)) else []


def _signs(ctx: ProjectContext, signs: Iterable[LastActive]) -> list[str]:
    newest = sorted({(sign.at, sign.source) for sign in signs}, reverse=True)[:_SIGNS_SHOWN]
    return [f"{_ago(ctx, at)}: {source}" for at, source in newest]


def _describe_liveness(ctx: ProjectContext, session_id: str | None) -> str:
    liveness = ctx.liveness(session_id)
    subject = f"session {short(session_id)}" if session_id else "it names no session, which"
    if unknown_processes := ctx.unknown_processes_of(session_id):
        return f"{subject} may be alive: {unknown_process_note(unknown_processes)}"
    if ctx.is_unregistered(session_id):
        reason = "a live process in its project began before its last activity"
        return f"{subject} may be alive: {reason}"
    return f"{subject} is {liveness}: {_LIVENESS_RULES[liveness]}"


def _explanation(
    ctx: Context, title: str, evidence: list[str], forecast: Forecast, cause: Sequence[str] = ()
) -> Explanation:
    advice = forecast.advice
    if not (advice or forecast.command):
        is_foreseen = forecast.upcoming and _NOTHING_COMES not in forecast.upcoming[0]
        not_yet = _WATCHED if _is_watched(ctx) else _UNWATCHED
        all_is_well = not_yet if is_foreseen else _NO_TROUBLE
        needs_person = any(verdict.urgency.needs_person for verdict in forecast.verdicts)
        advice = _NEEDS_YOU if needs_person else all_is_well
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
    evidence = [*_signs(ctx, agent.signs), _describe_liveness(ctx, ctx.session_of(agent))]
    cause = [f"a call to {agent.pending_tool} is unanswered"] if agent.pending_tool else []
    cause += _quoted(agent.pending_detail)
    cause += ["Claude Code has marked it finished"] if agent.finished else []
    title = f"agent {agent.id} ({agent.type})"
    return _explanation(ctx, title, evidence, _rule_on_agent(ctx, agent), cause)


def explain_mode(ctx: ProjectContext, mode: Mode) -> Explanation:
    session = ctx.project.sessions.get(mode.owner or "")
    signs = session.signs if session else ctx.signs_of(mode)
    evidence = [*_signs(ctx, signs), _describe_liveness(ctx, mode.owner)]
    evidence += [f"its counter stands at {mode.counter}"] if mode.counter is not None else []
    if mode.progress and mode.progress.last_success:
        ago = _ago(ctx, mode.progress.last_success)
        evidence.append(f"the last successful tool call was {ago}")
    return _explanation(ctx, f"mode {describe(mode)}", evidence, _rule_on_mode(ctx, mode))


def _evidence(ctx: Context, stage: Stage, looks: Iterable[Session]) -> list[str]:
    """A session's phase, and each process that these looks at the session have found."""
    since = f", which began {_ago(ctx, stage.since)}" if stage.since else ""
    evidence = [f"its phase is {stage.phase}{since}: {stage.evidence}"]
    for process in (process for session in looks for process in session.processes):
        is_stated = process.status_text and process.probe is Probe.RUNNING
        status = f" ({process.status_text})" if is_stated else ""
        pane = f", in tmux pane {process.pane}" if process.pane and status else ""
        which = f"pid {process.pid}" if process.pid else "its process"
        evidence.append(f"{which} {_PROBES[process.probe]}{status}{pane}")
    return list(dict.fromkeys(evidence))


def _rule_on_state(ctx: ProjectContext, session: Session) -> list[Forecast]:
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
    forecasts = [Forecast([_describe_liveness(ctx, session.id)], [])]
    for title, part in parts:
        upcoming = [f"{title}: {(part.upcoming or [_NOTHING_COMES])[0]}"]
        forecasts.append(part._replace(rule=part.rule if part.verdicts else [], upcoming=upcoming))
    return forecasts if ctx.liveness(session.id) is Liveness.ALIVE else [*forecasts, tidying]


def explain_row(row: SessionRow, projects: Iterable[ProjectContext]) -> Explanation:
    """Explain a session, with the state that any of these projects holds for it.

    What is wrong, and whether it needs a person, comes from the row that `status` shows. The rules
    are replayed only to name them and to see what comes next.
    """
    session_id = row.id or ""
    parts = [(ctx, session) for ctx in projects if (session := ctx.session_named(session_id))]
    own = row.ctx if row.phase or not parts else None
    ctx = own or parts[0][0]
    forecasts = [forecast for part in parts for forecast in _rule_on_state(*part)]
    cause = _causes((*row.troubles, *row.dismissed))
    if own:
        forecast = replay(own, own.facts, lambda _: True, Subject.session(session_id))
        forecasts.insert(0, forecast._replace(rule=list(forecast.brief_rule)))
        cause += _harmless_causes(forecast.verdicts)
        cause = cause or ([f"{own.title}: {row.doing}"] if row.doing else [])
    stage = own.stage if own else stage_of(*parts[0])
    outcome = row.outcome
    evidence = _evidence(ctx, stage, [own.session] if own else [each for _, each in parts])
    for project, session in parts[:1]:
        evidence += _signs(project, session.signs)
        evidence += [f"{_ago(ctx, session.ended_at)}: its end summary"] if session.ended_at else []
    check = check_line(outcome)
    evidence += [check, *outcome.words[1:]] if check else outcome.words
    forecast = _joined(forecasts, row)
    explanation = _explanation(ctx, f"session {session_id}", evidence, forecast, cause)
    return explanation._replace(
        phase=stage.phase,
        outcome=outcome,
        words=row.words,
        is_reply_outdated=row.is_reply_outdated,
        muted=current_mutes(ctx.now).covers(session_id),
        dismissed=row.is_dismissed,
    )


def _causes(troubles: Iterable[Trouble]) -> list[str]:
    """Each trouble's message, without the advice that ends it, and its quote."""
    causes = []
    for trouble in troubles:
        ending = f"; {trouble.advice}" if trouble.advice else ""
        causes += [trouble.event["message"].removesuffix(ending), *_quoted(trouble.detail)]
    return causes


def _harmless_causes(verdicts: Iterable[Verdict]) -> Iterator[str]:
    """The messages and quotes of the verdicts that need no person, and so are in no row."""
    for verdict in verdicts:
        if not verdict.urgency.needs_person:
            yield verdict.message
            yield from _quoted(verdict.detail)


def _to_do_about_troubles(row: SessionRow) -> tuple[str | None, str | None]:
    this_command = why_command(short(row.id or ""))
    commands = (trouble.event.get("command") for trouble in row.troubles)
    command = next((each for each in commands if each not in (None, this_command)), None)
    advice = next((trouble.advice for trouble in row.troubles if trouble.advice), None)
    return command, advice if advice or command else _NEEDS_YOU


def _to_do(row: SessionRow, forecasts: Iterable[Forecast]) -> tuple[str | None, str | None]:
    """A session's command and advice: those of its row's troubles, or else of its forecasts."""
    if row.state is RowState.NEEDS_YOU:
        return _to_do_about_troubles(row)
    first = next((each for each in forecasts if each.command or each.advice), Forecast([], []))
    if row.state is RowState.HIDDEN or (row.ctx and row.ctx.facts.read_errors):
        return first.command, first.advice or _CANNOT_TELL
    if row.ctx and row.is_ready and row.ending is Ending.QUESTION:
        return row.ctx.pane_command, f"answer {row.ctx.where}"
    # A run that ended well has a command, the way back to it, which alone would read as a chore.
    is_finished = any(isinstance(each.reason, SessionFinished) for each in first.verdicts)
    return first.command, first.advice or (_NO_TROUBLE if is_finished else None)


def _joined(parts: Sequence[Forecast], row: SessionRow) -> Forecast:
    rule = list(dict.fromkeys(text for part in parts for text in part.rule))
    upcoming = [text for part in parts for text in part.upcoming]
    return Forecast(rule, upcoming, *_to_do(row, parts))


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
        session = ctx.session_named(team.leader or "")
    else:
        leader, session = ctx.process, ctx.session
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
    wait = f", and waits for {awaited}" if awaited else ""
    return f"task {task.id}{owner} is {task.status}{wait}"


def explain_action(action: Action, settings: Settings, now: datetime) -> Explanation:
    event = action.event
    target = event.get("path") or action.session_id
    evidence = [f"{span(now - action.at)} ago: omcd acted on {target}"]
    if "silent_seconds" in event:
        silence = timedelta(seconds=event["silent_seconds"])
        evidence.append(f"it had been silent for {span(silence)}")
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
