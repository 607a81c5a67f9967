"""What `omcd doctor` says of Codex."""

from collections.abc import Iterator, Sequence

from omcd.base.wording import count, listing, short
from omcd.brake.hook_file import may_have_hook
from omcd.brake.scripts import has_script
from omcd.codex.brake_hook import hook_fault, install_command
from omcd.codex.goals import with_goal
from omcd.codex.index import NAME, UNTRUSTED, RolloutIndex
from omcd.config.settings import Settings
from omcd.host.mounts import silent_mount
from omcd.host.reading import Unreadable
from omcd.model.facts import Account, Diagnosis, Problem, ReadError
from omcd.transcripts.session import Session

_UPGRADE = "upgrade omcd, or report this with your version of Codex"
_MAKE_READABLE = "make it readable, or delete it"


def diagnoses(
    index: RolloutIndex,
    read_errors: Sequence[ReadError],
    sessions: Sequence[Session],
    settings: Settings,
) -> Iterator[Diagnosis]:
    """Judge Codex's folders, and its live and recent sessions."""
    for account in () if read_errors else index.accounts:  # A count would mislead.
        live = sum(session.account == account for session in sessions if session.process)
        yield Diagnosis(NAME, "ok", f"{count(live, 'live session')} in {account.folder}")
    problems = [
        *(Problem(f"{each.path} {each.detail}", _MAKE_READABLE) for each in read_errors),
        *(Problem(each, "unpack them, as with zstd -d") for each in index.left_out()),
        *_of_rollouts(sessions),
        *_of_goals(sessions),
    ]
    yield from (Diagnosis(NAME, "warn", *problem) for problem in dict.fromkeys(problems))
    for account in index.accounts:
        if not silent_mount(account.folder) and (settings.pause_on or may_have_hook(account)):
            yield _of_hook(account)
    for session in sessions:
        if session.process and session.process.failed_pause:
            detail = f"{session.title} runs on though it was paused: {UNTRUSTED.cause}"
            yield Diagnosis("brake", "fail", detail, UNTRUSTED.fix)


def _of_hook(account: Account) -> Diagnosis:
    fault = hook_fault(account)
    if not (fault or has_script()):
        fault = Problem("the hook's script is missing", install_command(account))
    if fault:
        return Diagnosis("brake", "warn", f"{account.folder}: {fault.cause}", fault.fix)
    detail = f"{account.folder}: the hook is installed, and runs if you have trusted it in Codex"
    return Diagnosis("brake", "ok", detail)


def _of_rollouts(sessions: Sequence[Session]) -> Iterator[Problem]:
    """What keeps omcd from seeing these sessions as they are."""
    threads = [thread for session in sessions for thread in session.threads]
    if errors := sorted(f"{e.path} {e.detail}" for each in sessions for e in each.read_errors):
        left_out = count(len(errors), "recent rollout")
        yield Problem(f"{left_out} left out: {listing(errors)}", _MAKE_READABLE)
    if kinds := sorted({kind or "(none)" for thread in threads for kind in thread.unfamiliar}):
        yield Problem(f"Codex writes records that omcd does not know: {listing(kinds)}", _UPGRADE)
    for path in (thread.path for thread in threads if thread.has_damaged_record):
        yield Problem(f"{path} is cut off or damaged near its end", "resume its session")
    begun = {short(each.id): each.main for each in sessions if each.main and each.main.has_begun}
    if old := [name for name, main in begun.items() if not main.has_visible_process]:
        detail = f"an older Codex wrote {count(len(old), 'session')} ({listing(old)})"
        yield Problem(f"{detail}, so a crash or an API error there is unknown", "upgrade Codex")


def _of_goals(sessions: Sequence[Session]) -> Iterator[Problem]:
    for session in sessions:
        try:
            if session.main and session.main.goal:
                with_goal(session.main, session.id)
        except Unreadable as problem:
            yield Problem(f"{problem}, so a goal that stops is not seen", _UPGRADE)
