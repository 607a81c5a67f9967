"""Drafting a patch by editing its new text."""

import os
import shlex
import subprocess
import tempfile
from pathlib import Path

from omcd.base.errors import Refusal
from omcd.config.settings import ReflectSettings
from omcd.reflect.findings.finding import Patch
from omcd.reflect.findings.patches import check_patch
from omcd.reflect.repository import Repository


def _in_whole_lines(patch: Patch, text: str) -> Patch:
    before, found, after = text.partition(patch.old_text) if patch.old_text else ("", "", "")
    lead = before.rpartition("\n")[2] if found else ""
    rest = "" if found.endswith("\n") else after.partition("\n")[0]
    return Patch(patch.file, lead + patch.old_text + rest, lead + patch.new_text + rest)


def edit_patch(
    repository: Repository, settings: ReflectSettings, file: str, start_from: Patch | None
) -> Patch:
    # Any appended text will do to check the target and read it.
    current = check_patch(repository, Patch(file, "", "\n"), settings)
    text = (current.old or b"").decode("utf-8-sig", "surrogateescape").replace("\r\n", "\n")
    draft = _in_whole_lines(start_from, text) if start_from else Patch(file, "", "")
    editor = os.environ.get("VISUAL") or os.environ.get("EDITOR") or "vi"
    with tempfile.TemporaryDirectory(prefix="omcd-edit-") as folder:
        copy = Path(folder, os.path.basename(current.name))
        copy.write_text(
            draft.new_text.removesuffix("\n") + "\n" * bool(draft.new_text), encoding="utf-8"
        )
        # As with git, the editor may be a command with arguments.
        if subprocess.run(f"{editor} {shlex.quote(str(copy))}", shell=True, check=False).returncode:
            raise Refusal(f"{editor} failed, so the patch is as it was")
        text = copy.read_text(encoding="utf-8-sig", errors="surrogateescape")
    # An editor ends the last line, which the old text may not have done.
    text = text.removesuffix("\n") + "\n" * (bool(text) and draft.new_text.endswith("\n"))
    if text == draft.new_text:
        raise Refusal("nothing was changed")
    return draft._replace(new_text=text)
