"""`omcd tell`: put a line in a live session's inbox."""

import os
from functools import partial
from typing import Annotated

import typer

from omcd.act.tell import tell as send_line
from omcd.base.errors import Failure
from omcd.base.wording import shell, short
from omcd.claude import has_taken
from omcd.cli.options import OneSession, read_settings
from omcd.cli.output import say
from omcd.host.clock import wait_for
from omcd.observe.snapshot import Snapshot
from omcd.queries.lookup import find_session
from omcd.rules.facts import SessionFacts
from omcd.rules.session_case import SessionCase


def tell(
    session: OneSession,
    text: Annotated[
        str, typer.Argument(metavar="TEXT", help="The model reads it as a peer's request.")
    ],
) -> None:
    snapshot = Snapshot(read_settings())
    found = snapshot.sessions[find_session(session, snapshot, ())]
    case = SessionCase(SessionFacts(found), snapshot.settings, snapshot.now)
    start = os.path.getsize(found.transcript) if found.transcript else 0
    action = send_line(case, text.strip())
    if found.transcript is None:
        say(
            f"sent to {case.title}; it keeps no transcript, so omcd cannot see whether it was taken"
        )
    elif wait_for(
        partial(has_taken, found.transcript, start, action.digest),
        snapshot.settings.tell_time_limit,
    ):
        say(("told ", "green"), f"{case.title}; it has taken the line")
    else:
        raise Failure(f"the line was sent, but {case.title} has not been seen to take it")
    if found.stopped_at or (case.process and case.process.pause):
        unpause = shell("omcd", "unpause", short(found.id))
        say(f"The brake is on, so it will make no call until {unpause}")
    elif case.process and case.process.is_at_prompt:
        say("It stands at a prompt, and reads the line only once that is answered.")
