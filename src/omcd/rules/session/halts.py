"""Sessions whose turn an API error has ended. In the registry they look like any idle one."""

from collections.abc import Iterator

from omcd.model.events import SessionHalted
from omcd.model.verdicts import NoVerdict
from omcd.rules.rule import Conclusion, Rule, cannot_tell
from omcd.rules.session_case import SessionCase
from omcd.wording import clock_time, iso, span

_KIND = "halt"
_GO_ON = 'type "continue"'
# What happened, and what to do in its terminal.
_STORIES = {
    SessionHalted.AUTH: ("a failed login", f"type /login in its terminal, then {_GO_ON}"),
    SessionHalted.BILLING: ("a lack of credit", f"add credit, then {_GO_ON} in its terminal"),
    SessionHalted.CONTEXT: ("a full context", "type /compact in its terminal, or else /clear"),
    SessionHalted.RATE_LIMIT: ("a rate limit", f"{_GO_ON} in its terminal"),
    SessionHalted.API_ERROR: ("an API error", f"{_GO_ON} in its terminal"),
    SessionHalted.USAGE_LIMIT: ("its usage limit", f"{_GO_ON} in its terminal"),
}


def _judge(case: SessionCase) -> Iterator[Conclusion]:
    process, main, subject = case.process, case.session.main, case.subject(_KIND)
    if case.is_unknown or (process and main is None):
        yield cannot_tell(subject)
    if process is None or main is None or main.halt is None:
        return
    if process.status == "busy" or process.is_at_prompt:
        return
    if not case.is_over(main.at, case.settings.grace):
        yield NoVerdict(subject, "an API error has only just ended its turn")
        return
    halt, (cause, advice) = main.halt, _STORIES[main.halt.reason]
    status = f" (HTTP {halt.status})" if halt.status else ""
    story, can_wait = f"was stopped by {cause}{status} {span(case.now - main.at)} ago", False
    if halt.resets_at:
        reset = clock_time(halt.resets_at, case.now)
        can_wait = not case.has_lasted(_KIND, halt.resets_at, case.settings.usage_limit_delay)
        story = f"has not gone on, though its usage limit was reset at {reset}"
        story = f"is at its usage limit until {reset}, and then goes on" if can_wait else story
    yield case.verdict(
        _KIND,
        halt.reason,
        story,
        {"status": halt.status, "resets_at": halt.resets_at and iso(halt.resets_at)},
        level="info" if can_wait else "warning",
        advice=None if can_wait else advice,
        detail=main.quote(halt),
        can_wait=can_wait,
    )


RULE = Rule("halts", (SessionHalted,), _judge)
