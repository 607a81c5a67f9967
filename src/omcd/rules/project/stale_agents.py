"""Reports or closes agents that OMC lists as `running`, by how long each has been silent."""

from collections.abc import Iterator
from dataclasses import replace
from datetime import datetime
from functools import partial

from omcd.base.wording import span, why_command
from omcd.model.events import AgentClosed, AgentStale, Reason
from omcd.model.facts import Agent, Liveness, Process
from omcd.model.subjects import Subject
from omcd.model.verdicts import Close, Skipped, Urgency, Verdict
from omcd.rules.context import (
    Conclusion,
    ProjectContext,
    Rule,
    cannot_tell,
    intervention,
    not_yet,
    spared_by_unknown_process,
)
from omcd.rules.panes import pane_command, where


def _judge_all(ctx: ProjectContext) -> Iterator[Conclusion]:
    return (_judge(ctx, agent) for agent in ctx.project.agents)


def _judge(ctx: ProjectContext, agent: Agent) -> Conclusion:
    settings, last = ctx.settings, agent.last_activity
    session_id = ctx.session_of(agent)
    liveness = ctx.liveness(session_id)
    if liveness is Liveness.UNKNOWN or agent.hidden or last is None:
        return cannot_tell(agent.subject)
    if not ctx.is_over(last, settings.grace):
        return Skipped(agent.subject, "it has only just been active")
    if not agent.has_transcript and any(
        p.began_before(last) for p in ctx.unknown_processes_of(session_id)
    ):
        return spared_by_unknown_process(agent.subject)
    if liveness is Liveness.DEAD and not ctx.is_silent(
        ctx.project.sessions[session_id or ""], settings.grace
    ):
        return Skipped(agent.subject, "its session has only just been active")
    return _judge_ending(ctx, agent, last)


def _judge_ending(ctx: ProjectContext, agent: Agent, last: datetime) -> Conclusion:
    session_id = ctx.session_of(agent)
    liveness = ctx.liveness(session_id)
    verdict, failed = partial(_verdict, ctx, agent, last), Close(agent, "failed")
    if agent.finished and (agent.ended_badly or agent.record.get("success") is False):
        return verdict(AgentClosed.FINISHED, "ended on an error that no hook recorded", failed)
    if agent.finished and agent.pending_tool:
        return verdict(AgentClosed.FINISHED, f"was cut off in {agent.pending_tool}", failed)
    if agent.finished:
        story, completed = "finished, but no hook recorded it", Close(agent, "completed")
        return replace(verdict(AgentClosed.FINISHED, story, completed), level="info")
    if liveness in (Liveness.DEAD, Liveness.ENDED):
        fate = "died" if liveness is Liveness.DEAD else "ended"
        return verdict(AgentClosed.ORPHANED, f"was left running when its session {fate}", failed)
    if liveness is Liveness.ALIVE and not ctx.could_have_acted(session_id, last):
        return verdict(AgentClosed.ORPHANED, "belonged to a process that has since gone", failed)
    return _judge_silence(ctx, agent, last)


def _judge_silence(ctx: ProjectContext, agent: Agent, last: datetime) -> Conclusion:
    settings, session_id = ctx.settings, ctx.session_of(agent)
    verdict, silence = partial(_verdict, ctx, agent, last), span(ctx.now - last)
    if session_id and any(process.pause for process in ctx.running(session_id)):
        return Skipped(agent.subject, "its session is paused")
    if not ctx.is_over(last, settings.agent_stale_threshold):
        return not_yet(agent.subject, ctx.now - last, settings.agent_stale_threshold)
    if agent.pending_tool and _may_be_waiting(ctx, session_id, last):
        asking = _asking_process(ctx, agent, last)
        prompt = (asking.waiting_for or "prompt") if asking else None
        cause = f"a {prompt} for {agent.pending_tool}" if prompt else agent.pending_tool
        story = f"has been waiting on {cause} for {silence}"
        waiting = verdict(AgentStale.WAITING, story, tool=agent.pending_tool, waiting_for=prompt)
        if asking is None:
            return replace(waiting, level="info")
        account = ctx.project.sessions[asking.session_id].account
        # A prompt blocks until it is answered, so notify even if it is old or the machine slept.
        return replace(
            waiting,
            urgency=Urgency.ALARM,
            since=None,
            rests_on_silence=False,
            advice=f"answer {where(asking)}",
            command=pane_command(asking, account) or waiting.command,
            stands_for=Subject.trouble(asking.session_id, "prompt"),
        )
    if agent.is_requesting and _may_be_waiting(ctx, session_id, last):
        story = f"has been waiting on the model for {silence}"
        return replace(verdict(AgentStale.WAITING, story), level="info")
    if agent.has_unknown_end and _may_be_waiting(ctx, session_id, last):
        return cannot_tell(agent.subject)
    is_overdue = ctx.is_over(last, settings.agent_terminate_threshold)
    if not is_overdue or _may_work_unseen(ctx, agent):
        story = f"has been silent for {silence}"
        return verdict(AgentStale.SILENT, story, intervention=intervention(False))
    story = f"was silent for {silence}"
    return verdict(
        AgentClosed.TIMEOUT, story, Close(agent, "failed"), intervention=intervention(True)
    )


def _verdict(
    ctx: ProjectContext,
    agent: Agent,
    last: datetime,
    reason: Reason,
    story: str,
    close: Close | None = None,
    **more: object,
) -> Verdict:
    session_id = ctx.session_of(agent)
    fields = {
        "session_id": session_id,
        "agent_id": agent.id,
        "agent_type": agent.type,
        "silent_seconds": int((ctx.now - last).total_seconds()),
        "status": close.status if close else None,
    }
    return Verdict(
        reason=reason,
        subject=agent.subject,
        message=f"{agent.type} {agent.id} {story}",
        path=agent.path,
        fields=fields | more,
        target=agent.id,
        sessions=tuple(sorted(agent.possible_sessions, key=lambda each: each != session_id)),
        since=last,
        signs=agent.signs,
        change=close,
        command=None if close else why_command(agent.id),
        # A silent agent may only be in a long call, so this is logged and nobody is notified.
        urgency=Urgency.LOGGED,
        rests_on_silence=True,
    )


def _may_be_waiting(ctx: ProjectContext, session_id: str | None, last: datetime) -> bool:
    if ctx.liveness(session_id) is Liveness.ALIVE:
        return ctx.may_be_busy(session_id)
    return not ctx.is_over(last, ctx.settings.unseen_wait_threshold)


def _may_work_unseen(ctx: ProjectContext, agent: Agent) -> bool:
    """Whether an agent has no transcript, and so may be working unseen in its busy session."""
    session_id = ctx.session_of(agent)
    if agent.has_transcript or session_id is None:
        return False
    # If the session seems alive only because another session's process may be running it, also
    # require the agent's meta file, which proves that Claude Code started the agent.
    return ctx.may_be_busy(session_id) and (agent.has_meta or not ctx.is_unregistered(session_id))


def _asking_process(ctx: ProjectContext, agent: Agent, last: datetime) -> Process | None:
    """The process that shows a prompt for this agent's call. Only the newest open call can ask."""
    session_id = ctx.session_of(agent)
    process = next((p for p in ctx.running(session_id) if p.is_at_prompt and session_id), None)
    if process is None or (process.status_since or last) - last > ctx.settings.grace:
        return None
    in_calls = (
        a for a in ctx.project.agents if a.pending_tool and session_id in a.possible_sessions
    )
    newest = max(in_calls, key=lambda other: other.last_activity or last)
    return process if newest is agent else None


RULES = [Rule("agents", (AgentStale, AgentClosed), _judge_all, heeds_undo=True)]
