"""Agents whose record says `running`. Silence is measured, never age."""

from collections.abc import Iterator
from datetime import datetime
from typing import Any

from omcd.model.events import Event, Level
from omcd.model.facts import Agent, Liveness
from omcd.model.verdicts import Close, Verdict
from omcd.rules.case import Case
from omcd.wording import shell, span


def judge_agents(case: Case) -> Iterator[Verdict]:
    return filter(None, (judge_agent(case, agent) for agent in case.project.agents))


def judge_agent(case: Case, agent: Agent) -> Verdict | None:
    settings, last = case.settings, agent.last_activity
    session_id = case.session_of(agent)
    liveness = case.liveness(session_id)
    if liveness is Liveness.UNKNOWN or agent.hidden or last is None:
        case.undecided.add(agent.subject)
        return None
    if not case.is_over(last, settings.grace):
        return None

    def verdict(
        reason: str, story: str, level: Level = "warning", close: Close | None = None, **more: Any
    ) -> Verdict:
        fields = {
            "session_id": session_id,
            "agent_id": agent.id,
            "agent_type": agent.type,
            "silent_seconds": int((case.now - last).total_seconds()),
            "status": close.status if close else None,
        }
        return Verdict(
            event=Event.AGENT_CLOSED if close else Event.AGENT_STALE,
            reason=reason,
            subject=agent.subject,
            message=f"{agent.type} {agent.id} {story}",
            path=agent.path,
            fields=fields | more,
            level=level,
            since=last,
            signs=agent.signs,
            change=close,
            command=None if close else shell("omcd", "why", agent.id),
            needs_user=more.get("waiting_for") is not None,
            rests_on_silence=True,
        )

    silence, failed = span(case.now - last), Close(agent, "failed")
    if agent.finished and (agent.ended_badly or agent.record.get("success") is False):
        return verdict("finished", "ended on an error that no hook recorded", close=failed)
    if agent.finished:
        story = "finished, but no hook recorded it"
        return verdict("finished", story, "info", Close(agent, "completed"))
    if liveness in (Liveness.DEAD, Liveness.ENDED):
        fate = "died" if liveness is Liveness.DEAD else "ended"
        return verdict("orphaned", f"was left running when its session {fate}", close=failed)
    if liveness is Liveness.ALIVE and not case.could_have_acted(session_id, last):
        return verdict("orphaned", "belonged to a process that has since gone", close=failed)
    if not case.is_over(last, settings.agent_stale_threshold):
        return None
    if agent.pending_tool and _may_be_waiting(case, session_id, last):
        prompt = _open_prompt(case, session_id)
        cause = f"a {prompt} for {agent.pending_tool}" if prompt else agent.pending_tool
        level: Level = "warning" if prompt else "info"
        story = f"has been waiting on {cause} for {silence}"
        return verdict("waiting", story, level, tool=agent.pending_tool, waiting_for=prompt)
    if not case.is_over(last, settings.agent_terminate_threshold):
        return verdict("silent", f"has been silent for {silence}", intervention=_kill(False))
    return verdict("timeout", f"was silent for {silence}", close=failed, intervention=_kill(True))


def _may_be_waiting(case: Case, session_id: str | None, last: datetime) -> bool:
    if case.liveness(session_id) is Liveness.ALIVE:
        return any(process.status != "idle" for process in case.running(session_id))
    return not case.is_over(last, case.settings.unseen_wait_threshold)


def _open_prompt(case: Case, session_id: str | None) -> str | None:
    for process in case.running(session_id) if session_id else ():
        if process.status == "waiting":
            return process.waiting_for or "prompt"
    return None


def _kill(auto_execute: bool) -> dict[str, object]:
    """Upstream's words for it. A subagent has no process, so omcd only closes its record."""
    return {"type": "timeout", "suggested_action": "kill", "auto_execute": auto_execute}
