"""Gathers one session's facts from the registry, its transcripts and the user's processes."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace

from omcd.host.mounts import silent_mount
from omcd.host.process_table import with_tmux_socket
from omcd.host.reading import Unreadable, modified_at
from omcd.model.conversation import Conversation, Expiry
from omcd.model.facts import Probe, Process, Project
from omcd.model.memory import Memory
from omcd.model.subjects import Part
from omcd.omc.names import is_safe_name
from omcd.omc.scanner import Scanner
from omcd.omc.teams import read_own_team
from omcd.sessions.claude.evidence import Evidence
from omcd.sessions.claude.home import own_team_name, slug
from omcd.sessions.claude.suspects import Ties
from omcd.sessions.claude.threads import agent_starts, agent_threads, main_thread, with_repetition
from omcd.sweep.observe_project import observe_project
from omcd.sweep.snapshot import Snapshot
from omcd.sweep.spending import session_spend, spent_today

_MAX_HANDOVERS = 8


def observe_session(snapshot: Snapshot, session_id: str, memory: Memory) -> Conversation:
    evidence = snapshot.evidence
    processes = tuple(evidence.processes.get(session_id, ()))
    session = Conversation(
        id=session_id,
        processes=processes,
        name=next((p.name for p in _newest_first(processes) if p.name), None),
        hidden=evidence.is_hidden,
        expiries=tuple(each for each in memory.expiries if _still_stands(snapshot, each)),
    )
    try:
        session = _with_transcripts(snapshot, session)
    except Unreadable as problem:
        session = replace(session, hidden=True, obstacles=(problem.obstacle(),))
    if not session.obstacles:
        session = _with_spend(snapshot, session)
    folder = snapshot.folder_of(session_id)
    session = replace(session, folder=folder, project=folder and snapshot.project_of(folder))
    if evidence.is_reachable and is_safe_name(session_id):
        scanner = Scanner(snapshot.cache, snapshot.settings.max_state_file_bytes)
        led = (snapshot.own_teams.get(p.pid) for p in processes if p.probe is Probe.RUNNING)
        name = next(filter(None, led), own_team_name(session_id))
        team = read_own_team(scanner, name, session_id)
        session = replace(session, team=team, obstacles=(*session.obstacles, *scanner.obstacles))
    if _may_need_person(snapshot, session):
        session = replace(session, processes=tuple(map(with_tmux_socket, processes)))
    is_repeating = (
        session.main and session.main.repetition.replies >= snapshot.settings.repeat_threshold
    )
    if is_repeating or (session.agents and any(process.is_at_prompt for process in processes)):
        session = replace(session, projects=_own_part_of_projects(snapshot, session))
    # The one process that a session has ever had cannot have left anything behind.
    if [process.probe for process in processes] != [Probe.RUNNING] and snapshot.ties:
        session = _with_suspects(snapshot, session, snapshot.ties)
    return session


def _newest_first(processes: Iterable[Process]) -> list[Process]:
    return sorted(processes, key=lambda p: (p.probe is not Probe.RUNNING, p.is_remembered))


def _still_stands(snapshot: Snapshot, expiry: Expiry) -> bool:
    """omcd's edits keep a file's old mtime, so a later one is someone else's."""
    with suppress(Unreadable):
        status = None if silent_mount(expiry.path) else snapshot.cache.status(expiry.path)
        return status is not None and modified_at(status) <= expiry.at
    return False


def _with_transcripts(snapshot: Snapshot, session: Conversation) -> Conversation:
    evidence, settings = snapshot.evidence, snapshot.settings
    path = evidence.main_transcript(session.id)
    main, ending = main_thread(evidence, path)
    signs = evidence.session_signs(session.id)
    session = replace(
        session,
        name=session.name or ending.title,
        branch=ending.branch,
        transcript=path,
        main=main,
        last_activity=max(signs).at if signs else None,
        has_exited=ending.has_exited,
        was_halted=ending.ended_by == "hook",
    )
    window_start = snapshot.now - settings.runaway_window
    working = [p for p in session.processes if p.probe is Probe.RUNNING and p.may_be_busy]
    if not working and (session.processes or session.has_exited):
        return session
    starts = filter(None, (process.started_at for process in working))
    since = min(starts, default=None) if working else window_start
    return replace(
        session,
        main=main and with_repetition(evidence, main, path, settings.repeat_threshold),
        agents=tuple(agent_threads(evidence, session.id, since, settings.repeat_threshold)),
        agent_starts=tuple(
            agent_starts(evidence, session.id, window_start, settings.fan_out_threshold)
        ),
    )


def _with_spend(snapshot: Snapshot, session: Conversation) -> Conversation:
    settings = snapshot.settings
    try:
        today = (
            spent_today(snapshot)
            if settings.daily_budget and "daily" in settings.pause_on
            else None
        )
        return replace(session, spend=session_spend(snapshot, session.id), spent_today=today)
    except Unreadable as problem:
        return replace(session, obstacles=(*session.obstacles, problem.obstacle()))


def _may_need_person(snapshot: Snapshot, session: Conversation) -> bool:
    settings = snapshot.settings
    quiet = snapshot.now - min(settings.stuck_reply_threshold, settings.stuck_tool_threshold)
    return (
        snapshot.thorough
        or session.team is not None
        or any(process.is_at_prompt for process in session.processes)
        or any(t.halt or (t.is_unfinished and t.at <= quiet) for t in session.threads)
    )


def _own_part_of_projects(snapshot: Snapshot, session: Conversation) -> tuple[Project, ...]:
    places = snapshot.locations_of(session.folder) if session.folder else ()
    return tuple(observe_project(snapshot, place, Memory(), Part({session.id})) for place in places)


def _with_suspects(snapshot: Snapshot, session: Conversation, ties: Ties) -> Conversation:
    if not (suspects := ties.suspects(session.id)):
        return session
    evidence = snapshot.evidence
    folders = {*evidence.index.folders_of(session.id), slug(session.folder or "")}
    neighbours = tuple(
        process
        for process in evidence.registry.processes
        if process.probe is not Probe.GONE
        and (
            process.cwd is None
            or not folders.isdisjoint(
                {slug(process.cwd), *evidence.index.folders_of(process.session_id)}
            )
        )
    )
    return replace(
        session,
        suspects=suspects,
        neighbours=neighbours,
        goes_on_elsewhere=_goes_on_elsewhere(evidence, session.id, bool(neighbours)),
    )


def _goes_on_elsewhere(evidence: Evidence, session_id: str, has_neighbours: bool) -> bool:
    """Follow "Move to background", which hands running commands to a new session."""
    for handovers in range(_MAX_HANDOVERS):
        try:
            _, ending = main_thread(evidence, evidence.main_transcript(session_id))
        except Unreadable:
            return True
        probes = {process.probe for process in evidence.processes.get(session_id, ())}
        if handovers and probes - {Probe.GONE}:
            return True
        if ending.continued_in is None:
            # The last of them may never have registered, or may have been cleared.
            return bool(handovers) and not probes and (has_neighbours or not ending.has_exited)
        session_id = ending.continued_in
    return True
