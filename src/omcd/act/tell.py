"""`omcd tell`: one line, on the user's word."""

from omcd.act.actor import actor_of_command, place_of
from omcd.base.errors import Failure, Refusal
from omcd.claude import MAX_LINE_BYTES, line_for
from omcd.model.events import SessionTold
from omcd.model.verdicts import Tell
from omcd.rules.session_case import SessionCase
from omcd.store.audit import Audit
from omcd.store.journal import Action


def tell(case: SessionCase, text: str) -> Action:
    session, process = case.session, case.process
    if not text:
        raise Refusal("there is nothing to tell")
    if len(line_for(text)) > MAX_LINE_BYTES:
        raise Refusal(
            f"a line may have {MAX_LINE_BYTES:,} bytes; put more in a file, and name that"
        )
    if process is None or session.against_lines:
        raise Refusal(f"nothing was sent to {case.title}, since {session.against_lines}")
    fields, change = {"pid": process.pid}, Tell(process, text)
    verdict = case.verdict(
        "tell",
        SessionTold.REQUESTED,
        "was to be told something",
        fields,
        change=change,
        level="info",
        command=None,
    )
    with actor_of_command(Audit(), case.settings) as actor:
        try:
            return actor.make(place_of(case), [verdict])[0]
        except Failure as failure:
            raise Failure(f"nothing was sent to {case.title}: {failure}") from None
