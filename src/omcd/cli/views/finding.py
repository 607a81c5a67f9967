"""Lays out a finding for the terminal: as a summary, or with its evidence and patch."""

from collections.abc import Iterator

from rich.text import Text

from omcd.base.errors import Refusal
from omcd.base.wording import count, short
from omcd.cli.output import diff_lines, line, wrapped
from omcd.config.settings import ReflectSettings
from omcd.host.values import as_record, as_time
from omcd.reflect.findings.finding import Finding, Status
from omcd.reflect.findings.patches import check_patch
from omcd.reflect.repository import Repository


def summary(finding: Finding, *news: str) -> Iterator[Text]:
    notes = [*news, finding.status.value, count(len(finding.sessions), "session")]
    notes += [f"last {seen.astimezone():%Y-%m-%d}"] if (seen := finding.time("last_seen")) else []
    notes += ["your draft" if finding.has_draft else "has a patch"] if finding.patch else []
    notes += [f"regression of {finding.regression_of}"] if finding.regression_of else []
    indent = len(finding.id) + 2
    yield from wrapped(0, (finding.id, "cyan"), "  ", (finding.title, "bold"), hang=indent)
    yield from wrapped(indent, (" · ".join(notes), "dim"))
    if finding.skips:
        deferred = f"deferred {finding.skips}\N{MULTIPLICATION SIGN} already"
        yield line(" " * indent, (deferred, "yellow"))


def quotes(finding: Finding, indent: int, at_most: int | None = None) -> Iterator[Text]:
    for place, quote in enumerate(finding.items("evidence")[:at_most]):
        origin = as_record(as_record(finding.record.get("evidence_from")).get(str(place)))
        at = as_time(origin.get("at"))
        note = f" ({at.astimezone():%b %d}, {short(str(origin.get('session')))})" if at else ""
        text = str(as_record(quote).get("quote", quote))
        yield from wrapped(indent, ("> ", "dim"), text, (note, "dim"), hang=2)


def details(finding: Finding, repository: Repository, settings: ReflectSettings) -> Iterator[Text]:
    yield from summary(finding)
    if finding.status is Status.CLOSED:
        notes = (as_record(each).get("note") for each in reversed(finding.items("history")))
        why_closed = str(next(filter(None, notes), "by hand"))
        yield from wrapped(0, ("Closed: ", "cyan"), why_closed, hang=2)
    yield line(("Evidence", "cyan"))
    yield from quotes(finding, 2)
    if why := finding.record.get("disputed"):
        yield from wrapped(0, ("The model disputes this: ", "yellow"), str(why), hang=2)
    if (patch := finding.patch) is None:
        yield line(("No patch yet", "cyan"))
        return
    yield line(("Patch", "cyan"))
    try:
        yield from diff_lines(check_patch(repository, patch, settings).diff(), 2)
    except Refusal as refusal:
        rows = [f"-{row}" for row in patch.old_text.splitlines()]
        rows += [f"+{row}" for row in patch.new_text.splitlines()]
        yield from diff_lines([patch.file, *rows], 2)
        if finding.is_undecided:
            yield from wrapped(2, (f"It cannot be applied: {refusal}", "yellow"))
