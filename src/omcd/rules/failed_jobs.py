"""Failed headless runs: what counts as a failure, how long it is reported, and when to notify."""

from collections.abc import Callable
from dataclasses import replace

from omcd.model.verdicts import Skipped, Urgency, Verdict
from omcd.rules.context import Conclusion
from omcd.rules.outcome import outcome_of
from omcd.rules.session_context import SessionContext
from omcd.transcripts.checks import CheckResult
from omcd.transcripts.session import Session
from omcd.transcripts.thread import Ending, Thread


def why_nothing_was_done(main: Thread) -> str | None:
    """Why a headless run did no work, or None if it did. `claude -p` exits 0 in these cases."""
    run = main.run
    if main.ended_by == "refusal":
        return "before any reply, since a hook refused its prompt or its skill failed"
    if main.ending not in (Ending.REPLY, Ending.QUESTION):
        return None
    if run.failed_calls == run.calls > 1:
        return f"after all of its {run.calls:,} calls had failed"
    if run.calls == 0 and main.ending is Ending.QUESTION and not main.has_client:
        return "on a question, with no call made and nobody there to answer"
    return None


def is_red(main: Thread) -> bool:
    """Whether a run's main thread has left a failed check."""
    return outcome_of(Session("", main=main), has_mode=False).check is CheckResult.FAILED


def _has_succeeded(run: Thread) -> bool:
    has_replied = run.last_words and run.ending in (Ending.REPLY, Ending.QUESTION)
    has_failed = run.is_in_mid_run or why_nothing_was_done(run) or is_red(run)
    return bool(has_replied and not has_failed)


def as_failed_job(
    ctx: SessionContext, main: Thread, verdict: Verdict, failed_alike: Callable[[Thread], bool]
) -> Conclusion:
    """Drop a verdict if the failure is old or a rerun succeeded. Only show it if it repeats."""
    if ctx.is_over(main.at, ctx.settings.session_memory):
        return Skipped(verdict.subject, "it failed too long ago to report")
    runs = [
        run
        for run in ctx.facts.recent.values()
        if run.is_headless and run.first_folder == main.first_folder and run.path != main.path
    ]
    succeeded_at = {
        run.job: run.at for run in sorted(runs, key=lambda r: r.at) if _has_succeeded(run)
    }

    def is_unresolved(run: Thread) -> bool:
        return succeeded_at.get(run.job, run.at) <= run.at

    if not is_unresolved(main):
        return Skipped(verdict.subject, "a later run with its prompt has worked in its folder")
    # Notify only of the first of similar failures, or a cron job would notify at every run.
    is_repeat = any(run.at < main.at and failed_alike(run) and is_unresolved(run) for run in runs)
    is_quiet = is_repeat and verdict.subject not in ctx.memory.reported
    return replace(verdict, urgency=Urgency.SHOWN) if is_quiet else verdict
