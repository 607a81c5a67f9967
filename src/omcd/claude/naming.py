"""How Claude Code names things, and what its tools do."""

import re
from collections.abc import Callable

from omcd.model.facts import Record
from omcd.transcripts.entries import ToolKind

# Claude Code cuts a longer folder name to this length, and adds a hash that omcd cannot compute.
_MAX_SLUG_LENGTH = 200
TOOL_KINDS = {
    "Bash": ToolKind.SHELL,
    "Read": ToolKind.READ,
    "AskUserQuestion": ToolKind.QUESTION,
    "ExitPlanMode": ToolKind.PLAN,
    "StructuredOutput": ToolKind.ANSWER,
    **dict.fromkeys(("Edit", "MultiEdit", "NotebookEdit", "Write"), ToolKind.EDIT),
    **dict.fromkeys(("Agent", "Task", "TaskOutput", "Workflow", "Skill"), ToolKind.DELEGATE),
    **dict.fromkeys(("CronDelete", "TaskStop", "KillShell"), ToolKind.CANCEL),
}
TEAM_LEADER = "team-lead"
OPEN_STATUSES = ("pending", "in_progress")  # The statuses of an unfinished todo or task.
# Sessions are meant to share OMC's state and the memory folder, so edits there are not tracked.
_SHARED_FILES = re.compile(r"/\.omc/|/projects/[^/]+/memory/")


def slug(folder: str) -> str:
    """The start of the name of the transcript folder for sessions that began in `folder`."""
    if not folder.isascii():
        # Claude Code replaces each UTF-16 unit, so a character above U+FFFF becomes two dashes.
        folder = re.sub("[\U00010000-\U0010ffff]", "--", folder)
    return re.sub("[^A-Za-z0-9]", "-", folder)[:_MAX_SLUG_LENGTH]


def looks_like_claude_code(name: str, path: str) -> bool:
    """Whether a program may be Claude Code. Its native binary is named after its version."""
    return name in ("claude", "claude.exe") or "/claude/versions/" in path


def _edited_file(given: Record) -> str:
    path = str(given.get("file_path") or given.get("notebook_path") or "")
    return "" if _SHARED_FILES.search(path) else path


TARGET_FINDERS: dict[ToolKind, Callable[[Record], str]] = {
    ToolKind.SHELL: lambda given: str(given.get("command") or ""),
    ToolKind.EDIT: _edited_file,
    ToolKind.CANCEL: lambda given: str(next(iter(given.values()), "")),
}
