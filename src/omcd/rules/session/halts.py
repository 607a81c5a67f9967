"""Sessions whose turn an API error has ended. In the registry they look like any idle one."""

from collections.abc import Iterator
from dataclasses import replace

from omcd.base.wording import clock_time, iso, span
from omcd.model.events import SessionHalted
from omcd.model.facts import Phase
from omcd.model.verdicts import NoVerdict, Urgency, Verdict
from omcd.rules.case import Conclusion, Rule, cannot_tell
from omcd.rules.phases import timers_of
from omcd.rules.session_case import RESUMING, SessionCase
from omcd.transcripts.fold import Ending, Halt, Thread

_KIND = "halt"


def _judge(case: SessionCase) -> Iterator[Conclusion]:
    main, phase, subject = case.session.main, case.stage.phase, case.subject(_KIND)
    if phase is Phase.UNKNOWN or (case.process and (main is None or phase is Phase.PAUSED)):
        yield cannot_tell(subject)
    elif main is None or main.halt is None:
        return
    elif not case.is_over(main.at, case.settings.grace):
        yield NoVerdict(subject, "an API error has only just ended its turn", is_undecided=True)
    elif case.process and phase in (Phase.HALTED, Phase.SCHEDULED):
        yield _of_live(case, main, main.halt)
    elif phase is Phase.GONE and main.is_headless:
        yield _of_headless(case, main, main.halt)


def _of_live(case: SessionCase, main: Thread, halt: Halt) -> Verdict:
    verdict, cause, resets_at = _verdict(case, main, halt), halt.cause, halt.resets_at
    if resets_at and halt.will_go_on:
        reset = clock_time(resets_at, case.now)
        if not case.has_lasted(_KIND, resets_at, case.settings.usage_limit_delay):
            return _can_wait(
                verdict, f"{case.title} is at its usage limit until {reset}, and then goes on"
            )
        message = f"{case.title} has not gone on, though its usage limit was reset at {reset}"
        verdict = replace(verdict, message=message)
    if (
        cause.passes
        and main.halts < case.settings.failed_ticks_threshold
        and timers_of(case, case.session)
    ):
        timer = min(
            filter(None, (each.due for each in timers_of(case, case.session))), default=None
        )
        if timer and not case.is_over(timer, case.settings.ended_threshold):
            return _can_wait(verdict, f"{verdict.message}, and its timer will try again")
    cure = "" if resets_at and resets_at < case.now else cause.cure
    steps = f"{cure}, then " if cure else ""
    return replace(verdict, advice=f'{steps}type "continue" {case.where}')


def _can_wait(verdict: Verdict, message: str) -> Verdict:
    return replace(verdict, message=message, level="info", urgency=Urgency.LOGGED)


def _of_headless(case: SessionCase, main: Thread, halt: Halt) -> Conclusion:
    subject = case.subject(_KIND)
    if case.is_over(main.at, case.settings.session_memory):
        return NoVerdict(subject, "it failed too long ago to report")
    runs = [
        run
        for run in case.facts.recent.values()
        if run.is_headless and run.first_folder == main.first_folder and run.path != main.path
    ]
    worked_at = [
        run.at for run in runs if run.last_words and run.ending in (Ending.REPLY, Ending.QUESTION)
    ]
    if any(at > main.at for at in worked_at):
        return NoVerdict(subject, "a later headless run in its folder has worked")
    # A job that runs every few minutes would else ring each time.
    is_repeat = any(
        run.halt
        and run.halt.reason is halt.reason
        and run.at < main.at
        and all(at < run.at for at in worked_at)
        for run in runs
    )
    return replace(
        _verdict(case, main, halt),
        advice=f"it was headless and has exited, so run it again, or resume it; {RESUMING}",
        command=case.resume_command,
        urgency=Urgency.SHOWN
        if is_repeat and subject not in case.memory.reported
        else Urgency.ALARM,
    )


def _verdict(case: SessionCase, main: Thread, halt: Halt) -> Verdict:
    status = f" (HTTP {halt.status})" if halt.status else ""
    story = f"was stopped by {halt.cause.story}{status} {span(case.now - main.at)} ago"
    if halt.resets_at:
        reset = clock_time(halt.resets_at, case.now)
        story += f", and will not go on by itself after the reset at {reset}"
    fields = {"status": halt.status, "resets_at": halt.resets_at and iso(halt.resets_at)}
    return case.verdict(
        _KIND,
        halt.reason,
        story,
        fields,
        detail=main.quote(halt),
        found_at=main.at + case.settings.grace,
        occasion=main.last_progress,
    )


RULES = [Rule("halts", (SessionHalted,), _judge)]
