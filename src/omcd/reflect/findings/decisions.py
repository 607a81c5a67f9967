"""The store under its lock, and a reviewer's decisions.

A decision is first written to state.json as an intent. Whoever opens the store next carries
it out, so that after a crash the patched file, the findings and the log agree again.
"""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path
from typing import Any

from msgspec import field, to_builtins

from omcd.base.errors import Failure, Refusal, explain
from omcd.base.redact import redact
from omcd.base.wording import iso, printable
from omcd.config.settings import ReflectSettings
from omcd.host.values import as_record
from omcd.host.writing import flock, make_private_folder, remove_temp_files, write_atomically
from omcd.model.stored import Stored
from omcd.reflect.findings import committing
from omcd.reflect.findings.committing import CommitPlan
from omcd.reflect.findings.finding import LESSONS, Finding, Patch, Status, without_secrets
from omcd.reflect.findings.location import LOCK_WAIT_SECONDS, hide_from_git
from omcd.reflect.findings.patches import Rewrite, check_patch
from omcd.reflect.findings.store import Findings, log_once, read_state, update_state
from omcd.reflect.repository import Repository

Warn = Callable[[str], None]


class _Intent(Stored):
    finding: dict[str, Any]
    line: str = field(name="log")
    plan: CommitPlan | None = None


@contextmanager
def lock_store(
    repository: Repository, settings: ReflectSettings, warn: Warn
) -> Iterator["LockedStore"]:
    make_private_folder(repository.store_folder)
    with flock(repository.store_folder, LOCK_WAIT_SECONDS) as lock:
        remove_temp_files(str(repository.store_folder))
        hide_from_git(repository)
        store = LockedStore(repository, settings, lock, warn)
        store.settle(after_crash=True)
        yield store


class LockedStore:
    def __init__(
        self, repository: Repository, settings: ReflectSettings, lock: int, warn: Warn
    ) -> None:
        self._repository = repository
        self._settings = settings
        self._lock = lock
        self._warn = warn
        self._now = datetime.now(UTC)
        self._folder = repository.store_folder

    @cached_property
    def findings(self) -> Findings:
        findings = Findings(self._folder)
        for damage in findings.damage:
            self._warn(damage)
        return findings

    def _undecided(self, prefix: str) -> Finding:
        finding = self.findings.find(prefix)
        if not finding.is_undecided:
            raise Refusal(f"finding {finding.id} has been {finding.status} already")
        return finding

    def skip(self, prefix: str) -> Finding:
        finding = self._undecided(prefix)
        skips, earlier = finding.skips + 1, as_record(finding.record.get("skipped"))
        skipped = finding.changed(skipped={**earlier, "count": skips, "last": iso(self._now)})
        return self._decide(skipped, "skipped", f"{skips}x")

    def reject(self, prefix: str, reason: str | None) -> Finding:
        finding = self._undecided(prefix).changed(status=Status.REJECTED.value)
        return self._decide(finding, "rejected", redact(reason or ""))

    def set_patch(self, prefix: str, patch: Patch) -> Finding:
        finding = self._undecided(prefix)
        name = check_patch(self._repository, patch, self._settings).name
        if finding.patch and not finding.has_draft:
            # The analysis must not bring back the patch that this draft improves on.
            offered = dict.fromkeys([*map(str, finding.items("offered")), finding.patch.digest])
            finding = finding.changed(offered=list(offered))
        drafted = finding.with_patch(patch._replace(file=name), self._now, "you")
        return self._decide(drafted, "drafted", name)

    def apply(self, prefix: str) -> Finding:
        """Patch the file. The returned finding has `commit`, or `backup` if none was made."""
        finding = self._undecided(prefix)
        if finding.patch is None:
            hint = "draft one with omcd reflect set-patch"
            raise Refusal(f"finding {finding.id} has no patch; {hint}")
        rewrite = check_patch(self._repository, finding.patch, self._settings)
        applied = finding.changed(status=Status.APPLIED.value, applied_at=iso(self._now))
        if committing.is_never_committed(self._repository, rewrite.name):
            self._patch_without_commit(applied, rewrite)
        else:
            self._patch_and_commit(applied, rewrite)
        return self.findings.find(finding.id)

    def _patch_and_commit(self, applied: Finding, rewrite: Rewrite) -> None:
        checkout = committing.check_checkout(self._repository, rewrite)
        plan = committing.make_plan(checkout.top, rewrite, printable(applied.id))
        message = committing.message_for(checkout.top, rewrite, len(applied.sessions))
        update_state(self._folder, intent=self._intent(applied, "applied", rewrite.name, plan))
        limit = self._settings.commit_time_limit
        try:
            committing.commit(plan, checkout, rewrite, message, self._folder, self._lock, limit)
        except (Failure, OSError) as error:
            if not self.settle():
                raise Failure(f"nothing was committed: {redact(explain(error))}") from None
        except KeyboardInterrupt:
            self.settle()
            raise
        else:
            if not self.settle(is_committed=True):
                raise Failure(f"git made no commit that changes {rewrite.name}")

    def _patch_without_commit(self, applied: Finding, rewrite: Rewrite) -> None:
        """Patch a file that git does not keep, after making a backup of it."""
        flat_name = rewrite.name.replace("/", "-")
        backup = f"{self._folder}/{flat_name}.before-{self._now:%Y%m%d-%H%M%S-%f}"
        write_atomically(backup, rewrite.old or b"")
        applied = applied.changed(backup=backup)
        if rewrite.old is None:
            excluded_in = committing.exclude(self._repository, rewrite.name)
            applied = applied.changed(excluded_in=excluded_in)
        intent = self._intent(applied, "applied", rewrite.name)
        update_state(self._folder, intent=intent, patched_path=rewrite.path)
        os.makedirs(os.path.dirname(rewrite.path), exist_ok=True)
        write_atomically(rewrite.path, rewrite.new, mode=0o644)
        if not self.settle():
            raise Failure(f"{rewrite.name} was edited just now, and the patch is not in it")

    def _decide(self, finding: Finding, event: str, note: str) -> Finding:
        update_state(self._folder, intent=self._intent(finding, event, note))
        self.settle()
        return self.findings.find(finding.id)

    def _intent(self, new: Finding, event: str, note: str, plan: CommitPlan | None = None) -> Any:
        noted = new.noting(self._now, event, **({"note": note} if note else {}))
        words = filter(None, [iso(self._now), event.upper(), new.id, new.pattern, note])
        return to_builtins(_Intent(dict(noted.record), printable(redact(" ".join(words))), plan))

    def settle(self, *, after_crash: bool = False, is_committed: bool = False) -> bool:
        """Carry out the stored intent and return True, or drop it if its patch was never made."""
        if not (stored := read_state(self._folder).get("intent")):
            return False
        intent = _Intent.load(stored)
        finding, line, is_done = Finding(intent.finding), intent.line, True
        if plan := intent.plan:
            commit_id = self._settle_commit(plan, after_crash, is_committed)
            finding, line = finding.changed(commit=commit_id), f"{line} {commit_id}"
            is_done = commit_id is not None
        elif path := read_state(self._folder).get("patched_path"):
            is_done = self._was_patched(path, finding)
        if is_done:
            self.findings.put(without_secrets(finding) if after_crash else finding)
            self.findings.save()
            log_once(self._folder, line)
        update_state(self._folder, intent=None, patched_path=None)
        if is_done and after_crash:
            self._warn(f"finished what was interrupted: {line}")
        return is_done

    def _was_patched(self, path: str, applied: Finding) -> bool:
        """Whether the patch is in the file, which someone may have edited since a crash."""
        remove_temp_files(os.path.dirname(path))
        backup = self._folder / os.path.basename(applied.record["backup"])
        assert applied.patch
        try:
            before, now = (Path(each).read_text("utf-8", "replace") for each in (backup, path))
        except FileNotFoundError:
            return False
        old = applied.patch.old_text.replace("\r\n", "\n")
        new = applied.patch.new_text.replace("\r\n", "\n").removeprefix(LESSONS).strip("\n")
        if new in old:  # The patch only takes text away.
            return now.count(old) < before.count(old)
        return now.count(new) > before.count(new)

    def _settle_commit(self, plan: CommitPlan, after_crash: bool, is_committed: bool) -> str | None:
        committing.clear_private_index(self._folder)
        if commit_id := committing.find_commit(plan, self._repository.top, is_committed):
            committing.catch_up_index(plan, commit_id, self._lock)
            if surprises := committing.changes_by_hooks(plan, commit_id):
                self._warn(surprises)
            return commit_id
        complaint = committing.roll_back(plan)
        if complaint or after_crash:
            self._warn(complaint or f"rolled back an interrupted apply to {plan.name}")
        return None
