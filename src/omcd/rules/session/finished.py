"""The end of a long turn, told once for each prompt. omcd does not claim that the task is done."""

from collections.abc import Iterator

from omcd.model.events import SessionFinished
from omcd.model.facts import Phase
from omcd.model.subjects import Subject
from omcd.model.verdicts import NoVerdict
from omcd.rules.phases import quiet_since
from omcd.rules.rule import Conclusion, Rule
from omcd.rules.session_case import SessionCase
from omcd.sessions.fold import Ending
from omcd.wording import iso, span


def _judge(case: SessionCase) -> Iterator[Conclusion]:
    main, process, settings = case.session.main, case.process, case.settings
    if main is None:
        told = (each for each in case.memory.logged if each.startswith(case.subject("finished")))
        yield from (
            NoVerdict(Subject(each), "its transcript cannot be read", case.session.hidden)
            for each in told
        )
        return
    if main.attended_at is None or case.worked <= settings.long_turn_threshold:
        return
    kind, since = f"finished {iso(main.attended_at)}", quiet_since(case.session) or main.at
    if process is None and case.is_over(since, settings.session_memory):
        return
    has_replied = main.ending in (Ending.REPLY, Ending.QUESTION, Ending.DENIAL)
    is_at_rest = case.stage.phase in (Phase.ENDED, Phase.GONE) and not main.continued_in
    is_resumed = process is not None and not process.began_before(main.at)
    # With a mode on, it is unfinished.
    if (
        is_resumed
        or (process and case.modes)
        or not (has_replied and is_at_rest and case.is_over(since, settings.ended_threshold))
    ):
        # An incident that is open stays so, or word from a background task would ring again.
        yield NoVerdict(case.subject(kind), "its long turn has not ended", is_undecided=True)
        return
    asks = main.ending is Ending.QUESTION
    needs_answer = asks and process is not None
    ended = f"ended {'on a question' if asks else 'its turn'} {span(case.now - main.at)} ago"
    background = (
        ", with commands still in the background" if process and process.status == "shell" else ""
    )
    yield case.verdict(
        kind,
        SessionFinished.QUESTION if asks else SessionFinished.REPLY,
        f"worked for {span(case.worked)}, and {ended}{background}",
        {"worked_seconds": int(case.worked.total_seconds())},
        level="warning" if needs_answer else "info",
        advice=f"answer {case.where}" if needs_answer else None,
        detail=main.quote(main.last_words),
        command=case.pane_command if process else case.resume_command,
        can_wait=not needs_answer,
        is_news=case.now - since < settings.news_age,
        headline="has a question" if asks else None,
    )


RULE = Rule("finished", (SessionFinished,), _judge)
