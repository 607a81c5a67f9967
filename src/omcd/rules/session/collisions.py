"""Live sessions that get in each other's way. The one with the smaller id has the verdict."""

from collections.abc import Iterator

from omcd.model.events import SessionCollision
from omcd.model.facts import Quote
from omcd.model.verdicts import Verdict
from omcd.rules.context import Rule
from omcd.rules.session_context import SessionContext
from omcd.transcripts.parts import OpenCall
from omcd.transcripts.session import Session
from omcd.transcripts.thread import Thread


def _judge(ctx: SessionContext) -> Iterator[Verdict]:
    own = ctx.session
    if ctx.process is None or not own.main:
        return
    edits = _edits(own)
    for other in ctx.facts.live:
        if other.id <= own.id:
            continue
        quote = _same_file(ctx, edits, other) if edits else None
        if quote:
            reason, story = SessionCollision.FILE, "have both edited one file just now"
        elif _is_moved_under(ctx, own, other) or _is_moved_under(ctx, other, own):
            reason = SessionCollision.BRANCH
            story = "share a checkout, whose branch changed under one that has made edits"
        else:
            continue
        yield ctx.verdict(
            f"collision {other.id}",
            reason,
            f"and {other.title} {story}",
            {"sessions": [own.id, other.id]},
            detail=quote,
            advice="check their work, and give one of them a worktree of its own",
        )


def _edits(session: Session) -> dict[int, tuple[Thread, OpenCall]]:
    """The last edit of each file by the session's present process.

    Earlier edits are left out, since a forked session's transcript repeats those of its parent.
    """
    process = session.process
    edits = [
        (t, call)
        for t in session.threads
        for call in t.edits.files.values()
        if process and process.began_before(call.at)
    ]
    edits.sort(key=lambda pair: pair[1].at)
    return {call.target: (thread, call) for thread, call in edits}


def _same_file(
    ctx: SessionContext, edits: dict[int, tuple[Thread, OpenCall]], other: Session
) -> Quote | None:
    window = ctx.settings.collision_window
    for target, (_, theirs) in _edits(other).items():
        if target in edits and (call := edits[target][1]).id != theirs.id:
            first, last = sorted((call.at, theirs.at))
            if last - first <= window and not ctx.is_over(last, window):
                return edits[target][0].quote(call)
    return None


def _is_moved_under(ctx: SessionContext, session: Session, other: Session) -> bool:
    main, window = session.main, ctx.settings.collision_window
    if not (main and (changed := main.branch_changed_at) and session.checkout):
        return False
    if other.checkout != session.checkout or ctx.is_over(changed, window):
        return False
    began = changed - window
    moves = filter(None, (thread.moved_branch_at for thread in session.threads))
    return (
        not any(began <= at <= changed for at in moves)
        and any(call.at >= began for _, call in _edits(session).values())
        and any(thread.at >= began for thread in other.threads)
    )


RULES = [Rule("collisions", (SessionCollision,), _judge)]
