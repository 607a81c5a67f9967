"""How long a headless run that failed stands, and whether it rings beside others that did."""

from collections.abc import Callable
from dataclasses import replace

from omcd.model.verdicts import Skipped, Urgency, Verdict
from omcd.rules.context import Conclusion
from omcd.rules.session_context import SessionContext
from omcd.transcripts.thread import Ending, Thread


def as_failed_job(
    ctx: SessionContext, main: Thread, verdict: Verdict, failed_alike: Callable[[Thread], bool]
) -> Conclusion:
    if ctx.is_over(main.at, ctx.settings.session_memory):
        return Skipped(verdict.subject, "it failed too long ago to report")
    runs = [
        run
        for run in ctx.facts.recent.values()
        if run.is_headless and run.first_folder == main.first_folder and run.path != main.path
    ]
    worked_at = {
        run.job: run.at
        for run in sorted(runs, key=lambda run: run.at)
        if run.last_words and run.ending in (Ending.REPLY, Ending.QUESTION)
        if not run.is_in_mid_run
    }

    def stands(run: Thread) -> bool:
        return worked_at.get(run.job, run.at) <= run.at

    if not stands(main):
        return Skipped(verdict.subject, "a later run with its prompt has worked in its folder")
    # A batch, or a job that runs every few minutes, would else ring each time.
    is_repeat = any(run.at < main.at and failed_alike(run) and stands(run) for run in runs)
    is_quiet = is_repeat and verdict.subject not in ctx.memory.reported
    return replace(verdict, urgency=Urgency.SHOWN) if is_quiet else verdict
