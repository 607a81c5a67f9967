"""Trouble that omcd reports and never touches."""

from collections.abc import Iterator

from omcd.model.events import Event
from omcd.model.facts import Obstacle
from omcd.model.verdicts import Verdict
from omcd.rules.case import Case
from omcd.wording import shell


def _relative(case: Case, path: str) -> str:
    place = case.project.location.path
    return path.removeprefix(f"{place}/") if place else path


def _set_aside(path: str) -> str:
    return shell("mv", "-i", path, f"{path}.off")


def is_settled(case: Case, obstacle: Obstacle) -> bool:
    """Upstream overwrites files in place, so one failed parse is not corruption."""
    written, delay = obstacle.modified_at, case.settings.unreadable_delay
    if not obstacle.may_be_mid_write or written is None or written - case.now > delay:
        return True
    return case.is_over(written, delay)


def judge_files(case: Case) -> Iterator[Verdict]:
    project = case.project
    for file in project.invalid_modes:
        yield Verdict(
            event=Event.MODE_INVALID,
            reason="unknown_mode",
            subject=file.path,
            message=f"{_relative(case, file.path)} is active, but no mode has that name",
            path=file.path,
            fields={"mode": file.path.rpartition("/")[2].removesuffix("-state.json")},
            since=file.modified_at,
            command=_set_aside(file.path),
        )
    for file in project.misplaced_modes:
        yield Verdict(
            event=Event.STATE_MISPLACED,
            reason="claude_folder",
            subject=file.path,
            message=f"{file.path} is mode state, which belongs in a worktree's .omc/state",
            path=file.path,
            since=file.modified_at,
            command=_set_aside(file.path),
        )
    for file, key, kind in project.secrets:
        yield Verdict(
            event=Event.STATE_SECRET,
            reason="credential",
            subject=f"{file.path}#{key}",
            message=f"{_relative(case, file.path)} holds a credential ({kind}) in `{key}`;"
            " revoke it",
            path=file.path,
            fields={"key": key, "kind": kind},
            since=file.modified_at,
            command=shell("less", file.path),
            needs_user=True,
        )
    for obstacle in project.obstacles:
        if is_settled(case, obstacle):
            yield Verdict(
                event=Event.STATE_UNREADABLE,
                reason=obstacle.reason,
                subject=obstacle.path,
                message=f"{_relative(case, obstacle.path)} {obstacle.detail}; left as it is",
                path=obstacle.path,
                # A folder that is denied today may not have changed for a year.
                since=None if obstacle.reason == "denied" else obstacle.modified_at,
            )
