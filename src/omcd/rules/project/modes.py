"""Active modes and swarms that have been left behind."""

from collections.abc import Iterator
from dataclasses import replace
from datetime import datetime

from omcd.base.wording import span
from omcd.model.events import ModeExpired, ModeStale, Reason
from omcd.model.facts import Liveness, Mode, Phase, Probe, Process
from omcd.model.subjects import Subject
from omcd.model.verdicts import Deactivate, NoVerdict, Quarantine, Urgency, Verdict
from omcd.rules.case import (
    Conclusion,
    ProjectCase,
    Rule,
    cannot_tell,
    intervention,
    not_yet,
    spared_by_stranger,
)
from omcd.rules.panes import where
from omcd.rules.phases import stage_of
from omcd.rules.stopping import describe, next_command


def _judge_all(case: ProjectCase) -> Iterator[Conclusion]:
    return (_judge(case, mode) for mode in case.project.modes)


def _judge(case: ProjectCase, mode: Mode) -> Conclusion:
    settings, signs = case.settings, case.signs_of(mode)
    liveness = case.liveness(mode.owner)
    if liveness is Liveness.UNKNOWN or not signs:
        return cannot_tell(mode.subject)
    last = max(signs).at
    ended_at = (
        case.project.sessions[mode.owner or ""].ended_at if liveness is Liveness.ENDED else None
    )
    if ended_at and case.is_over(ended_at, settings.session_end_delay):
        story = f"outlived its session by {span(case.now - ended_at)}"
        return _verdict(case, mode, ModeExpired.SESSION_ENDED, story)
    if not case.is_over(last, settings.stale_marker_threshold):
        return not_yet(mode.subject, case.now - last, settings.stale_marker_threshold)
    if case.strangers_of(mode.owner):
        return spared_by_stranger(mode.subject)
    keepers = case.keepers(mode, last)
    live = [process for process in keepers if process.probe is Probe.RUNNING]
    if live or liveness is Liveness.ALIVE:
        return _judge_kept(case, mode, last, live)
    # Whoever kills a stalled session in order to resume it must find its mode still on.
    last_seen = max((p.last_seen for p in keepers if p.last_seen), default=None)
    if last_seen and not case.is_over(last_seen, settings.stale_marker_threshold):
        return NoVerdict(mode.subject, f"its process was alive {span(case.now - last_seen)} ago")
    story = f"was silent for {span(case.now - last)}"
    return _verdict(case, mode, ModeExpired.TIMEOUT, story, intervention=intervention(True))


def _judge_kept(case: ProjectCase, mode: Mode, last: datetime, live: list[Process]) -> Conclusion:
    """Judge the mode of a live session, which never expires."""
    sessions = (case.project.sessions.get(process.session_id) for process in live)
    threshold = case.settings.stale_marker_threshold
    if any(
        session and session.signs and not case.is_silent(session, threshold) for session in sessions
    ):
        return NoVerdict(mode.subject, "a session that may be using it is active")
    if any(_has_known_cause(case, process) for process in live):
        return NoVerdict(mode.subject, "its session is not idle, or has trouble of its own")
    story = (
        f"is still on, but its run has stopped: nothing has happened for {span(case.now - last)}"
    )
    process = next(iter(live), None)
    return replace(
        _verdict(case, mode, ModeStale.IDLE, story),
        advice=f"type a prompt {where(process)} to let it go on, or end the mode",
        stands_for=Subject.trouble(process.session_id, "unfinished") if process else None,
    )


def _has_known_cause(case: ProjectCase, process: Process) -> bool:
    """Whether the session's own rules speak for it. Without a transcript they see no hang."""
    session = case.project.sessions[process.session_id]
    phase = stage_of(case, session).phase
    return phase is not Phase.ENDED and (phase is not Phase.WORKING or session.main is not None)


def _verdict(case: ProjectCase, mode: Mode, reason: Reason, story: str, **more: object) -> Verdict:
    signs, expires = case.signs_of(mode), isinstance(reason, ModeExpired)
    last = max(signs).at
    silent_seconds = int((case.now - last).total_seconds())
    fields = {"session_id": mode.owner, "mode": mode.name, "silent_seconds": silent_seconds}
    change = Quarantine(mode.swarm_files) if mode.swarm_files else Deactivate((mode,))
    return Verdict(
        reason=reason,
        subject=mode.subject,
        message=f"{describe(mode)} {story}",
        path=mode.path,
        fields=fields | more,
        urgency=Urgency.LOGGED if expires else Urgency.ALARM,
        target=mode.name,
        sessions=(mode.owner,) if mode.owner else (),
        since=last,
        signs=signs,
        change=change if expires else None,
        command=None if expires else next_command(mode),
        rests_on_silence=True,
    )


RULES = [Rule("modes", (ModeStale, ModeExpired), _judge_all, heeds_undo=True)]
