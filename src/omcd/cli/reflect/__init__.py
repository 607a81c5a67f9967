"""The `omcd reflect` commands."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from omcd.cli.options import AsJson, Config, new_app, settings_of
from omcd.cli.output import print_json, say, show
from omcd.cli.reflect.finding_view import summary
from omcd.cli.reflect.review import Reviewer
from omcd.cli.reflect.running import preview, run_by_hand
from omcd.reflect.findings.finding import Patch
from omcd.reflect.repository import Repository
from omcd.sweep.discover import resolve_named

app = new_app("Find repeated mistakes, and review the fixes.")

ProjectOption = Annotated[Path, typer.Option("--project", metavar="DIR", help="The repository.")]
FindingId = Annotated[str, typer.Argument(metavar="ID", help="A finding's id, or a unique prefix.")]
_HERE = Path()


def _reviewer(context: typer.Context, project: Path, config: Path | None) -> Reviewer:
    repository = Repository.at(resolve_named([project])[0])
    return Reviewer(repository, settings_of(context, config).reflect)


@app.command()
def run(
    context: typer.Context,
    project: ProjectOption = _HERE,
    transcripts: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Read every transcript under DIR as this project's."),
    ] = None,
    analyser: Annotated[
        Literal["rules", "claude"] | None, typer.Option(help="Override reflect.analyser.")
    ] = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Show what would be sent, and store nothing.")
    ] = False,
    as_json: AsJson = False,
    config: Config = None,
) -> None:
    """Read new transcripts and update the findings."""
    settings = settings_of(context, config)
    chosen = settings.reflect.model_copy(update={"analyser": analyser or settings.reflect.analyser})
    settings = settings.model_copy(update={"reflect": chosen})
    repository = Repository.at(resolve_named([project])[0])
    folder = resolve_named([transcripts])[0] if transcripts else None
    (preview if dry_run else run_by_hand)(repository, settings, folder, as_json)


@app.command(name="list")
def list_findings(
    context: typer.Context,
    project: ProjectOption = _HERE,
    everything: Annotated[bool, typer.Option("--all", help="Not only the open ones.")] = False,
    as_json: AsJson = False,
    config: Config = None,
) -> None:
    """List the open findings, best first."""
    findings = _reviewer(context, project, config).findings(everything=everything)
    for finding in findings:
        if as_json:
            print_json(dict(finding.record))
        else:
            show(summary(finding))
    if not findings and not as_json:
        say("No findings." if everything else "No open findings.")


@app.command(name="show")
def show_finding(
    context: typer.Context,
    finding_id: FindingId,
    project: ProjectOption = _HERE,
    as_json: AsJson = False,
    config: Config = None,
) -> None:
    """Show a finding's evidence and patch."""
    reviewer = _reviewer(context, project, config)
    finding = reviewer.find(finding_id)
    if as_json:
        print_json(dict(finding.record))
    else:
        reviewer.show(finding)


@app.command()
def review(context: typer.Context, project: ProjectOption = _HERE, config: Config = None) -> None:
    """Go through the open findings, one by one."""
    _reviewer(context, project, config).walk()


@app.command()
def apply(
    context: typer.Context,
    finding_id: FindingId,
    project: ProjectOption = _HERE,
    config: Config = None,
) -> None:
    """Apply a finding's patch, and commit that one file."""
    _reviewer(context, project, config).apply(finding_id)


@app.command()
def reject(
    context: typer.Context,
    finding_id: FindingId,
    reason: Annotated[str | None, typer.Option(help="Kept in the finding's history.")] = None,
    project: ProjectOption = _HERE,
    config: Config = None,
) -> None:
    """Never raise this pattern again."""
    _reviewer(context, project, config).reject(finding_id, reason)


@app.command()
def skip(
    context: typer.Context,
    finding_id: FindingId,
    project: ProjectOption = _HERE,
    config: Config = None,
) -> None:
    """Leave a finding open for another day."""
    _reviewer(context, project, config).skip(finding_id)


@app.command(name="set-patch")
def set_patch(
    context: typer.Context,
    finding_id: FindingId,
    file: Annotated[str, typer.Option(help="An instruction file, from the top of the checkout.")],
    new_text: Annotated[str, typer.Option(help="What takes the place of the old text.")],
    old_text: Annotated[str, typer.Option(help="Occurs exactly once. Empty means append.")] = "",
    project: ProjectOption = _HERE,
    config: Config = None,
) -> None:
    """Draft a finding's patch yourself."""
    reviewer = _reviewer(context, project, config)
    reviewer.show(reviewer.set_patch(finding_id, Patch(file, old_text, new_text)))
