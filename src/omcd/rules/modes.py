"""Active modes and swarms that have been left behind."""

from collections.abc import Iterator

from omcd.model.events import ModeExpired, ModeStale, Reason
from omcd.model.facts import Liveness, Mode
from omcd.model.verdicts import Deactivate, Quarantine, Verdict
from omcd.rules.case import ProjectCase
from omcd.rules.rule import Conclusion, Rule, cannot_tell, not_yet
from omcd.rules.stopping import describe, next_command
from omcd.wording import span


def _judge_all(case: ProjectCase) -> Iterator[Conclusion]:
    return (_judge(case, mode) for mode in case.project.modes)


def _judge(case: ProjectCase, mode: Mode) -> Conclusion:
    settings, signs = case.settings, case.signs_of(mode)
    liveness = case.liveness(mode.owner)
    if liveness is Liveness.UNKNOWN or not signs:
        return cannot_tell(mode.subject)
    last = max(signs).at
    is_stale = case.is_over(last, settings.stale_marker_threshold)
    is_live = liveness is Liveness.ALIVE or (
        mode.owner is None and case.could_have_acted(None, last)
    )
    ended_at = (
        case.project.sessions[mode.owner or ""].ended_at if liveness is Liveness.ENDED else None
    )
    if ended_at and case.is_over(ended_at, settings.session_end_delay):
        story = f"outlived its session by {span(case.now - ended_at)}"
        return _verdict(case, mode, ModeExpired.SESSION_ENDED, story)
    if not is_stale:
        return not_yet(mode.subject, case.now - last, settings.stale_marker_threshold)
    if is_live:
        story = f"has been idle for {span(case.now - last)} in a live session"
        return _verdict(case, mode, ModeStale.IDLE, story)
    intervention = {"type": "timeout", "suggested_action": "kill", "auto_execute": True}
    story = f"was silent for {span(case.now - last)}"
    return _verdict(case, mode, ModeExpired.TIMEOUT, story, intervention=intervention)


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
        target=mode.name,
        sessions=(mode.owner,) if mode.owner else (),
        since=last,
        signs=signs,
        change=change if expires else None,
        command=None if expires else next_command(mode),
        rests_on_silence=True,
    )


RULE = Rule("modes", (ModeStale, ModeExpired), _judge_all, heeds_undo=True)
