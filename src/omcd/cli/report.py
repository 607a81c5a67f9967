"""`omcd report`: lays out what each session did and cost, for the terminal or as JSON."""

import os
import sys
from collections.abc import Iterable, Iterator, Sequence
from datetime import UTC, datetime
from functools import partial
from itertools import accumulate, chain, groupby
from pathlib import Path
from typing import Annotated

import typer
from rich.text import Text

from omcd.base.wording import clock_time, count, dollars, iso, listing, price_note, rounded, shell
from omcd.cli.options import AsJson, OnlyProjects, Since, parse_since, read_settings, resolve_named
from omcd.cli.output import (
    command_line,
    console,
    homely,
    line,
    paragraphs,
    print_json,
    say,
    section,
    show,
    wrapped,
)
from omcd.cli.progress import ProgressBar
from omcd.cli.views.rows import has_several, quota_lines, quota_records
from omcd.config.settings import Settings
from omcd.host.git import find_checkout, worktrees
from omcd.host.mounts import silent_mount
from omcd.model.spend import Cost
from omcd.programs import OMC_RUNNER, OTHER_PROGRAMS
from omcd.queries.activity import check_line, outcome_fields
from omcd.queries.report import DEFAULT_PERIOD, Grade, Report, SessionReport, take_report
from omcd.queries.timeline import Activity
from omcd.store.audit import AuditEvent
from omcd.store.seen import known_accounts
from omcd.transcripts.catch_up import Unread
from omcd.transcripts.checks import CheckResult

_JSON_STRIP_CELLS = 72
_LONGEST_NAME = 30
_USUAL_RESULT = len("needs you, tests fail")
_NARROWEST_COLUMN = 10
_GAP = "  "
_DEEDS_SHOWN = 8
_MARKS = {
    Activity.WORKED: ("█", "green"),
    Activity.WAITED: ("▒", "yellow"),
    Activity.HALTED: ("x", "red"),
    Activity.IDLE: ("·", "dim"),
}
_STYLES = {
    Grade.NEEDS_YOU: "bold red",
    Grade.FAILED: "red",
    Grade.UNSETTLED: "yellow",
    Grade.WORKING: "green",
    Grade.ENDED: "",
    Grade.PASSED: "green",
}


def report(
    since: Since = None,
    projects: OnlyProjects = None,
    account: Annotated[
        str | None,
        typer.Option(
            metavar="DIR", help="Only this config folder, or `all`. By default CLAUDE_CONFIG_DIR."
        ),
    ] = None,
    full: Annotated[
        bool, typer.Option("--full", help="Give the details of every session.")
    ] = False,
    html: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write the report as one web page.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    now, named = datetime.now(UTC), _with_worktrees(resolve_named(projects or ()))
    earliest = parse_since(since, now) if since else now - DEFAULT_PERIOD
    settings = read_settings()
    cores = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
    with ProgressBar("Reading transcripts", settings.progress_delay) as bar:
        track = partial(_with_progress, bar)
        taken = take_report(earliest, named, _accounts(account, settings), settings, track, cores)
    if html:
        from omcd.cli.views.page import write_page  # Only the page needs Jinja.

        quotas = [each.plain for each in quota_lines(taken.quotas, taken.now, taken.accounts)]
        write_page(html, taken, quotas, list(_notes(taken)))
    if as_json:
        for record in _records(taken):
            print_json(record)
    elif html:
        say(f"The report is in {homely(str(html.absolute()))}")
    else:
        show(_render(taken, full))


def _with_worktrees(folders: Sequence[str]) -> list[str]:
    """The folders, and the linked worktrees of each that lies in a repository's main checkout."""
    checkouts = filter(None, map(find_checkout, folders))
    linked = (top for each in checkouts if each.top == each.main_top for top in worktrees(each)[1:])
    return [*folders, *(top for top in linked if not silent_mount(top))]


def _accounts(given: str | None, settings: Settings) -> Sequence[str]:
    """The accounts to report on, or none for all. CLAUDE_CONFIG_DIR leaves other programs' in."""
    if given:
        return [] if given == "all" else resolve_named([os.path.expanduser(given)])
    if chosen := OMC_RUNNER.chosen_folder():
        return [chosen, *(account.folder for account in known_accounts(settings, OTHER_PROGRAMS))]
    return []


def _with_progress(bar: ProgressBar, files: Sequence[Unread]) -> Iterator[Unread]:
    size = sum(file.size for file in files)
    for file, done in zip(files, accumulate(file.size for file in files), strict=True):
        yield file
        bar.show(done, size)


def _amounts(cost: Cost) -> str:
    return f"{rounded(cost.tokens)} tokens · {dollars(cost.usd, cost.is_estimated)}"


def _render(taken: Report, is_full: bool) -> Iterator[Text]:
    began, needy = clock_time(taken.since, taken.now), taken.tally[Grade.NEEDS_YOU]
    needs = f", {needy:,} in need of you" if needy else ""
    summary = f": {count(len(taken.sessions), 'session')}{needs} · {_amounts(taken.cost)}"
    yield from wrapped(0, (f"Since {began}", "bold"), summary, hang=2)
    yield from _table(taken) if taken.sessions else ()
    for session in taken.sessions:
        went_wrong = session.grade in (Grade.NEEDS_YOU, Grade.FAILED) or session.put_back
        is_left_open = session.row.outcome.left_open or session.state == "unfinished"
        has_news = (is_left_open or session.was_long) and session.grade is not Grade.WORKING
        if is_full or went_wrong or has_news:
            yield Text()
            yield from _session(session, _origin(session, taken), is_full)
    yield from section("Also needs you", "bold red", _events(taken.other_trouble))
    yield from section("What omcd did", "bold", _deeds(taken))
    yield from section("New findings", "bold", _findings(taken))
    yield from section("Could not be seen", "bold yellow", paragraphs(taken.unseen))
    yield Text()
    yield from quota_lines(taken.quotas, taken.now, taken.accounts)
    for note in _notes(taken):
        yield from wrapped(0, (note, "dim"))


def _notes(taken: Report) -> Iterator[str]:
    yield price_note(taken.cost.is_estimated)
    if 0 < len(taken.only_accounts) < len(taken.accounts):
        folders = listing(list(map(homely, taken.only_accounts)))
        yield f"This is only {folders}; --account all shows every account."
    if not taken.is_daemon_running:
        yield "The daemon is not running, so past permission prompts may not show."


def _table(taken: Report) -> Iterator[Text]:
    sessions, width = taken.sessions, console().width
    names = [line((each.row.label, "bold")) for each in sessions]
    projects = [line((os.path.basename(each.row.project or ""), "dim")) for each in sessions]
    tasks = [line(each.words.task or each.words.title or "") for each in sessions]
    results = [line((", ".join(each.result), _STYLES[each.grade])) for each in sessions]
    costs = [dollars(each.cost.usd, each.cost.is_estimated) for each in sessions]
    cost_width = max(map(len, costs))
    room = width - len(_GAP) - cost_width

    def take(title: str, cells: Sequence[Text], most: int) -> int:
        """Give a column the width that it needs, as far as the earlier ones have left any."""
        nonlocal room
        needed = max(len(title), *(cell.cell_len for cell in cells))
        given = min(needed, most, room - len(_GAP))
        given = given if given >= min(needed, len(title)) else 0
        room -= given + len(_GAP) if given else 0
        return given

    name_width = take("session", names, _LONGEST_NAME)
    result_width = take("result", results, max(width // 4, _USUAL_RESULT))
    has_projects = len({each.row.project for each in sessions} - {None}) > 1
    project_width = take("project", projects, width // 6) if has_projects else 0
    half = room // 2 - len(_GAP)
    strip_width = half if half >= _NARROWEST_COLUMN else 0
    room -= strip_width + len(_GAP) if strip_width else 0
    task_width = room - len(_GAP) if room - len(_GAP) >= _NARROWEST_COLUMN else 0
    widths = (name_width, project_width, task_width, strip_width, result_width)

    def row(*cells: Text, cost: str = "") -> Text:
        shown = [(cell, size) for cell, size in zip(cells, widths, strict=True) if size]
        for cell, size in shown:
            cell.truncate(size, overflow="ellipsis", pad=True)
        price = Text(cost.rjust(cost_width))
        joined = Text(_GAP).join([Text(), *(cell for cell, _ in shown), price])
        joined.rstrip()
        return joined

    axis = f"{taken.since.astimezone():%H:%M}".ljust(strip_width - 3) + "now"
    yield Text()
    yield row(*(line((title, "dim")) for title in ("session", "project", "task", axis, "result")))
    strips = (_strip(taken.strip(each, strip_width or 1)) for each in sessions)
    for cost, *cells in zip(costs, names, projects, tasks, strips, results, strict=True):
        yield row(*cells, cost=cost)
    if strip_width:
        keys = ((mark, (f" {each.name.lower()}  ", "dim")) for each, mark in _MARKS.items())
        yield from wrapped(2, *chain.from_iterable(keys))


def _strip(activities: Iterable[Activity]) -> Text:
    runs = ((_MARKS[activity], len(list(cells))) for activity, cells in groupby(activities))
    return Text.assemble(*((mark * length, style) for (mark, style), length in runs))


def _origin(session: SessionReport, taken: Report) -> str:
    """A session's account or program, if the report has sessions of others too."""
    account = session.row.account
    if not taken.only_accounts and has_several(taken.accounts, account.program):
        return f" · {homely(account.folder)}" if account.folder else ""
    is_mixed = any(other.row.account.program != account.program for other in taken.sessions)
    return f" · {account.program}" if is_mixed else ""


def _session(session: SessionReport, origin: str, is_full: bool) -> Iterator[Text]:
    row, words = session.row, session.words
    branch = f" ({row.session.branch})" if row.session.branch else ""
    place = f"  {homely(row.project)}{branch}" if row.project else ""
    yield from wrapped(0, (row.session.title, "bold"), (place + origin, "dim"), hang=2)
    if words.task:
        task = line(f"  > {words.task}")
        task.truncate(console().width, overflow="ellipsis")
        yield task
    yield from wrapped(2, (session.outcome, _STYLES[session.grade]), hang=2)
    if words.last_reply and row.ending and not row.is_reply_outdated:
        from omcd.cli.views.reply import gist_lines  # Markdown takes a while to import.

        yield from gist_lines(words.last_reply)
    shows_check = is_full or session.was_long or row.outcome.check is CheckResult.FAILED
    if shows_check and (check := check_line(row.outcome)):
        yield from wrapped(2, check, hang=2)
    facts = session.work
    if is_full:
        facts += [count(len(session.agents), "agent")] if session.agents else []
        facts.append(_amounts(session.cost))
    yield from wrapped(2, " · ".join(facts), hang=2) if facts else ()
    yield from command_line(2, session.command, row.project)


def _events(events: Iterable[AuditEvent]) -> Iterator[Text]:
    for event in events:
        yield from wrapped(2, str(event.get("message")), hang=2)
        yield from command_line(4, event.get("command"), event.get("project"))


def _deeds(taken: Report) -> Iterator[Text]:
    for at, sentence, command in taken.deeds[-_DEEDS_SHOWN:]:
        yield from wrapped(2, (f"{clock_time(at, taken.now)} ", "dim"), sentence, hang=2)
        yield from command_line(4, command)
    if len(taken.deeds) > _DEEDS_SHOWN:
        yield line(f"  and {len(taken.deeds) - _DEEDS_SHOWN:,} before these")
        yield from command_line(4, shell("omcd", "log", "--since", iso(taken.since)))


def _findings(taken: Report) -> Iterator[Text]:
    for project, found in taken.findings.items():
        yield from paragraphs(finding.title for finding in found)
        yield from command_line(4, shell("omcd", "reflect", "review", "--project", project))


def _fields(cost: Cost) -> dict[str, object]:
    return {"tokens": cost.tokens, "cost_usd": round(cost.usd, 10), "estimated": cost.is_estimated}


def _records(taken: Report) -> Iterator[dict[str, object]]:
    for session in taken.sessions:
        yield {
            "section": "session",
            "session_id": session.row.session.id,
            "account": session.row.account.folder or None,
            "program": session.row.account.program,
            "name": session.row.session.name,
            "project": session.row.project,
            "branch": session.row.session.branch,
            "phase": session.row.phase,
            **session.words._asdict(),
            "ending": session.row.ending,
            **outcome_fields(session.row.outcome),
            "put_back": session.put_back,
            "files_changed": session.files_changed,
            **session.git._asdict(),
            "pull_requests": session.pull_requests,
            "state": session.state,
            "outcome": session.outcome,
            "strip": _strip(taken.strip(session, _JSON_STRIP_CELLS)).plain,
            **_fields(session.cost),
            "agents": {agent: _fields(cost) for agent, cost in session.agents.items()},
            "models": {model: _fields(cost) for model, cost in session.by_model.items()},
            "command": session.command,
        }
    yield from ({"section": "attention", **event} for event in taken.other_trouble)
    yield from ({"section": "action", **event} for event in taken.actions)
    for project, found in taken.findings.items():
        for each in found:
            yield {"section": "finding", "project": project, "id": each.id, "title": each.title}
    yield from quota_records(taken.quotas)
    yield {
        "section": "summary",
        "since": iso(taken.since),
        "sessions": len(taken.sessions),
        **_fields(taken.cost),
        "unseen": taken.unseen,
        "note": price_note(taken.cost.is_estimated),
    }
