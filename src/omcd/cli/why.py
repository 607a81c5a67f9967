"""`omcd why`: explain one thing."""

from collections.abc import Iterator
from typing import Annotated

import typer
from rich.text import Text

from omcd.cli.options import AsJson, OnlyProjects, read_settings, resolve_named
from omcd.cli.output import command_line, homely, line, paragraphs, print_json, say, show, wrapped
from omcd.cli.progress import ProgressBar
from omcd.queries.activity import outcome_fields
from omcd.queries.lookup import explain_id
from omcd.queries.why import Explanation
from omcd.rules.outcome import Outcome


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
            left = outcome_fields(record.pop("outcome") or Outcome())
            print_json(record | left)
            continue
        if position:
            say()
        show(story(explanation))


def story(explanation: Explanation) -> Iterator[Text]:
    title, project, evidence, rule, upcoming, command, advice, cause, *_ = explanation
    yield from wrapped(
        0, (title, "bold"), (f" in {homely(project)}" if project else "", "dim"), hang=2
    )
    for heading, rows in (
        ("Cause", cause),
        ("Evidence", evidence),
        ("Rule", rule),
        ("Next", upcoming),
    ):
        if rows:
            yield line((heading, "cyan"))
            yield from paragraphs(rows)
    yield line(("To do", "cyan"))
    yield from wrapped(2, advice, hang=2) if advice else ()
    yield from command_line(2, command, project) if command else ()
