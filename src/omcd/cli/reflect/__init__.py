"""The `omcd reflect` commands."""

import signal
import sys
from pathlib import Path
from typing import Annotated, Literal

import typer

from omcd.base.errors import Failure, Refusal
from omcd.cli.app import new_app
from omcd.cli.options import AsJson, read_settings, resolve_named
from omcd.cli.output import complain, event_echo, print_json, say, show, wrapped
from omcd.cli.progress import ProgressBar
from omcd.cli.reflect import skill
from omcd.cli.reflect.material import add_answer, list_material
from omcd.cli.reflect.review import Reviewer, walk
from omcd.cli.views.finding import summary
from omcd.reflect.analysers.prompt import SCHEMA, SYSTEM_PROMPT
from omcd.reflect.findings.finding import Patch
from omcd.reflect.ingest.pieces import FAILED, SAID
from omcd.reflect.night import reflect
from omcd.reflect.report import RunReport
from omcd.reflect.repository import Repository, with_stores
from omcd.reflect.run import Run
from omcd.store.audit import Audit

app = new_app()
app.add_typer(skill.app, name="skill")

ProjectOption = Annotated[
    Path | None,
    typer.Option("--project", metavar="DIR", help="The repository. By default, this one."),
]
FindingId = Annotated[str, typer.Argument(metavar="ID", help="A finding's id, or a unique prefix.")]


def _repository(project: Path | None) -> Repository:
    return Repository.at(resolve_named([project or "."])[0])


def _reviewers(project: Path | None) -> list[Reviewer]:
    """The reviewer of this repository or, outside one, those of all repositories."""
    settings, here = read_settings(), _repository(project)
    if project or here.checkout:
        return [Reviewer(here, settings.reflect)]
    # These modules are slow to import, and only needed outside a repository.
    from omcd.observe.discovery import Discovery
    from omcd.observe.snapshot import Snapshot

    snapshot = Snapshot(settings)
    folders = Discovery((), snapshot).reflected_folders()
    repositories = with_stores([here.top, *folders], snapshot.places.roots.checkout_of) or [here]
    return [Reviewer(each, settings.reflect, is_elsewhere=each != here) for each in repositories]


def _reviewer_of(project: Path | None, finding_id: str) -> Reviewer:
    reviewers = _reviewers(project)
    holders = [each for each in reviewers if len(reviewers) > 1 and each.has(finding_id)]
    if len(holders) > 1:
        raise Refusal(f"{finding_id} is in several repositories; give more of it, or --project")
    return (holders or reviewers)[0]


@app.command()
def run(
    project: ProjectOption = None,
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
) -> None:
    """Read new transcripts and update the findings."""
    settings = read_settings()
    chosen = settings.reflect.model_copy(update={"analyser": analyser or settings.reflect.analyser})
    settings = settings.model_copy(update={"reflect": chosen})
    folder = resolve_named([transcripts])[0] if transcripts else None
    repository = _repository(project)
    with ProgressBar("Reflecting") as bar:
        if dry_run:
            report = Run(repository, settings, dry_run=True).perform(folder, bar.show)
        else:
            # `claude -p` has its own process session and gets no signal, so unwind to end it.
            signal.signal(signal.SIGTERM, signal.default_int_handler)
            audit = Audit(event_echo(as_json) if as_json else None)
            report = reflect(repository, settings, audit, folder, bar.show)
    # The skill runs `--analyser rules`, and its model must not follow advice meant for a person.
    _print_report(report, as_json, with_advice=analyser != "rules")
    if dry_run:
        _print_requests(report, as_json, is_model=chosen.analyser == "claude")
    if report.model and report.model.failure:
        raise Failure(report.model.failure)


def _print_report(report: RunReport, as_json: bool, with_advice: bool) -> None:
    if as_json:
        for warning in (*report.warnings, *report.coverage.not_read):
            complain(warning)
        return
    for row in report.lines(with_advice=with_advice):
        if row.startswith("#"):
            say((row.lstrip("# "), "bold"))
        elif sys.stdout.isatty():
            show(wrapped(0, row, hang=2))
        else:
            say(row)


def _print_requests(report: RunReport, as_json: bool, is_model: bool) -> None:
    if as_json:
        for request in report.requests:
            print_json({"system_prompt": SYSTEM_PROMPT, "schema": SCHEMA, "input": request})
        print_json({"dry_run": True, "requests": len(report.requests), **report.counts()})
        return
    for number, request in enumerate(report.requests, 1):
        say()
        say((f"Request {number} of {len(report.requests)}", "bold"))
        for row in f"{SYSTEM_PROMPT if number == 1 else ''}\n{request}".strip().split("\n"):
            say(row)
    unsent = "" if is_model else " The rules analyser never sends any."
    say(("Dry run: nothing was stored, and no request was sent." + unsent, "bold"))


Page = Annotated[
    int | None,
    typer.Option(metavar="N", min=1, help="Only this page, which fits in a model's tool output."),
]


@app.command()
def said(project: ProjectOption = None, page: Page = None, as_json: AsJson = False) -> None:
    """List each sentence that people typed, with its id and its sessions."""
    list_material(_repository(project), read_settings(), SAID, page, as_json)


@app.command()
def failed(project: ProjectOption = None, page: Page = None, as_json: AsJson = False) -> None:
    """List the calls that failed, with their ids and what worked next."""
    list_material(_repository(project), read_settings(), FAILED, page, as_json)


@app.command()
def add(
    file: Annotated[
        str, typer.Argument(metavar="FILE", help="The answer, as JSON. - is standard input.")
    ] = "-",
    project: ProjectOption = None,
    as_json: AsJson = False,
) -> None:
    """Turn an answer that names ids of `said` and `failed` into findings."""
    add_answer(_repository(project), read_settings(), file, as_json)


@app.command(name="list")
def list_findings(
    project: ProjectOption = None,
    everything: Annotated[bool, typer.Option("--all", help="Not only the open ones.")] = False,
    as_json: AsJson = False,
) -> None:
    """List the open findings, best first."""
    has_any = False
    for reviewer in _reviewers(project):
        findings = reviewer.findings(everything=everything)
        has_any |= bool(findings)
        if findings and not as_json:
            reviewer.say_where()
        for finding in findings:
            if as_json:
                print_json(reviewer.record_of(finding))
            else:
                show(summary(finding))
    if not has_any and not as_json:
        say("No findings." if everything else "No open findings.")


@app.command(name="show")
def show_finding(
    finding_id: FindingId, project: ProjectOption = None, as_json: AsJson = False
) -> None:
    """Show a finding's evidence and patch."""
    reviewer = _reviewer_of(project, finding_id)
    finding = reviewer.stored().find(finding_id)
    if as_json:
        print_json(reviewer.record_of(finding))
    else:
        reviewer.show(finding)


@app.command()
def review(project: ProjectOption = None) -> None:
    """Go through the open findings, one by one."""
    walk(_reviewers(project))


@app.command()
def apply(finding_id: FindingId, project: ProjectOption = None) -> None:
    """Apply a finding's patch, and commit that one file."""
    _reviewer_of(project, finding_id).apply(finding_id)


@app.command()
def reject(
    finding_id: FindingId,
    reason: Annotated[
        str | None, typer.Option(metavar="TEXT", help="Kept in the finding's history.")
    ] = None,
    project: ProjectOption = None,
) -> None:
    """Never raise this pattern again."""
    _reviewer_of(project, finding_id).reject(finding_id, reason)


@app.command()
def skip(finding_id: FindingId, project: ProjectOption = None) -> None:
    """Leave a finding open for another day."""
    _reviewer_of(project, finding_id).skip(finding_id)


@app.command(name="set-patch")
def set_patch(
    finding_id: FindingId,
    file: Annotated[
        str, typer.Option(metavar="FILE", help="An instruction file, from the top of the checkout.")
    ],
    new_text: Annotated[
        str, typer.Option(metavar="TEXT", help="What takes the place of the old text.")
    ],
    old_text: Annotated[
        str, typer.Option(metavar="TEXT", help="Occurs exactly once. Empty means append.")
    ] = "",
    project: ProjectOption = None,
) -> None:
    """Draft a finding's patch yourself."""
    patch = Patch(file, old_text, new_text)
    _reviewer_of(project, finding_id).set_patch(finding_id, patch)
