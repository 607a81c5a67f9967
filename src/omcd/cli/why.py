"""`omcd why`: explain one thing."""

from typing import Annotated

import typer

from omcd.cli.options import AsJson, Config, OnlyProjects, new_app, settings_of
from omcd.cli.output import command_line, homely, print_json, say, show, wrapped
from omcd.queries.lookup import explain_id
from omcd.sweep.discover import resolve_named

app = new_app()


@app.command()
def why(
    context: typer.Context,
    given: Annotated[
        str, typer.Argument(metavar="ID", help="A session, agent, mode, TEAM/TASK or action.")
    ],
    projects: OnlyProjects = None,
    as_json: AsJson = False,
    config: Config = None,
) -> None:
    """Show the evidence, the rule, and what comes next."""
    found = explain_id(given, resolve_named(projects or ()), settings_of(context, config))
    for position, explanation in enumerate(found):
        if as_json:
            print_json(explanation._asdict())
            continue
        if position:
            say()
        title, project, evidence, rule, upcoming, command = explanation
        show(wrapped(0, (title, "bold"), (f" in {homely(project)}", "dim"), hang=2))
        for heading, rows in (("Evidence", evidence), ("Rule", rule), ("Next", upcoming)):
            say((heading, "cyan"))
            show(text for row in rows or ["none"] for text in wrapped(2, row, hang=2))
        if command:
            show(command_line(2, command, project))
