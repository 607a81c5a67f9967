"""The one look, which the daemon and every command share. A project is read with its sessions."""

import os
from collections.abc import Callable, Collection, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace

from omcd.host.clock import start_of_day
from omcd.host.mounts import same_folder, silent_mount
from omcd.host.reading import Unreadable, modified_at, status_of
from omcd.host.values import is_safe_name
from omcd.model.facts import Expiry, Output, Probe, Process, ProcessStatus, own_team_name
from omcd.model.memory import Memory
from omcd.model.subjects import MACHINE, Location, Scope, SessionFilter, SessionScope
from omcd.observe.discovery import may_have_state
from omcd.observe.inactive import still_inactive
from omcd.observe.project import observe_project
from omcd.observe.snapshot import Snapshot
from omcd.omc.scanner import Scanner
from omcd.omc.state import find_mode_files
from omcd.omc.teams import read_own_team
from omcd.rules.facts import Facts, Machine, Project, SessionFacts
from omcd.store.diagnostics import log_step
from omcd.store.incidents import failing_endpoints
from omcd.transcripts.program import ProgramSessions
from omcd.transcripts.session import Session

Recall = Callable[[Scope], Memory]
_MAX_HANDOVERS = 8


@dataclass
class Group:
    """The scopes of one look: projects and their sessions, or the machine."""

    scopes: list[Scope]
    # Each session's projects. A project outside `scopes` is read only for its sessions.
    projects_of: dict[str, list[Location]] = field(default_factory=dict)

    @property
    def projects(self) -> list[Location]:
        own = (scope for scope in self.scopes if isinstance(scope, Location))
        others = (each for locations in self.projects_of.values() for each in locations)
        return list(dict.fromkeys((*own, *others)))


def in_groups(snapshot: Snapshot, scopes: Iterable[Scope]) -> list[Group]:
    """Put each session with its projects. A session with two projects joins their groups."""
    scopes = list(dict.fromkeys(scopes))
    locations = {same_folder(each.root): each for each in scopes if isinstance(each, Location)}
    groups: dict[Scope, Group] = {each: Group([each]) for each in locations.values()}
    for scope in scopes:
        if isinstance(scope, SessionScope):
            found = _projects_of(snapshot, scope.id)
            projects = [locations.setdefault(same_folder(each.root), each) for each in found]
            group = groups[scope] = Group([scope], {scope.id: projects})
            for project in projects:
                group = _joined(groups, groups.setdefault(project, group), group)
        elif scope is MACHINE:
            groups[scope] = Group([scope])
    return list({id(group): group for group in groups.values()}.values())


def _projects_of(snapshot: Snapshot, session_id: str) -> list[Location]:
    folder = snapshot.omc_runner.folder_of(session_id)
    locations = snapshot.places.locations_of(folder) if folder else ()
    return [each for each in locations if not silent_mount(each.root) and may_have_state(each)]


def _joined(groups: dict[Scope, Group], first: Group, second: Group) -> Group:
    if first is not second:
        first.scopes += second.scopes
        first.projects_of |= second.projects_of
        moved = (*second.scopes, *(each for each in second.projects if groups.get(each) is second))
        groups |= dict.fromkeys(moved, first)
    return first


@dataclass
class Look:
    """What a look at a group showed, projects first. One bad scope never hides the others."""

    found: dict[Scope, tuple[Facts, Memory]] = field(default_factory=dict)
    errors: dict[Scope, Exception] = field(default_factory=dict)


def look(
    snapshot: Snapshot,
    group: Group,
    recall: Recall,
    *,
    only: Collection[str] | None = None,
) -> Look:
    """Look at a group. With `only`, a project's state is read for those sessions alone."""
    seen = Look()
    for scope in dict.fromkeys((*group.projects, *group.scopes)):
        log_step("observing", scope=str(scope))
        snapshot.transcripts.begin_look()
        memory = recall(scope)
        try:
            if isinstance(scope, Location):
                wanted = SessionFilter(only if scope in group.scopes else group.projects_of)
                if wanted.only is None:
                    inactive = still_inactive(snapshot, memory.inactive, group.projects_of)
                    wanted = SessionFilter(None, inactive)
                facts: Facts = observe_project(snapshot, scope, memory, wanted)
            elif isinstance(scope, SessionScope):
                projects = [_project_in(seen, each) for each in group.projects_of[scope.id]]
                facts = _observe_session(snapshot, scope.id, memory, projects)
            else:
                facts = _observe_machine(snapshot)
            seen.found[scope] = facts, memory
        except Exception as error:  # noqa: BLE001
            seen.errors[scope] = error
    return seen


def _project_in(seen: Look, location: Location) -> Project:
    if location in seen.errors:
        raise seen.errors[location]
    project = seen.found[location][0]
    assert isinstance(project, Project)
    return project


def _observe_machine(snapshot: Snapshot) -> Machine:
    accounts = snapshot.omc_runner.reachable
    scanner = Scanner(snapshot.cache, snapshot.settings.max_state_file_bytes)
    misplaced = (find_mode_files(scanner, account.folder) for account in accounts)
    return Machine(
        spent_today=snapshot.spent_today,
        recent=snapshot.sessions.recent.runs,
        quotas=snapshot.quotas,
        day_ends_at=start_of_day(snapshot.now, days_back=-1),
        misplaced_modes=tuple(file for files in misplaced for file in files),
        read_errors=(
            *(error for program in snapshot.programs.values() for error in program.read_errors),
            *snapshot.missing_files.found.values(),
            *filter(None, [snapshot.transcripts.usage.read_error]),
        ),
        failing_endpoints=failing_endpoints(snapshot.settings, snapshot.now),
    )


def _observe_session(
    snapshot: Snapshot, session_id: str, memory: Memory, projects: Sequence[Project]
) -> SessionFacts:
    settings, session = snapshot.settings, snapshot.sessions[session_id]
    scanner, team = Scanner(snapshot.cache, settings.max_state_file_bytes), None
    if is_safe_name(session_id):
        name = session.team or own_team_name(session_id)
        accounts = [a for a in snapshot.omc_runner.reachable if session.account in (a, None)]
        team = read_own_team(scanner, accounts, name, session_id)
    apart_from = snapshot.now - max(settings.budget_window, settings.runaway_window)
    program = snapshot.sessions.program_of(session_id)
    facts = SessionFacts(
        session=_with_projects(session, projects),
        spend=snapshot.transcripts.spend(program.index, session_id, snapshot.prices, apart_from),
        spent_today=snapshot.spent_today,
        quotas=snapshot.quotas,
        team=team,
        expiries=tuple(each for each in memory.expiries if _still_stands(each)),
        projects=tuple(projects),
        outputs=_outputs(program, session),
        live=snapshot.sessions.live,
        recent=snapshot.sessions.recent.runs,
        read_errors=(*session.read_errors, *scanner.read_errors),
    )
    # If a session's only process still runs, no dead process can have left anything behind.
    if session.running == list(session.processes) and len(session.running) == 1:
        return facts
    neighbours = tuple(program.neighbours(session))
    candidates = program.leftover_candidates(session_id) if settings.find_leftovers else ()
    return replace(
        facts,
        candidates=tuple(candidates),
        neighbours=neighbours,
        would_be_seen=_would_be_seen(snapshot, session, neighbours),
        tmux_of={each.session_id: each.tmux for each in snapshot.sessions.processes if each.tmux},
        goes_on_elsewhere=_goes_on_elsewhere(snapshot, session, bool(neighbours)),
    )


def _would_be_seen(snapshot: Snapshot, session: Session, neighbours: Sequence[Process]) -> bool:
    main = session.main
    if session.processes or not (main and main.is_unfinished and session.folder):
        return False
    if main.has_visible_process:
        return True
    registries = (
        each.registry for each in snapshot.omc_runner.reachable if each == session.account
    )
    if not any(map(os.path.isdir, registries)):
        return False
    if main.teammate:  # The registry names no teammate, so no neighbour can be running it.
        if not snapshot.settings.inspect_processes:
            return False
        neighbours = ()
    places = snapshot.places.locations_of(session.folder)
    unknown = (p for each in places for p in snapshot.unknown_processes.at(each, or_beneath=True))
    return not any(process.began_before(main.at) for process in (*neighbours, *unknown))


def _outputs(program: ProgramSessions, session: Session) -> tuple[Output, ...]:
    process, threads = session.process, session.threads
    is_busy = process and process.status is ProcessStatus.BUSY
    may_print = any(t.calls or (is_busy and t.in_background("command")) for t in threads)
    return tuple(program.outputs_of(process)) if process and may_print else ()


def _with_projects(session: Session, projects: Sequence[Project]) -> Session:
    """Add what each project's state shows, so that its liveness is the same in every scope."""
    parts = [project.sessions[session.id] for project in projects if session.id in project.sessions]
    if not parts:
        return session
    return session._replace(
        signs=tuple({sign for part in (session, *parts) for sign in part.signs}),
        hidden=any(part.hidden for part in (session, *parts)),
        ended_at=max(filter(None, (part.ended_at for part in parts)), default=None),
        possible_processes=tuple(process for part in parts for process in part.possible_processes),
        unknown_processes=tuple(process for part in parts for process in part.unknown_processes),
    )


def _still_stands(expiry: Expiry) -> bool:
    """Whether nobody has written the mode since. omcd's own edits keep the old mtime."""
    with suppress(Unreadable):
        status = None if silent_mount(expiry.path) else status_of(expiry.path)
        return status is not None and modified_at(status) <= expiry.at
    return False


def _goes_on_elsewhere(snapshot: Snapshot, session: Session, has_neighbours: bool) -> bool:
    """Follow "Move to background", which hands running commands to a new session."""
    for handovers in range(_MAX_HANDOVERS):
        probes = {process.probe for process in session.processes}
        if (session.transcript and not session.main) or (handovers and probes - {Probe.GONE}):
            return True
        if not (session.main and session.main.continued_in):
            # The last of them may never have registered, or may have been cleared.
            return bool(handovers) and not probes and (has_neighbours or not session.has_exited)
        session = snapshot.sessions[session.main.continued_in]
    return True
