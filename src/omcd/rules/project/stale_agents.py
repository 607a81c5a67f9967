"""Reports or closes agents that OMC lists as `running`, by how long each has been silent."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import datetime

from omcd.base.wording import span, why_command
from omcd.model.events import AgentClosed, AgentStale, Reason, intervention
from omcd.model.facts import Agent, Liveness, Process
from omcd.model.subjects import Subject
from omcd.model.verdicts import Close, Skipped, Urgency, Verdict
from omcd.rules.context import MAY_BE_USED_UNSEEN, Conclusion, ProjectContext, Rule, cannot_tell
from omcd.rules.panes import pane_command, where


def _judge_all(ctx: ProjectContext) -> Iterator[Conclusion]:
    for agent in ctx.project.agents:
        session_id = ctx.session_of(agent)
        last = agent.last_activity
        liveness = ctx.liveness(session_id)
        if liveness is Liveness.UNKNOWN or agent.hidden or last is None:
            yield cannot_tell(agent.subject)
        else:
            yield _ListedAgent(ctx, agent, last, session_id, liveness).judge()


@dataclass
class _ListedAgent:
    """An agent whose evidence can be read, with the session that is likeliest to be running it."""

    ctx: ProjectContext
    agent: Agent
    last: datetime  # The agent's last activity.
    session_id: str | None
    liveness: Liveness  # That of the session.

    def judge(self) -> Conclusion:
        ctx, agent, grace = self.ctx, self.agent, self.ctx.settings.grace
        if not ctx.is_over(self.last, grace):
            return Skipped(agent.subject, "it has only just been active")
        unknown_processes = ctx.unknown_processes_of(self.session_id)
        if not agent.has_transcript and any(p.began_before(self.last) for p in unknown_processes):
            return Skipped(agent.subject, MAY_BE_USED_UNSEEN)
        session = ctx.session_named(self.session_id)
        if session and self.liveness is Liveness.DEAD and not ctx.is_silent(session, grace):
            return Skipped(agent.subject, "its session has only just been active")
        return self._judge_ending() or self._judge_silence()

    def _judge_ending(self) -> Verdict | None:
        agent, liveness, failed = self.agent, self.liveness, Close(self.agent, "failed")
        finished, orphaned = AgentClosed.FINISHED, AgentClosed.ORPHANED
        if agent.finished and (agent.ended_badly or agent.record.get("success") is False):
            return self._verdict(finished, "ended on an error that no hook recorded", failed)
        if agent.finished and agent.pending_tool:
            return self._verdict(finished, f"was cut off in {agent.pending_tool}", failed)
        if agent.finished:
            story, completed = "finished, but no hook recorded it", Close(agent, "completed")
            return replace(self._verdict(finished, story, completed), level="info")
        if liveness in (Liveness.DEAD, Liveness.ENDED):
            fate = "died" if liveness is Liveness.DEAD else "ended"
            return self._verdict(orphaned, f"was left running when its session {fate}", failed)
        if liveness is Liveness.ALIVE and not self.ctx.could_have_acted(self.session_id, self.last):
            return self._verdict(orphaned, "belonged to a process that has since gone", failed)
        return None

    def _judge_silence(self) -> Conclusion:
        ctx, agent, last = self.ctx, self.agent, self.last
        silence = span(ctx.now - last)
        if self.session_id and any(process.pause for process in ctx.running(self.session_id)):
            return Skipped(agent.subject, "its session is paused")
        if too_fresh := ctx.not_yet(agent.subject, last, ctx.settings.agent_stale_threshold):
            return too_fresh
        if agent.pending_tool and self._may_be_waiting():
            return self._waiting_on(agent.pending_tool)
        if agent.is_requesting and self._may_be_waiting():
            story = f"has been waiting on the model for {silence}"
            return replace(self._verdict(AgentStale.WAITING, story), level="info")
        if agent.has_unknown_end and self._may_be_waiting():
            return cannot_tell(agent.subject)
        if not ctx.is_over(last, ctx.settings.agent_terminate_threshold) or self._may_work_unseen():
            story = f"has been silent for {silence}"
            return self._verdict(AgentStale.SILENT, story, intervention=intervention(False))
        story, failed = f"was silent for {silence}", Close(agent, "failed")
        return self._verdict(AgentClosed.TIMEOUT, story, failed, intervention=intervention(True))

    def _waiting_on(self, tool: str) -> Verdict:
        asking = self._asking_process()
        prompt = (asking.waiting_for or "prompt") if asking else None
        cause = f"a {prompt} for {tool}" if prompt else tool
        story = f"has been waiting on {cause} for {span(self.ctx.now - self.last)}"
        waiting = self._verdict(AgentStale.WAITING, story, tool=tool, waiting_for=prompt)
        if asking is None:
            return replace(waiting, level="info")
        account = self.ctx.sessions[asking.session_id].account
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

    def _may_be_waiting(self) -> bool:
        if self.liveness is Liveness.ALIVE:
            return self.ctx.may_be_busy(self.session_id)
        return not self.ctx.is_over(self.last, self.ctx.settings.unseen_wait_threshold)

    def _may_work_unseen(self) -> bool:
        """Whether the agent has no transcript, and so may be working unseen in its busy session."""
        if self.agent.has_transcript or self.session_id is None:
            return False
        # If the session seems alive only because another session's process may be running it, also
        # require the agent's meta file, which proves that Claude Code started the agent.
        is_proven = self.agent.has_meta or not self.ctx.is_unregistered(self.session_id)
        return is_proven and self.ctx.may_be_busy(self.session_id)

    def _asking_process(self) -> Process | None:
        """The process that shows a prompt for the call. Only the newest open call can ask."""
        ctx, session_id, last = self.ctx, self.session_id, self.last
        process = next((p for p in ctx.running(session_id) if p.is_at_prompt and session_id), None)
        if process is None or (process.status_since or last) - last > ctx.settings.grace:
            return None
        in_calls = (
            a for a in ctx.project.agents if a.pending_tool and session_id in a.possible_sessions
        )
        newest = max(in_calls, key=lambda other: other.last_activity or last)
        return process if newest is self.agent else None

    def _verdict(
        self, reason: Reason, story: str, close: Close | None = None, **more: object
    ) -> Verdict:
        agent, session_id = self.agent, self.session_id
        fields = {
            "session_id": session_id,
            "agent_id": agent.id,
            "agent_type": agent.type,
            "silent_seconds": int((self.ctx.now - self.last).total_seconds()),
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
            since=self.last,
            signs=agent.signs,
            change=close,
            command=None if close else why_command(agent.id),
            # A silent agent may only be in a long call, so this is logged and nobody is notified.
            urgency=Urgency.LOGGED,
            rests_on_silence=True,
        )


RULES = [Rule("agents", (AgentStale, AgentClosed), _judge_all, heeds_undo=True)]
