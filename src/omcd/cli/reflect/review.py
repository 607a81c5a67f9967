"""A reviewer's decisions, as plain commands and as a walk through the open findings."""

import os
import shlex
import subprocess
import tempfile
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager
from datetime import UTC, datetime
from functools import cache, partial
from pathlib import Path

from omcd.base.errors import Failure, Refusal
from omcd.base.wording import shell
from omcd.cli.output import command_line, complain, diff_lines, homely, line, say, show, wrapped
from omcd.cli.views.finding import details
from omcd.config.settings import ReflectSettings
from omcd.reflect.analysers.instructions import Instructions
from omcd.reflect.findings.decisions import LockedStore, lock_store
from omcd.reflect.findings.finding import Effect, Finding, Patch, Status, best_first, effect_of
from omcd.reflect.findings.patches import check_patch
from omcd.reflect.findings.store import Findings
from omcd.reflect.repository import LOCAL_FILE, Repository

_CHOICES = "[r]eject, [s]kip, [e]dit, [?] or [q]uit? "
_HELP = (
    "a         apply the patch, and commit that one file",
    "r [WHY]   reject it for good; the reason is kept with it",
    "s         leave it open for another day",
    "e         edit the patch's new text in $EDITOR",
    "q         stop here",
)


class Reviewer:
    """Shows and decides one repository's findings. No lock is held while a person thinks."""

    def __init__(
        self, repository: Repository, settings: ReflectSettings, *, is_elsewhere: bool = False
    ) -> None:
        self._is_elsewhere = is_elsewhere
        self._repository = repository
        self._settings = settings
        self._warn_once = cache(complain)

    def _lock_store(self) -> AbstractContextManager[LockedStore]:
        if not self._repository.store_folder.exists():
            raise Refusal(f"{self._repository.top} has no findings yet; see omcd reflect run")
        return lock_store(self._repository, self._settings, self._warn_once)

    def stored(self) -> Findings:
        """Read the findings, after finishing any interrupted decision. This creates no store."""
        if not self._repository.store_folder.exists():
            return Findings(self._repository.store_folder)
        with self._lock_store() as store:
            return store.findings

    def findings(self, *, everything: bool) -> list[Finding]:
        return best_first(f for f in self.stored() if everything or f.status is Status.OPEN)

    def has(self, prefix: str) -> bool:
        return any(finding.id.startswith(prefix) for finding in self.stored())

    def say_where(self) -> None:
        if self._is_elsewhere:
            say((homely(self._repository.top), "bold underline"))

    def _effect(self, finding: Finding) -> Effect | None:
        others = self.findings(everything=True) if finding.status is Status.APPLIED else ()
        return effect_of(finding, others, datetime.now(UTC))

    def record_of(self, finding: Finding) -> dict[str, object]:
        where = {"project": self._repository.top} if self._is_elsewhere else {}
        effect = self._effect(finding)
        return {**finding.record, **where, **({"effect": effect.fields()} if effect else {})}

    def show(self, finding: Finding) -> None:
        show(details(finding, self._repository, self._settings))
        if effect := self._effect(finding):
            say(("Did it help?", "cyan"))
            show(wrapped(2, str(effect).capitalize(), hang=2))

    def apply(self, finding_id: str) -> None:
        with self._lock_store() as store:
            finding = store.apply(finding_id)
        if finding.patch and (backup := finding.record.get("backup")):
            file = finding.patch.file
            how = f"{finding.id} with no commit, since git does not keep {file}. To go back:"
            say(("Applied ", "green"), how)
            show(command_line(2, shell("cp", backup, f"{self._repository.top}/{file}")))
            if excluded_in := finding.record.get("excluded_in"):
                say(f"Added {LOCAL_FILE} to {homely(excluded_in)}, so that git ignores it.")
            return
        commit = finding.record["commit"][:12]
        say(("Applied ", "green"), f"{finding.id} as commit {commit}. To revert it:")
        show(command_line(2, shell("git", "revert", commit), self._repository.top))

    def reject(self, finding_id: str, reason: str | None) -> None:
        with self._lock_store() as store:
            finding = store.reject(finding_id, reason)
        say(f"Rejected {finding.id}. Its pattern will not be raised again.")

    def skip(self, finding_id: str) -> None:
        with self._lock_store() as store:
            finding = store.skip(finding_id)
        say(f"Skipped {finding.id}. It stays {finding.status}.")

    def set_patch(self, finding_id: str, patch: Patch) -> Finding:
        with self._lock_store() as store:
            finding = store.set_patch(finding_id, patch)
        show(diff_lines(check_patch(self._repository, patch, self._settings).diff(), 0))
        return finding

    def decide(self, finding: Finding) -> bool:
        """Ask until the finding is decided. Return False if the person quits."""
        while True:
            typed = input(f"[a]pply, {_CHOICES}" if finding.patch else _CHOICES).strip()
            answer, _, reason = typed.partition(" ")
            reject = partial(self.reject, reason=reason)
            decisions: dict[str, Callable[[str], None]] = {"reject": reject}
            decisions |= {} if reason else {"skip": self.skip}
            decisions |= {"apply": self.apply} if finding.patch and not reason else {}
            choices = (*decisions, "edit", "quit")
            choice = next((each for each in choices if answer.lower() in (each, each[0])), None)
            if choice is None:
                show(map(line, _HELP))
            try:
                if choice == "quit":
                    return False
                if choice == "edit":
                    finding = self._edit(finding)
                elif choice:
                    if (current := self.stored().find(finding.id)).patch != finding.patch:
                        self.show(finding := current)
                        raise Refusal("the patch has changed meanwhile; here it is again")
                    decisions[choice](finding.id)
                    return True
            except Failure as failure:
                complain(str(failure))

    def _edit(self, finding: Finding) -> Finding:
        file = finding.patch.file if finding.patch else None
        if file is None:
            known = Instructions(self._repository, self._settings.instruction_files).texts
            usual = next(iter(known), "CLAUDE.md")
            say(f"Which file? Enter takes {usual}.")
            file = input("File: ").strip() or usual
        # A dummy patch checks that the file may be patched, and reads it.
        current = check_patch(self._repository, Patch(file, "", "\n"), self._settings)
        text = (current.old or b"").decode("utf-8-sig", "surrogateescape").replace("\r\n", "\n")
        draft = _in_whole_lines(finding.patch, text) if finding.patch else Patch(file, "", "")
        edited = _through_editor(draft.new_text, os.path.basename(current.name))
        if edited == draft.new_text:
            raise Refusal("nothing was changed")
        return self.set_patch(finding.id, draft._replace(new_text=edited))


def walk(reviewers: Iterable[Reviewer]) -> None:
    waiting = [(each, finding) for each in reviewers for finding in each.findings(everything=False)]
    if not waiting:
        say("No open findings.")
    try:
        for number, (reviewer, finding) in enumerate(waiting, 1):
            say()
            say((f"Finding {number} of {len(waiting)}", "dim"))
            reviewer.say_where()
            reviewer.show(finding)
            if not reviewer.decide(finding):
                return
    except EOFError:
        say()


def _in_whole_lines(patch: Patch, text: str) -> Patch:
    before, found, after = text.partition(patch.old_text) if patch.old_text else ("", "", "")
    lead = before.rpartition("\n")[2] if found else ""
    rest = "" if found.endswith("\n") else after.partition("\n")[0]
    return Patch(patch.file, lead + patch.old_text + rest, lead + patch.new_text + rest)


def _through_editor(draft: str, file_name: str) -> str:
    editor = os.environ.get("VISUAL") or os.environ.get("EDITOR") or "vi"
    with tempfile.TemporaryDirectory(prefix="omcd-edit-") as folder:
        copy = Path(folder, file_name)
        copy.write_text(draft.removesuffix("\n") + "\n" if draft else "", encoding="utf-8")
        # As with git, the editor may be a command with arguments.
        if subprocess.run(f"{editor} {shlex.quote(str(copy))}", shell=True, check=False).returncode:
            raise Refusal(f"{editor} failed, so the patch is as it was")
        text = copy.read_text(encoding="utf-8-sig", errors="surrogateescape")
    # Editors add a final newline, so keep one only if the draft had it.
    ending = "\n" if text and draft.endswith("\n") else ""
    return text.removesuffix("\n") + ending
