"""`omcd tell`: put a message in a live session's inbox."""

import os
from functools import partial
from typing import Annotated

import typer

from omcd.act.actor import actor_of_command, place_of
from omcd.base.errors import Failure, Refusal
from omcd.base.wording import shell, short
from omcd.claude.inbox import MAX_MESSAGE_BYTES, has_taken, inbox_record
from omcd.cli.options import OneSession, read_settings
from omcd.cli.output import say
from omcd.host.clock import wait_for
from omcd.model.events import SessionTold
from omcd.model.verdicts import Tell
from omcd.observe.snapshot import Snapshot
from omcd.queries.lookup import find_session
from omcd.rules.facts import SessionFacts
from omcd.rules.session_context import SessionContext
from omcd.store.audit import Audit
from omcd.store.journal import Action


def tell(
    session: OneSession,
    text: Annotated[
        str, typer.Argument(metavar="TEXT", help="The model reads it as a peer's request.")
    ],
) -> None:
    snapshot = Snapshot(read_settings())
    found = snapshot.sessions[find_session(session, snapshot, ())]
    ctx = SessionContext(SessionFacts(found), snapshot.settings, snapshot.now)
    start = os.path.getsize(found.transcript) if found.transcript else 0
    action = _send_message(ctx, text.strip())
    if found.transcript is None:
        say(f"sent to {ctx.title}; it keeps no transcript, so omcd cannot see whether it was taken")
    elif wait_for(
        partial(has_taken, found.transcript, start, action.digest),
        snapshot.settings.tell_time_limit,
    ):
        say(("told ", "green"), f"{ctx.title}; it has taken the line")
    else:
        raise Failure(f"the line was sent, but {ctx.title} has not been seen to take it")
    if found.stopped_at or (ctx.process and ctx.process.pause):
        unpause = shell("omcd", "unpause", short(found.id))
        say(f"The brake is on, so it will make no call until {unpause}")
    elif ctx.process and ctx.process.is_at_prompt:
        say("It stands at a prompt, and reads the line only once that is answered.")


def _send_message(ctx: SessionContext, text: str) -> Action:
    session, process = ctx.session, ctx.process
    if not text:
        raise Refusal("there is nothing to tell")
    if len(inbox_record(text)) > MAX_MESSAGE_BYTES:
        raise Refusal(
            f"a line may have {MAX_MESSAGE_BYTES:,} bytes; put more in a file, and name that"
        )
    if process is None or session.why_no_messages:
        raise Refusal(f"nothing was sent to {ctx.title}, since {session.why_no_messages}")
    fields, change = {"pid": process.pid}, Tell(process, text)
    verdict = ctx.verdict(
        "tell",
        SessionTold.REQUESTED,
        "was to be told something",
        fields,
        change=change,
        level="info",
        command=None,
    )
    with actor_of_command(Audit(), ctx.settings) as actor:
        try:
            return actor.make(place_of(ctx), [verdict])[0]
        except Failure as failure:
            raise Failure(f"nothing was sent to {ctx.title}: {failure}") from None
