"""Sessions whose process went in the middle of a turn."""

from collections.abc import Iterator
from datetime import timedelta

from omcd.model.conversation import Conversation
from omcd.model.events import SessionCrashed
from omcd.model.facts import Probe, Process
from omcd.model.verdicts import NoVerdict
from omcd.rules.rule import Conclusion, Rule, cannot_tell
from omcd.rules.session_case import SessionCase
from omcd.wording import shell, span

_KIND = "crash"


def unresumed_crash(session: Conversation, lag: timedelta) -> Process | None:
    """A clean exit removes the registry file, and nothing else does, not even a resume."""
    if not session.processes or any(p.probe is not Probe.GONE for p in session.processes):
        return None
    last = max(session.processes, key=lambda p: p.started_at.timestamp() if p.started_at else 0)
    went_on = last.last_seen and session.main and session.main.at > last.last_seen + lag
    return None if last.is_remembered or session.has_exited or went_on else last


def _judge(case: SessionCase) -> Iterator[Conclusion]:
    session, settings, subject = case.session, case.settings, case.subject(_KIND)
    if case.is_unknown:
        yield cannot_tell(subject)
        return
    process = unresumed_crash(session, settings.full_sweep_interval)
    if process is None or process.status not in ("busy", "waiting"):
        return
    times = (session.last_activity, process.last_seen, process.status_since, process.started_at)
    last = max(filter(None, times), default=None)
    if last is None or case.is_over(last, settings.debris_age):
        yield NoVerdict(subject, "it crashed, but longer ago than the debris age")
        return
    call = session.main.calls[0] if session.main and session.main.calls else None
    doing = f"in {call.tool}" if call else "in the middle of a turn"
    story = f"crashed {doing}, and was last alive {span(case.now - last)} ago"
    resume = shell("claude", "--resume", session.id)
    can_resume = session.transcript and session.folder
    yield case.verdict(
        _KIND,
        SessionCrashed.DIED,
        story,
        {"pid": process.pid, "tool": call and call.tool},
        level="error",
        detail=call and call.detail,
        advice=None if can_resume else "it kept no transcript, so start it afresh",
        command=f"{shell('cd', session.folder or '')} && {resume}"
        if can_resume
        else case.pane_command,
    )


RULE = Rule("crashes", (SessionCrashed,), _judge)
