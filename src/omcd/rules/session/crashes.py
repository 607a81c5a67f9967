"""Sessions whose process went in the middle of a turn."""

from collections.abc import Iterator

from omcd.model.events import SessionCrashed
from omcd.model.verdicts import NoVerdict
from omcd.rules.rule import Conclusion, Rule, cannot_tell
from omcd.rules.session_case import SessionCase
from omcd.wording import span

_KIND = "crash"


def _judge(case: SessionCase) -> Iterator[Conclusion]:
    session, settings, subject = case.session, case.settings, case.subject(_KIND)
    if case.is_unknown:
        yield cannot_tell(subject)
        return
    process = case.crashed_process(session)
    if process is None or process.status not in ("busy", "waiting"):
        return
    times = (session.last_activity, process.last_seen, process.status_since, process.started_at)
    last = max(filter(None, times), default=None)
    if last is None or case.is_over(last, settings.session_memory):
        yield NoVerdict(subject, "it crashed, but too long ago to report")
        return
    call = session.main.calls[-1] if session.main and session.main.calls else None
    doing = f"in {call.tool}" if call else "in the middle of a turn"
    story = f"crashed {doing}, and was last alive {span(case.now - last)} ago"
    yield case.verdict(
        _KIND,
        SessionCrashed.DIED,
        story,
        {"pid": process.pid, "tool": call and call.tool},
        level="error",
        detail=session.main and session.main.quote(call),
        advice=None if case.resume_command else "it kept no transcript, so start it afresh",
        command=case.resume_command or case.pane_command,
    )


RULE = Rule("crashes", (SessionCrashed,), _judge)
