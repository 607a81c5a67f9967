"""How `omcd status` looks."""

import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from datetime import UTC, datetime
from itertools import groupby
from typing import NoReturn

from rich.text import Text

from omcd.audit import Entry
from omcd.cli.output import (
    LEVEL_STYLES,
    command_line,
    console,
    homely,
    line,
    print_json,
    show,
    wrapped,
)
from omcd.model import Liveness
from omcd.supervisor.overview import Overview, Work
from omcd.wording import count, iso, listing, shell, short, span

_REFRESH_SECONDS = 1
_DUE_SHOWN = 5
_DEBRIS_NOUNS = {
    "agent.closed": "ghost agent",
    "mode.expired": "abandoned mode",
    "state.pruned": "untidy project",
    "state.secret": "stored credential",
}


def print_once(overview: Overview, as_json: bool) -> None:
    if as_json:
        for record in _records(overview):
            print_json(record)
    else:
        show(render(overview))


def watch(look: Callable[[], Overview], as_json: bool) -> NoReturn:
    from rich.console import Group
    from rich.live import Live

    while as_json or not console().is_terminal:
        print_once(look(), as_json)
        time.sleep(_REFRESH_SECONDS)
    with Live(console=console(), screen=True, auto_refresh=False) as live:
        while True:
            heading = line((f"omcd status at {time.strftime('%H:%M:%S')}; Ctrl-C ends this", "dim"))
            rows = [heading, Text(), *render(look())]
            for row in rows:
                row.no_wrap, row.overflow = False, "fold"
            live.update(Group(*rows), refresh=True)
            time.sleep(_REFRESH_SECONDS)


def render(overview: Overview) -> Iterator[Text]:
    now = datetime.now(UTC)
    if overview.attention:
        yield line(("Needs you", "bold red"))
        yield from _trouble(overview.attention)
    else:
        yield line(("Nothing needs you.", "bold green"))
    if overview.due:
        yield from (Text(), line(("Due to be swept", "bold yellow")))
        yield from _trouble(overview.due[:_DUE_SHOWN])
        if len(overview.due) > _DUE_SHOWN:
            yield line(f"  and {len(overview.due) - _DUE_SHOWN:,} more")
        yield from command_line(4, "omcd sweep")
    if overview.working:
        yield from (Text(), line(("Working", "bold green")))
        yield from _work(overview.working, now)
    if overview.hidden or overview.unreadable or overview.failures:
        yield from (Text(), line(("Could not be seen", "bold yellow")))
        yield from _work(overview.hidden, now)
        yield from _trouble(overview.unreadable)
        yield from (text for failure in overview.failures for text in wrapped(2, failure, hang=2))
    yield Text()
    for summary in _summary(overview, now):
        yield from wrapped(0, summary, hang=2)
    for project, number in overview.open_findings.items():
        yield from wrapped(0, f"{count(number, 'open finding')} in {homely(project)}", hang=2)
        yield from command_line(2, shell("omcd", "reflect", "review", "--project", project))


def _trouble(events: Sequence[Entry]) -> Iterator[Text]:
    for event in events:
        project = f"  {homely(event['project'])}" if "project" in event else ""
        yield from wrapped(
            2, (event["event"], LEVEL_STYLES[event["level"]]), (project, "dim"), hang=2
        )
        yield from wrapped(4, event["message"])
        if "command" in event:
            yield from command_line(4, event["command"], event.get("project"))


def _work(works: Sequence[Work], now: datetime) -> Iterator[Text]:
    for project, sessions in groupby(works, key=lambda work: work.project):
        yield from wrapped(2, (homely(project), "dim"))
        for work in sessions:
            facts = [", ".join(filter(None, [work.liveness, work.status]))]
            if work.liveness is Liveness.UNKNOWN:
                facts = [
                    "in a container or elsewhere" if work.is_elsewhere else "evidence unreadable"
                ]
            facts += [listing(work.modes)] if work.modes else []
            facts += [f"active {span(now - work.last_activity)} ago"] if work.last_activity else []
            name = short(work.session_id) if work.session_id else "(no session)"
            yield from wrapped(4, (name, "bold"), f"  {' · '.join(facts)}", hang=2)
            for agent in work.agents:
                last = agent.last_activity
                state = f"active {span(now - last)} ago" if last else "no usable time"
                if last and agent.pending_tool:
                    state = f"in {agent.pending_tool} for {span(now - last)}"
                yield from wrapped(6, f"{agent.type} {agent.id}", (f"  {state}", "dim"), hang=2)


def _summary(overview: Overview, now: datetime) -> Iterator[str]:
    if overview.debris:
        kinds = Counter(_DEBRIS_NOUNS.get(event["event"], "report") for event in overview.debris)
        counted = ", ".join(count(number, noun) for noun, number in kinds.items())
        yield f"Old debris: {counted}; see omcd sweep"
    if overview.hold_until:
        yield f"The clock jumped, so no silence is judged for {span(overview.hold_until - now)}."
    presence, projects = overview.presence, f"{count(overview.projects, 'project')} with state"
    swept = f"; last sweep {span(now - presence.last_sweep)} ago" if presence.last_sweep else ""
    if presence.is_running:
        dry = " as a dry run" if presence.dry_run else ""
        yield f"{projects}. The daemon is running{dry} (pid {presence.pid}){swept}."
    else:
        yield f"{projects}. The daemon is not running{swept}; see omcd service install"
    if not overview.open_findings and not overview.failures:
        yield "No open findings."


def _records(overview: Overview) -> Iterator[dict[str, object]]:
    for section in ("attention", "due", "unreadable", "debris"):
        yield from ({"section": section, **event} for event in getattr(overview, section))
    for section, works in (("working", overview.working), ("hidden", overview.hidden)):
        for work in works:
            yield {
                "section": section,
                "project": work.project,
                "session_id": work.session_id,
                "liveness": work.liveness.value,
                "status": work.status,
                "modes": work.modes,
                "agents": [agent.id for agent in work.agents],
                "last_activity": work.last_activity and iso(work.last_activity),
            }
    presence = overview.presence
    yield {
        "section": "summary",
        "projects": overview.projects,
        "daemon_running": presence.is_running,
        "daemon_pid": presence.pid,
        "last_sweep": presence.last_sweep and iso(presence.last_sweep),
        "hold_until": overview.hold_until and iso(overview.hold_until),
        "open_findings": sum(overview.open_findings.values()),
        "failures": overview.failures,
    }
