"""Rules about single files in OMC's state: broken locks, unknown modes and stored credentials."""

from collections.abc import Iterator

from omcd.base.wording import shell, span
from omcd.model.events import LockRemoved, ModeInvalid, StateSecret
from omcd.model.subjects import Subject
from omcd.model.verdicts import Quarantine, Skipped, Urgency, Verdict
from omcd.rules.context import Conclusion, ProjectContext, Rule


def _broken_locks(ctx: ProjectContext) -> Iterator[Conclusion]:
    """Quarantine malformed mode locks. OMC never removes one, so it blocks its mode for ever."""
    for lock in ctx.project.broken_locks:
        subject = Subject.file(lock.path)
        if ctx.project.tracked is None or lock.path in ctx.project.tracked:
            yield Skipped(subject, "git may track it, so it stays")
            continue
        if too_fresh := ctx.not_yet(subject, lock.modified_at, ctx.settings.broken_lock_age):
            yield too_fresh
            continue
        mode = lock.path.rpartition("/")[2].partition("-state.json")[0]
        yield Verdict(
            reason=LockRemoved.MALFORMED,
            subject=subject,
            message=f"a broken lock has blocked {mode} for {span(ctx.now - lock.modified_at)}",
            path=lock.path,
            fields={"mode": mode},
            urgency=Urgency.LOGGED,
            target=mode,
            since=lock.modified_at,
            change=Quarantine((lock,)),
            rests_on_silence=True,
        )


def _invalid_modes(ctx: ProjectContext) -> Iterator[Verdict]:
    """Report each `<name>-state.json` that says `active`, where no mode has that name."""
    for file in ctx.project.invalid_modes:
        yield Verdict(
            reason=ModeInvalid.UNKNOWN_MODE,
            subject=Subject.file(file.path),
            message=f"{ctx.relative(file.path)} is active, but no mode has that name",
            path=file.path,
            fields={"mode": file.path.rpartition("/")[2].removesuffix("-state.json")},
            since=file.modified_at,
            advice="move the file away",
            command=shell("mv", "-i", file.path, f"{file.path}.off"),
        )


def _secrets(ctx: ProjectContext) -> Iterator[Verdict]:
    """Report credentials in state files. None is masked, since ralph reuses its stored prompt."""
    for file, key, kind in ctx.project.secrets:
        yield Verdict(
            reason=StateSecret.CREDENTIAL,
            subject=Subject.record(file.path, key),
            message=f"{ctx.relative(file.path)} holds a credential ({kind}) in `{key}`",
            path=file.path,
            fields={"key": key, "kind": kind},
            since=file.modified_at,
            advice="revoke it",
            command=shell("less", file.path),
        )


RULES = [
    Rule("broken_locks", (LockRemoved,), _broken_locks, heeds_undo=True),
    Rule("invalid_modes", (ModeInvalid,), _invalid_modes),
    Rule("secrets", (StateSecret,), _secrets),
]
