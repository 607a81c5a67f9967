"""Moves the state files of long-silent sessions to quarantine, since OMC never removes them."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import UTC, datetime

from omcd.base.wording import count, shell, short, span
from omcd.model.events import ActionFailed, StatePruned, StateTracked
from omcd.model.facts import Liveness, StateFile
from omcd.model.subjects import Subject
from omcd.model.verdicts import Quarantine, Skipped, Urgency, Verdict
from omcd.rules.context import Conclusion, ProjectContext, Rule, cannot_tell
from omcd.transcripts.session import Session

# The daemon works in slices of about 100 ms, so one action moves only about this many files.
_FILES_PER_ACTION = 100


def _judge(ctx: ProjectContext) -> Iterator[Conclusion]:
    project, edited_at = ctx.project, ctx.memory.edited_at
    in_use = {mode.owner for mode in project.modes}
    in_use.update(*(agent.possible_sessions for agent in project.agents))
    movable, immovable, tracked = [], [], []
    for session in project.sessions.values():
        subject = Subject.session(session.id)
        if why := _why_kept(ctx, session, session.id in in_use):
            yield Skipped(subject, why)
        elif project.tracked is None:
            yield cannot_tell(subject)
        elif in_git := [file for file in session.old_files if file.path in project.tracked]:
            yield Skipped(subject, "git tracks its files, so they stay")
            tracked += in_git
        elif cause := _why_immovable(ctx, session):
            yield Skipped(subject, f"it cannot be tidied: {cause}")
            immovable.append(session)
        else:
            movable.append(session)
    # After closing an agent or expiring a mode here, wait, so that the user can see the edit.
    if movable and (edited_at is None or ctx.is_over(edited_at, ctx.settings.grace)):
        yield from (_pruning_of_sessions(ctx, batch) for batch in _batches(ctx, movable))
    if immovable:
        yield _left_in_place(ctx, immovable)
    yield from _judge_loose(ctx, tracked)
    _schedule_next_pruning(ctx)


def _judge_loose(ctx: ProjectContext, tracked: list[StateFile]) -> Iterator[Verdict]:
    """Prune old files that belong to no session, and report all that stay since git tracks them."""
    project = ctx.project
    if project.tracked is not None:
        loose = _old_loose_files(ctx)
        tracked += [f for f in (*loose, *project.broken_locks) if f.path in project.tracked]
        if untracked := [file for file in loose if file.path not in project.tracked]:
            yield _pruning(ctx, Subject.loose_files(), "the project's bookkeeping", untracked)
    if tracked:
        yield _tracked(ctx, tracked)


def _schedule_next_pruning(ctx: ProjectContext) -> None:
    """Schedule a sweep for when the oldest inactive session is due. `is_over` notes the time."""
    times = (each.silent_since for each in ctx.project.inactive.values())
    if oldest := min(filter(None, times), default=None):
        ctx.is_over(datetime.fromtimestamp(oldest, UTC), ctx.settings.prune_age)


def _old_loose_files(ctx: ProjectContext) -> list[StateFile]:
    files = ctx.project.loose_files
    if not files or ctx.running(None) or ctx.liveness(None) is Liveness.UNKNOWN:
        return []
    if ctx.undo_grace_end(Subject.loose_files()):
        return []
    return [file for file in files if ctx.is_over(file.modified_at, ctx.settings.prune_age)]


def _tracked(ctx: ProjectContext, files: Sequence[StateFile]) -> Verdict:
    state = f"{ctx.project.location.root}/state"
    return Verdict(
        reason=StateTracked.GIT,
        subject=Subject.file(state),
        message=(
            f"git tracks {count(len(files), 'old state file')}, which omcd therefore leaves;"
            f" untrack {ctx.relative(state)} and add it to .gitignore"
        ),
        path=state,
        fields={"files": len(files)},
        level="info",
        urgency=Urgency.LOGGED,
        command=shell("git", "rm", "-r", "--cached", "--quiet", "--", ctx.relative(state)),
    )


def _why_kept(ctx: ProjectContext, session: Session, is_in_use: bool) -> str | None:
    if is_in_use:
        return "it is tidied only after its agents are closed and its modes are off"
    if not session.old_files or (silent_since := session.silent_since) is None:
        return "it has no files to tidy"
    if ctx.liveness(session.id) in (Liveness.ALIVE, Liveness.UNKNOWN):
        return "it may be alive, so its files stay"
    if not ctx.is_over(silent_since, ctx.settings.prune_age):
        return "it is too recent to be tidied"
    if ctx.undo_grace_end(Subject.session(session.id)):
        return "its tidying was undone, so it is left alone"
    return None


def _why_immovable(ctx: ProjectContext, session: Session) -> str | None:
    limit = ctx.settings.max_quarantine_move_bytes
    if denied := ctx.project.denied_files.get(session.id):
        return f"omcd has no permission to move {denied}"
    if ctx.project.old_bytes.get(session.id, 0) > limit:
        return f"the files of session {short(session.id)} are over the limit of {limit:,} bytes"
    return None


def _batches(ctx: ProjectContext, sessions: Sequence[Session]) -> Iterator[list[Session]]:
    """The sessions that together fit the size limit, in one part for each action."""
    part: list[Session] = []
    room = ctx.settings.max_quarantine_move_bytes
    for session in sessions:
        if (size := ctx.project.old_bytes.get(session.id, 0)) > room:
            continue
        room -= size
        part.append(session)
        if sum(len(each.old_files) for each in part) >= _FILES_PER_ACTION:
            yield part
            part = []
    if part:
        yield part


def _since(sessions: Sequence[Session]) -> datetime:
    return max(filter(None, (session.silent_since for session in sessions)))


def _left_in_place(ctx: ProjectContext, sessions: Sequence[Session]) -> Verdict:
    cause = _why_immovable(ctx, sessions[0])
    return Verdict(
        reason=ActionFailed.IMMOVABLE,
        subject=Subject.old_files(),
        message=f"{count(len(sessions), 'old session')} cannot be tidied: {cause}",
        path=ctx.project.location.root,
        fields={"action": StatePruned.event().name, "sessions": sorted(s.id for s in sessions)},
        since=_since(sessions),
    )


def _pruning(ctx: ProjectContext, subject: Subject, what: str, files: list[StateFile]) -> Verdict:
    return Verdict(
        reason=StatePruned.SILENT,
        subject=subject,
        message=f"{what} fell silent over {span(ctx.settings.prune_age)} ago",
        path=ctx.project.location.root,
        fields={"sessions": [], "files": len(files)},
        level="info",
        urgency=Urgency.LOGGED,
        since=max(file.modified_at for file in files),
        change=Quarantine(tuple(files)),
        rests_on_silence=True,
    )


def _pruning_of_sessions(ctx: ProjectContext, sessions: Sequence[Session]) -> Verdict:
    files = [file for session in sessions for file in session.old_files]
    ids = tuple(session.id for session in sessions)
    return replace(
        _pruning(ctx, Subject.old_files(ids[0]), count(len(ids), "session"), files),
        fields={"sessions": sorted(ids), "files": len(files)},
        sessions=ids,
        since=_since(sessions),
        signs=tuple(sign for session in sessions for sign in session.signs),
        change=Quarantine(tuple(files), spares=tuple(map(Subject.session, ids))),
    )


RULES = [Rule("old_files", (StatePruned, StateTracked, ActionFailed), _judge)]
