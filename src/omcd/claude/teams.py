"""Reads Claude Code's own teams and task lists, and finds teammates that run in tmux panes.

Such a teammate has no registry file. omcd joins its process to its session by its name, which is in
the team's config, in the process's arguments and in the transcript.
"""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

from msgspec import Struct, field

from omcd.claude.index import TranscriptIndex
from omcd.claude.naming import OPEN_STATUSES, looks_like_claude_code
from omcd.claude.parser import teammate_of
from omcd.claude.records import RECORD
from omcd.host.jsonl import Shape, read_head
from omcd.host.processes import option_of, probe, probe_registered, running_programs
from omcd.host.reading import FileCache, Unreadable, list_names, read_object, status_of
from omcd.host.values import as_id, is_safe_name
from omcd.model.facts import Account, Probe, Process


class _Leader(Struct, rename="camel"):
    pid: int | None = None
    proc_start: str | int | None = None


class _Teammate(Struct, rename="camel"):
    name: str = ""
    backend_type: str = "in-process"
    tmux_pane_id: str | None = None


class _Config(Struct, rename="camel"):
    lead_process: _Leader = field(default_factory=_Leader)
    members: list[_Teammate] = []


_CONFIG = Shape(_Config)


class OwnTeam(NamedTuple):
    name: str
    account: Account
    leader: int | None  # The leader's pid, if that process is running.
    panes: dict[str, str | None]  # The pane of each teammate with a process, by <name>@<team>.


def read_own_teams(cache: FileCache, accounts: Iterable[Account], size_limit: int) -> list[OwnTeam]:
    teams = []
    for account in accounts:
        names = []
        with suppress(Unreadable):
            names = list(filter(is_safe_name, list_names(f"{account.folder}/teams")))
        for name in names:
            path = f"{account.folder}/teams/{name}/config.json"
            with suppress(FileNotFoundError, Unreadable):
                if status := status_of(path):
                    config = cache.load(path, status, _CONFIG.read, size_limit)
                    teams.append(_team(name, account, config))
    return teams


def _team(name: str, account: Account, config: _Config) -> OwnTeam:
    pid, start = config.lead_process.pid, as_id(config.lead_process.proc_start)
    runs = pid and start and probe(pid, start) is Probe.RUNNING
    panes = {
        f"{member.name}@{name}": member.tmux_pane_id
        for member in config.members
        if member.backend_type != "in-process"
    }
    return OwnTeam(name, account, pid if runs else None, panes)


def find_teammates(
    cache: FileCache, teams: Sequence[OwnTeam], index: TranscriptIndex
) -> Iterator[Process]:
    """A `Process` for each teammate in a pane, like those that the registry gives."""
    team_of = {member: team for team in teams if team.leader for member in team.panes}
    for process in running_programs(looks_like_claude_code) if team_of else ():
        name = option_of(process.pid, "--agent-name")
        member = f"{name}@{option_of(process.pid, '--team-name')}"
        if member in team_of and (session_id := _session_of(cache, index, member, process)):
            team = team_of[member]
            found, identity = probe_registered(process.pid, None, None)
            yield process._replace(
                session_id=session_id,
                probe=found,
                identity=identity,
                account=team.account.folder,
                name=name,
                pane=team.panes[member],
                leader=team.leader,
            )


def _named_in(path: str) -> str | None:
    return teammate_of(next((r for r in read_head(path, RECORD) if r.cwd), RECORD.convert({})))


def _session_of(
    cache: FileCache, index: TranscriptIndex, member: str, process: Process
) -> str | None:
    """A teammate's session: the newest transcript with its name, since names can be reused."""
    began = process.started_at.timestamp() if process.started_at else 0
    written = ((at, path) for path, at in index.written_at.items() if at >= began)
    for _, path in sorted(written, reverse=True):
        with suppress(FileNotFoundError, Unreadable):
            if (status := status_of(path)) and cache.load(path, status, _named_in) == member:
                return path.rpartition("/")[2].removesuffix(".jsonl")
    return None


def _is_open(path: str, size_limit: int) -> bool:
    return read_object(path, size_limit).get("status") in OPEN_STATUSES


def count_open_tasks(cache: FileCache, folders: Iterable[str], size_limit: int) -> int | None:
    """The open tasks in some lists, or None if there is no such list or it cannot be read."""
    with suppress(FileNotFoundError, Unreadable):
        lists = [folder for folder in folders if status_of(folder)]
        paths = (f"{each}/{n}" for each in lists for n in list_names(each) if n.endswith(".json"))
        found = [cache.load(p, s, _is_open, size_limit) for p in paths if (s := status_of(p))]
        return sum(found) if lists else None
    return None
