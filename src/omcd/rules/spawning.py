"""Headless sessions that begin in great numbers, as when a hook starts one that runs the hook."""

from collections import Counter
from collections.abc import Iterator

from omcd.base.wording import span
from omcd.model.events import SessionRunaway
from omcd.model.subjects import Subject
from omcd.model.verdicts import Verdict
from omcd.rules.case import MachineCase
from omcd.rules.rule import Rule


def _judge(case: MachineCase) -> Iterator[Verdict]:
    window = case.settings.runaway_window
    runs = [
        (run.began_at, run.first_folder)
        for run in case.machine.recent.values()
        if run.is_headless and run.began_at and case.now - window <= run.began_at <= case.now
    ]
    starts, folders = [at for at, _ in runs], Counter(folder for _, folder in runs)
    if folders.total() > case.settings.spawning_threshold:
        oldest = sorted(starts)[-case.settings.spawning_threshold - 1]
        case.is_over(oldest, window)  # It is looked at again when they are too few.
        folder = folders.most_common(1)[0][0]
        most = f", most often in {folder}" if folder else ""
        yield Verdict(
            reason=SessionRunaway.SPAWNING,
            subject=Subject.trouble("machine", "spawning"),
            message=f"{folders.total():,} headless sessions began in {span(window)}{most}",
            path="",
            fields={"started": folders.total()},
            level="error",
            advice="look for a hook or a script that starts `claude -p`",
            command=f"omcd report --since {int(window.total_seconds())}s",
            headline="sees sessions multiply",
        )


RULE = Rule("spawning", (SessionRunaway,), _judge)
