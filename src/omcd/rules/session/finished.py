"""The end of a long turn, told once for each prompt. omcd does not claim that the task is done."""

from collections.abc import Iterator
from dataclasses import replace
from datetime import datetime

from omcd.base.wording import iso, span
from omcd.model.events import SessionFinished
from omcd.model.facts import Phase, ProcessStatus
from omcd.model.subjects import Subject
from omcd.model.verdicts import NoVerdict, Urgency, Verdict
from omcd.rules.case import Conclusion, Rule
from omcd.rules.phases import quiet_since
from omcd.rules.session_case import SessionCase
from omcd.transcripts.fold import Ending, Thread


def _judge(case: SessionCase) -> Iterator[Conclusion]:
    main, settings = case.session.main, case.settings
    if main is None:
        told = (each for each in case.memory.logged if each.startswith(case.subject("finished")))
        yield from (
            NoVerdict(Subject(each), "its transcript cannot be read", case.session.hidden)
            for each in told
        )
        return
    if main.attended_at is None or case.worked <= settings.long_turn_threshold:
        return
    kind = f"finished {iso(main.attended_at)}"
    since = quiet_since(case.session) or main.at
    if case.process is None and case.is_over(since, settings.session_memory):
        return
    if _has_ended(case, main) and case.is_over(since, settings.ended_threshold):
        yield _verdict(case, main, kind, since)
    else:
        # An incident that is open stays so, or word from a background task would ring again.
        yield NoVerdict(case.subject(kind), "its long turn has not ended", is_undecided=True)


def _has_ended(case: SessionCase, main: Thread) -> bool:
    process = case.process
    # With a mode on, it is unfinished. One that has been resumed has a person at it.
    if process and (case.modes or not process.began_before(main.at)):
        return False
    is_at_rest = case.stage.phase in (Phase.ENDED, Phase.GONE) and not main.continued_in
    return is_at_rest and main.ending in (Ending.REPLY, Ending.QUESTION, Ending.DENIAL)


def _verdict(case: SessionCase, main: Thread, kind: str, since: datetime) -> Verdict:
    process = case.process
    asks = main.ending is Ending.QUESTION
    ended = f"ended {'on a question' if asks else 'its turn'} {span(case.now - main.at)} ago"
    if process and process.status is ProcessStatus.IN_BACKGROUND:
        ended += ", with commands still in the background"
    verdict = case.verdict(
        kind,
        SessionFinished.QUESTION if asks else SessionFinished.REPLY,
        f"worked for {span(case.worked)}, and {ended}",
        {"worked_seconds": int(case.worked.total_seconds())},
        detail=main.quote(main.last_words),
        command=case.pane_command if process else case.resume_command,
        headline="has a question" if asks else None,
    )
    if asks and process:
        return replace(verdict, advice=f"answer {case.where}")
    is_news = case.now - since < case.settings.news_age
    return replace(verdict, level="info", urgency=Urgency.NEWS if is_news else Urgency.LOGGED)


RULES = [Rule("finished", (SessionFinished,), _judge)]
