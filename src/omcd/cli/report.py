"""`omcd report`: the morning after."""

import os
from collections.abc import Iterable, Iterator, Sequence
from datetime import UTC, datetime
from functools import partial
from itertools import accumulate, groupby
from typing import Annotated

import typer
from rich.text import Text

from omcd.base.wording import (
    clock_time,
    count,
    dollars,
    iso,
    listing,
    price_note,
    rounded,
    shell,
    short,
)
from omcd.cli.options import AsJson, OnlyProjects, Since, parse_since, read_settings, resolve_named
from omcd.cli.output import (
    Piece,
    columns,
    command_line,
    console,
    homely,
    line,
    paragraphs,
    print_json,
    section,
    shares,
    show,
    wrapped,
)
from omcd.cli.progress import ProgressBar
from omcd.cli.views.rows import has_several, quota_lines, quota_records
from omcd.config.settings import Settings
from omcd.model.spend import Cost
from omcd.programs import OMC_RUNNER, OTHER_PROGRAMS
from omcd.queries.activity import check_line, outcome_fields
from omcd.queries.report import DEFAULT_PERIOD, STRIP_CELLS, Report, SessionReport, take_report
from omcd.queries.timeline import Activity
from omcd.store.audit import AuditEvent
from omcd.store.seen import known_accounts
from omcd.transcripts.catch_up import Unread
from omcd.transcripts.checks import CheckResult
from omcd.transcripts.thread import Ending

_WEIGHTS = (3, 6, 6, 6)  # Of the name, the task, the strip and the ending.
_ACTIONS_SHOWN = 8
_MARKS = {
    Activity.WORKED: ("█", "green"),
    Activity.WAITED: ("▒", "yellow"),
    Activity.HALTED: ("x", "red"),
    Activity.IDLE: ("·", "dim"),
}
_STATE_STYLES = {
    "needs_you": "bold red",
    "failed": "red",
    "unfinished": "yellow",
    "working": "green",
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
    as_json: AsJson = False,
) -> None:
    now, named = datetime.now(UTC), resolve_named(projects or ())
    earliest = parse_since(since, now) if since else now - DEFAULT_PERIOD
    cells = STRIP_CELLS if as_json else shares(console().width, *_WEIGHTS)[2]
    settings = read_settings()
    with ProgressBar("Reading transcripts", settings.progress_delay) as bar:
        track = partial(_with_progress, bar)
        taken = take_report(earliest, named, _accounts(account, settings), settings, track, cells)
    if as_json:
        for record in _records(taken):
            print_json(record)
    else:
        show(_render(taken, full))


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
    began = clock_time(taken.since, taken.now)
    needy = sum(s.state == "needs_you" for s in taken.sessions)
    needs = f", {needy:,} in need of you" if needy else ""
    summary = f": {count(len(taken.sessions), 'session')}{needs} · {_amounts(taken.cost)}"
    yield from wrapped(0, (f"Since {began}", "bold"), summary, hang=2)
    if taken.sessions:
        room = len(taken.sessions[0].strip)
        axis = f"{taken.since.astimezone():%H:%M}".ljust(room - 3) + "now"
        titles = ((each, "dim") for each in ("session", "task", axis, "ending"))
        yield from (Text(), columns(console().width, *zip(titles, _WEIGHTS, strict=True), last=""))
        yield from map(_row, taken.sessions)
        legend = (
            p
            for activity, mark in _MARKS.items()
            for p in (mark, (f" {activity.name.lower()}  ", "dim"))
        )
        yield from wrapped(2, *legend)
    for session in taken.sessions:
        left, state = session.row.outcome, session.state
        is_left_open = (left.left_open or left.check is CheckResult.FAILED) and state != "working"
        went_wrong = session.put_back or state in ("needs_you", "failed", "unfinished")
        if is_full or is_left_open or went_wrong:
            yield Text()
            yield from _session(session, _origin(session, taken), is_full)
    yield from section("Also needs you", "bold red", _events(taken.other_trouble))
    yield from section("What omcd did", "bold", _actions(taken))
    yield from section("New findings", "bold", _findings(taken))
    yield from section("Could not be seen", "bold yellow", paragraphs(taken.unseen))
    yield Text()
    yield from quota_lines(taken.quotas, taken.now, taken.accounts)
    yield from wrapped(0, (price_note(taken.cost.is_estimated), "dim"))
    if 0 < len(taken.only_accounts) < len(taken.accounts):
        folders = listing(list(map(homely, taken.only_accounts)))
        only = f"This is only {folders}; --account all shows every account."
        yield from wrapped(0, (only, "dim"))
    if not taken.is_daemon_running:
        yield from wrapped(
            0, ("The daemon is not running, so past permission prompts may not show.", "dim")
        )


def _ending(session: SessionReport) -> Piece:
    """What it left if its end was ordinary or red, and else its state."""
    style, words = _STATE_STYLES.get(session.state, ""), session.row.outcome.words
    is_ordinary = session.state in ("idle", "finished") and session.row.ending
    if session.row.outcome.check is CheckResult.FAILED and session.state != "working":
        return ", ".join(words), style or "red"
    if not is_ordinary:
        return session.state.replace("_", " "), style
    commits = [count(len(session.commits), "commit")] if session.commits else []
    lead = ["asked"] if session.row.ending is Ending.QUESTION else [] if words else ["ended"]
    has_passed = session.row.outcome.check is CheckResult.PASSED
    return ", ".join([*lead, *(words or commits)]), "green" if has_passed else ""


def _row(session: SessionReport) -> Text:
    runs = ((_MARKS[activity], len(list(cells))) for activity, cells in groupby(session.strip))
    cells: tuple[Piece | Text, ...] = (
        (session.row.name or short(session.row.session.id), "bold"),
        session.words.task or session.words.title or "",
        line(*((mark * length, style) for (mark, style), length in runs)),
        _ending(session),
    )
    cost = dollars(session.cost.usd, session.cost.is_estimated)
    return columns(console().width, *zip(cells, _WEIGHTS, strict=True), last=cost)


def _origin(session: SessionReport, taken: Report) -> str:
    """Its account, or its program, where the report has others too."""
    account = session.row.account
    if not taken.only_accounts and has_several(taken.accounts, account.program):
        return f" · {homely(account.folder)}" if account.folder else ""
    is_mixed = any(other.row.account.program != account.program for other in taken.sessions)
    return f" · {account.program}" if is_mixed else ""


def _session(session: SessionReport, origin: str, is_full: bool) -> Iterator[Text]:
    branch = f" ({session.row.session.branch})" if session.row.session.branch else ""
    place = f"  {homely(session.row.project)}{branch}" if session.row.project else ""
    place += origin
    yield from wrapped(0, (session.row.session.title, "bold"), (place, "dim"), hang=2)
    if session.words.task and is_full:
        task = line(f"  > {session.words.task}")
        task.truncate(console().width, overflow="ellipsis")
        yield task
    yield from wrapped(2, (session.outcome, _STATE_STYLES.get(session.state, "")), hang=2)
    agents = f"{count(len(session.agents), 'agent')} · " if session.agents else ""
    if session.words.last_words and session.row.ending:
        words = line((f"  < {session.words.last_words}", "dim"))
        words.truncate(console().width, overflow="ellipsis")
        yield words
    is_telling = is_full or session.row.outcome.check is CheckResult.FAILED
    if is_telling and (check := check_line(session.row.outcome)):
        yield from wrapped(2, check, hang=2)
    left_open = session.row.outcome.left_open
    results = [
        *([f"put back to work {count(session.put_back, 'time')}"] if session.put_back else []),
        *([f"{count(session.files_changed, 'file')} changed"] if session.files_changed else []),
        *([count(len(session.commits), "commit")] if session.commits else []),
        *session.pull_requests,
        *([f"left open: {', '.join(left_open)}"] if left_open else []),
    ]
    results += [agents + _amounts(session.cost)] if is_full else []
    yield from wrapped(2, " · ".join(results), hang=2) if results else ()
    if session.command:
        yield from command_line(2, session.command, session.row.project)


def _events(events: Iterable[AuditEvent]) -> Iterator[Text]:
    for event in events:
        yield from wrapped(2, str(event.get("message")), hang=2)
        if "command" in event:
            yield from command_line(4, str(event["command"]), event.get("project"))


def _actions(taken: Report) -> Iterator[Text]:
    yield from _events(taken.actions[-_ACTIONS_SHOWN:])
    if len(taken.actions) > _ACTIONS_SHOWN:
        yield line(f"  and {len(taken.actions) - _ACTIONS_SHOWN:,} before these")
        yield from command_line(4, shell("omcd", "log", "--since", iso(taken.since)))


def _findings(taken: Report) -> Iterator[Text]:
    for project, found in groupby(taken.findings, key=lambda pair: pair[0]):
        yield from paragraphs(finding.title for _, finding in found)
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
            "name": session.row.name,
            "project": session.row.project,
            "branch": session.row.session.branch,
            "phase": session.row.phase,
            **session.words._asdict(),
            "ending": session.row.ending,
            **outcome_fields(session.row.outcome),
            "put_back": session.put_back,
            "files_changed": session.files_changed,
            "commits": session.commits,
            "pull_requests": session.pull_requests,
            "state": session.state,
            "outcome": session.outcome,
            "strip": "".join(_MARKS[activity][0] for activity in session.strip),
            **_fields(session.cost),
            "agents": {agent: _fields(cost) for agent, cost in session.agents.items()},
            "models": {model: _fields(cost) for model, cost in session.by_model.items()},
            "command": session.command,
        }
    yield from ({"section": "attention", **event} for event in taken.other_trouble)
    yield from ({"section": "action", **event} for event in taken.actions)
    for project, finding in taken.findings:
        yield {"section": "finding", "project": project, "id": finding.id, "title": finding.title}
    yield from quota_records(taken.quotas)
    yield {
        "section": "summary",
        "since": iso(taken.since),
        "sessions": len(taken.sessions),
        **_fields(taken.cost),
        "unseen": taken.unseen,
        "note": price_note(taken.cost.is_estimated),
    }
