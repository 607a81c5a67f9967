"""`omcd reflect skill`: the skill with which Claude Code finds lessons, and reviews them."""

import os
import shutil
from contextlib import suppress
from importlib.resources import files
from pathlib import Path

from omcd.base.errors import Refusal
from omcd.base.wording import shell
from omcd.claude.accounts import skill_path
from omcd.cli.app import new_app
from omcd.cli.options import OnlyPrint
from omcd.cli.output import homely, say
from omcd.host.children import PYTHON
from omcd.host.writing import write_atomically

app = new_app("Let Claude Code find your team's lessons, and review them with you.")
_MARK = b"<!-- Installed by omcd."


def _own_path() -> Path:
    path = Path(skill_path("omcd-reflect"))
    if path.is_symlink() or (path.exists() and _MARK not in path.read_bytes()):
        raise Refusal(f"{path} is not omcd's, and is left as it is")
    return path


@app.command()
def install(only_print: OnlyPrint = False) -> None:
    """Put the skill in Claude Code's folder."""
    text = files("omcd.reflect").joinpath("SKILL.md").read_text(encoding="utf-8")
    if not shutil.which("omcd"):  # As when it is run from a clone.
        text = text.replace("omcd reflect ", f"{shell(*PYTHON, '-m', 'omcd')} reflect ")
    if only_print:
        print(text, end="")
        return
    (path := _own_path()).parent.mkdir(parents=True, exist_ok=True)
    write_atomically(str(path), text.encode(), mode=0o644)
    say(("installed ", "green"), f"{homely(str(path))}; in Claude Code, type /omcd-reflect")


@app.command()
def uninstall(only_print: OnlyPrint = False) -> None:
    """Remove the skill."""
    if not (path := _own_path()).exists():
        say("The skill is not installed.")
    elif only_print:
        say(f"would remove {homely(str(path))}")
    else:
        path.unlink()
        with suppress(OSError):  # The user may keep something else there.
            os.rmdir(path.parent)
        say(("removed ", "green"), homely(str(path)))
