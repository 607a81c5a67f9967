"""What `omcd doctor` says of Claude Code: its files, its hook, and its live sessions."""

import heapq
import os
from collections.abc import Iterator

from omcd.base.wording import count, listing, shell
from omcd.brake.hook_file import may_have_hook
from omcd.brake.scripts import has_script
from omcd.claude.brake_hook import hook_fault, install_command, is_hook_outdated, reads_quota
from omcd.claude.evidence import Evidence
from omcd.claude.index import newest_in_each_folder
from omcd.claude.parser import is_understood
from omcd.claude.policy import Policy
from omcd.config.settings import Settings
from omcd.host.mounts import same_folder
from omcd.model.events import StateUnreadable
from omcd.model.facts import Account, Diagnosis, Interface, Probe, Problem, ProcessStatus
from omcd.transcripts.program import Checkup
from omcd.transcripts.session import Session

_TRANSCRIPTS_TRIED = 20
_FIX_FOR_FOLDER = "if Claude Code uses another folder, add it to claude_folders in the settings"
_FIX_FOR_FORMAT = "upgrade omcd, or report this with your version of Claude Code"


def diagnose(evidence: Evidence, checkup: Checkup) -> Iterator[Diagnosis]:
    yield from _files(evidence, checkup)
    yield from _formats(evidence, checkup)
    for account in evidence.reachable:
        yield from _brake(evidence.settings, account, len(evidence.accounts) > 1)
        yield from _quota(evidence, checkup, account)
    yield from _live_sessions(evidence.settings, checkup)


def _files(evidence: Evidence, checkup: Checkup) -> Iterator[Diagnosis]:
    for read_error in (*evidence.read_errors, *evidence.index.closed_folders.values()):
        is_denied = read_error.reason is StateUnreadable.DENIED
        fix = shell("chmod", "u+rX", read_error.path) if is_denied else "repair or delete that file"
        yield Diagnosis("evidence", "fail", f"{read_error.path} {read_error.detail}", fix)
    foreign = sum(process.probe is Probe.FOREIGN for process in evidence.registry.processes)
    if foreign:
        detail = f"{count(foreign, 'session')} in a container or elsewhere"
        yield Diagnosis("evidence", "warn", detail, "run omcd there too, or wait a day")
    for account in evidence.reachable:
        if account.folder not in evidence.missing_files.found:
            yield from _account(evidence, account, checkup)


def _account(evidence: Evidence, account: Account, checkup: Checkup) -> Iterator[Diagnosis]:
    folder = account.folder
    if not os.path.lexists(folder):
        detail = f"there is no {folder}, so omcd sees no session there"
        # A missing ~/.claude is no fault for a person who uses only another program.
        is_named = bool(account.selector) or len(evidence.accounts) > 1
        if checkup.is_alone or is_named:
            yield Diagnosis("evidence", "warn", detail, _FIX_FOR_FOLDER)
        else:
            yield Diagnosis("evidence", "ok", detail)
        return
    own = same_folder(account.transcripts)
    listings = evidence.index.listings.items()
    transcripts = sum(
        len(each.transcripts)
        for path, each in listings
        if same_folder(os.path.dirname(path)) == own
    )
    if transcripts:
        yield Diagnosis("evidence", "ok", f"{count(transcripts, 'transcript')} under {folder}")
    else:
        detail = f"no transcripts under {folder}, so only the state's own times are known"
        yield Diagnosis("evidence", "warn", detail, _FIX_FOR_FOLDER)
    if os.path.isdir(account.registry):
        processes = evidence.registry.processes
        live = sum(p.probe is Probe.RUNNING and p.account == folder for p in processes)
        yield Diagnosis(
            "evidence", "ok", f"{count(live, 'live session')} in the registry of {folder}"
        )
    else:
        detail = (
            f"Claude Code keeps no registry in {folder}, so an idle session looks like a dead one"
        )
        yield Diagnosis("evidence", "warn", detail, "update Claude Code and start it once")


def _formats(evidence: Evidence, checkup: Checkup) -> Iterator[Diagnosis]:
    """Check that omcd understands Claude Code's files, which a new version may change."""
    registry = evidence.registry
    if registry.misread and all(process.is_remembered for process in registry.processes):
        detail = f"omcd understands none of {count(registry.misread, 'file')} in the registry"
        yield Diagnosis("evidence", "fail", detail, _FIX_FOR_FORMAT)
    since = evidence.now - evidence.settings.discovery_window
    times = dict(newest_in_each_folder(evidence.index, since))
    tried = heapq.nlargest(_TRANSCRIPTS_TRIED, times, key=times.__getitem__)
    if tried and not any(map(is_understood, tried)):
        detail = f"omcd understands none of the {count(len(tried), 'newest transcript')}"
        yield Diagnosis("evidence", "fail", detail, _FIX_FOR_FORMAT)
    statuses = {
        str(each.status_text) for each in registry.processes if each.status is ProcessStatus.UNKNOWN
    }
    agents = (thread for session in checkup.live for thread in session.agents)
    threads = (*checkup.recent.values(), *agents)
    kinds = {kind or "(none)" for thread in threads for kind in thread.unfamiliar}
    for what, names in (("statuses in the registry", statuses), ("kinds of record", kinds)):
        if names:
            detail = f"Claude Code writes {what} that omcd does not know: {listing(sorted(names))}"
            yield Diagnosis("evidence", "warn", detail, _FIX_FOR_FORMAT)


def _brake(settings: Settings, account: Account, has_others: bool) -> Iterator[Diagnosis]:
    where, install = f"{account.folder}: " if has_others else "", install_command(account)
    if fault := hook_fault(account):
        is_in_use = may_have_hook(account) or settings.pause_on
        if is_in_use:
            yield Diagnosis("brake", "fail", where + fault.cause, fault.fix)
    elif not has_script():
        yield Diagnosis("brake", "warn", f"{where}the hook's script is missing", install)
    elif is_hook_outdated(account):
        detail = "the hook is an earlier omcd's, so a pause is lost if its session restarts"
        yield Diagnosis("brake", "warn", where + detail, install)
    else:
        yield Diagnosis("brake", "ok", f"{where}the hook is installed")


def _live_sessions(settings: Settings, checkup: Checkup) -> Iterator[Diagnosis]:
    """One diagnosis for each remark, which names all the live sessions that share it."""
    titles: dict[Diagnosis, list[str]] = {}
    for session in checkup.live:
        for remark in _remarks_on(settings, session):
            titles.setdefault(remark, []).append(session.title)
    for remark, sharing in titles.items():
        yield remark._replace(detail=f"{listing(sharing)} {remark.detail}")


def _remarks_on(settings: Settings, session: Session) -> Iterator[Diagnosis]:
    """Why the brake or `tell_on` would not reach a session, though it is set up."""
    account, process = session.account, session.process
    if account and not hook_fault(account) and (fault := hook_fault(account, process)):
        yield Diagnosis("brake", "warn", f"cannot be paused: {fault.cause}", fault.fix)
    elif process and process.failed_pause:
        fix = "restart it without --bare or --setting-sources; /hooks in it shows what is loaded"
        yield Diagnosis("brake", "fail", "ran on through a pause", fix)
    if settings.tell_on and (problem := session.why_no_messages):
        detail = f"cannot be told anything, since {problem.cause}"
        yield Diagnosis("tell", "warn", detail, problem.fix)


def _quota(evidence: Evidence, checkup: Checkup, account: Account) -> Iterator[Diagnosis]:
    is_wanted = "seven_day" in evidence.settings.pause_on or reads_quota(account)
    if is_wanted and all(quota.account != account.folder for quota in checkup.quotas):
        cause, fix = _why_no_quota(evidence, checkup, account)
        yield Diagnosis("quota", "warn", f"no figure has come for {account.folder}: {cause}", fix)


def _why_no_quota(evidence: Evidence, checkup: Checkup, account: Account) -> Problem:
    if not reads_quota(account):
        fix = f"{install_command(account)} --quota"
        return Problem("pause_on has seven_day, but no status line reads the quota", fix)
    processes = [s.process for s in checkup.live if s.process and s.account == account]
    for process in processes:
        policy = Policy(evidence.cache, account, process)
        if path := policy.other_status_line:
            cause = f"the status line in {path} takes the place of the one that reads it"
            return Problem(cause, "take `statusLine` out of that file")
        if problem := policy.why_no_hooks():
            return problem
    if any(process.interface is Interface.TERMINAL for process in processes):
        cause = "Claude Code gives one only after a reply on a subscription, never with an API key"
        return Problem(cause, "with an API key, set daily_budget instead")
    return Problem("only a session in a terminal has a status line", "use one once")
