"""Drafting a patch by editing a copy of its file."""

import os
import shlex
import subprocess
import tempfile
from contextlib import suppress
from pathlib import Path

from omcd.config.settings import ReflectSettings
from omcd.errors import Refusal
from omcd.reflect.findings.finding import Patch
from omcd.reflect.findings.patches import check_patch, patch_between
from omcd.reflect.repository import Repository


def _text(content: bytes) -> str:
    return content.decode("utf-8-sig", "surrogateescape").replace("\r\n", "\n")


def edit_patch(
    repository: Repository, settings: ReflectSettings, file: str, start_from: Patch | None
) -> Patch:
    # Any appended text will do to check the target and read it.
    current = check_patch(repository, Patch(file, "", "\n"), settings)
    draft = current.old or b""
    if start_from and start_from.file == file:
        with suppress(Refusal):
            draft = check_patch(repository, start_from, settings).new
    editor = os.environ.get("VISUAL") or os.environ.get("EDITOR") or "vi"
    with tempfile.TemporaryDirectory(prefix="omcd-edit-") as folder:
        copy = Path(folder, os.path.basename(current.name))
        copy.write_bytes(draft)
        # As with git, the editor may be a command with arguments.
        if subprocess.run(f"{editor} {shlex.quote(str(copy))}", shell=True, check=False).returncode:
            raise Refusal(f"{editor} failed, so the patch is as it was")
        return patch_between(current.name, _text(current.old or b""), _text(copy.read_bytes()))
