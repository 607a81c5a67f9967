"""`omcd why`: explain one thing."""

from collections.abc import Iterator
from typing import Annotated

import typer
from rich.text import Text

from omcd.cli.options import AsJson, OnlyProjects, read_settings, resolve_named
from omcd.cli.output import (
    command_line,
    console,
    homely,
    line,
    paragraphs,
    print_json,
    show,
    wrapped,
)
from omcd.cli.progress import ProgressBar
from omcd.queries.activity import outcome_fields
from omcd.queries.lookup import explain_id
from omcd.queries.why import Explanation

_MUTED = "it is muted, so omcd will not notify you of it; omcd unmute lifts that"
_DISMISSED = "you dismissed this; its next trouble or turn will come as usual"


def why(
    given: Annotated[
        str,
        typer.Argument(
            metavar="ID",
            help="A session, its name, pane or folder; an agent, mode, team, TEAM/TASK or action.",
        ),
    ],
    projects: OnlyProjects = None,
    as_json: AsJson = False,
) -> None:
    named, settings = resolve_named(projects or ()), read_settings()
    with ProgressBar("Looking", settings.progress_delay):
        found = explain_id(given, named, settings)
    for position, explanation in enumerate(found):
        if as_json:
            record = explanation._asdict()
            left = outcome_fields(record.pop("outcome"))
            reply = record.pop("words").last_reply
            del record["is_reply_outdated"]
            print_json(record | left | {"last_reply": reply})
        else:
            show([line(), *story(explanation)] if position else story(explanation))


def story(explanation: Explanation) -> Iterator[Text]:
    """Lay out an explanation: first what a person needs to decide, then how omcd knows it."""
    title, project, evidence, rule, upcoming, command, advice, cause, *_ = explanation
    words = explanation.words
    place = f" in {homely(project)}" if project else ""
    yield from wrapped(0, (title, "bold"), (place, "dim"), hang=2)
    to_do = paragraphs([advice] if advice else [])
    to_do += command_line(2, command, project)
    to_do += paragraphs([_MUTED] if explanation.muted else [])
    to_do += paragraphs([_DISMISSED] if explanation.dismissed else [])
    outdated = ", before the last prompt" if explanation.is_reply_outdated else ""
    reply = []
    if words.last_reply:
        from omcd.cli.views.reply import reply_lines  # Markdown takes a while to import.

        reply = reply_lines(words.last_reply, console().width)
    parts = {
        "To do": to_do,
        "Cause": paragraphs(text for text in cause if text != f"> {words.last_words}"),
        f"Last reply{outdated}": reply,
        "Evidence": paragraphs(evidence),
        "Rule": paragraphs(rule),
        "Next": paragraphs(upcoming),
    }
    for heading, lines in parts.items():
        yield from [line((heading, "cyan")), *lines] if lines else ()
