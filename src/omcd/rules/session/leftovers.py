"""Processes that provably belong to a Claude Code process that is gone."""

from collections.abc import Iterator

from omcd.base.wording import listing, shell
from omcd.model.events import SessionLeftovers
from omcd.model.facts import START_SLACK, LeftoverCandidate, Probe, latest
from omcd.model.verdicts import Skipped
from omcd.rules.context import Conclusion, Rule, cannot_tell
from omcd.rules.session_context import SessionContext

_KIND = "leftovers"


def _judge(ctx: SessionContext) -> Iterator[Conclusion]:
    session, subject = ctx.session, ctx.subject(_KIND)
    if ctx.is_unknown:
        yield cannot_tell(subject)
        return
    left = _left_behind(ctx)
    if not left:
        if ctx.facts.candidates:
            yield Skipped(subject, "a live Claude Code may still own the processes tied to it")
        return
    last = latest(session.last_activity, *(process.last_seen for process in session.processes))
    if ctx.process is None and last and not ctx.is_over(last, ctx.settings.grace):
        yield Skipped(subject, "its processes may yet end by themselves", is_undecided=True)
        return
    pids, memory = [each.pid for each in left], sum(each.memory_bytes for each in left)
    ports = sorted({port for each in left for port in each.ports})
    number = "1 process" if len(pids) == 1 else f"{len(pids):,} processes"
    listening = f", listening on {listing([f'port {port}' for port in ports])}" if ports else ""
    yield ctx.verdict(
        _KIND,
        SessionLeftovers.PROCESSES,
        f"left {number} behind, with {memory / 2**20:,.0f} MiB{listening}",
        {"pids": pids, "memory_bytes": memory, "ports": ports},
        detail=listing([f"{each.program} ({each.pid})" for each in left]),
        advice="end them, unless you still need them",
        command=shell("kill", *map(str, pids)),
    )


def _left_behind(ctx: SessionContext) -> list[LeftoverCandidate]:
    candidates = [each for each in ctx.facts.candidates if not each.has_live_kin]
    proven = {
        each.pid
        for each in candidates
        if _wrote_for_the_gone(ctx, each) or _shared_its_group(ctx, each)
    }
    while more := {each.pid for each in candidates if each.parent in proven} - proven:
        proven |= more
    return [each for each in candidates if each.pid in proven]


def _wrote_for_the_gone(ctx: SessionContext, candidate: LeftoverCandidate) -> bool:
    """Whether a candidate writes to the task output of a Claude Code process that is gone.

    The output's path names only the first session of that process.
    """
    session = ctx.session
    if not candidate.writes_to_session or ctx.facts.goes_on_elsewhere:
        return False
    began = candidate.began_at + START_SLACK
    if any(p.probe is Probe.RUNNING and p.began_before(began) for p in session.processes):
        return False
    if (crashed := ctx.crashed_process(session)) and not crashed.is_remembered:
        return True
    gone = [p for p in session.processes if p.probe is Probe.GONE]
    if not gone and not session.has_exited:
        return False  # The registry does not name every live session.
    # Another live process in the folder may have run this session, and left it by /clear. It can
    # have done so only if it started after the session's own process was last seen.
    held_until = latest(*(process.last_seen or process.started_at for process in gone))
    return not any(
        p.began_before(began) and not (held_until and p.started_at and p.started_at < held_until)
        for p in ctx.facts.neighbours
        if p.session_id != session.id
    )


def _shared_its_group(ctx: SessionContext, candidate: LeftoverCandidate) -> bool:
    """Whether a candidate was in a gone process's group. Pids are reused, so check its start."""
    for process in ctx.session.processes:
        own_step = ctx.session.last_activity if ctx.process is None else None
        alive_at = latest(process.last_seen, process.status_since, own_step)
        if process.pid == candidate.orphan_of_group and process.started_at and alive_at:
            return process.started_at - START_SLACK <= candidate.began_at <= alive_at
    return False


RULES = [Rule("leftovers", (SessionLeftovers,), _judge)]
