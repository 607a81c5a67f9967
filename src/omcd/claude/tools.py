"""What Claude Code's tools do."""

import re
from collections.abc import Callable

from omcd.model.facts import Record
from omcd.transcripts.entries import ToolKind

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
# Sessions are meant to share these.
_SHARED_FILES = re.compile(r"/\.omc/|/projects/[^/]+/memory/")


def _edited_file(given: Record) -> str:
    path = str(given.get("file_path") or given.get("notebook_path") or "")
    return "" if _SHARED_FILES.search(path) else path


TARGET_FINDERS: dict[ToolKind, Callable[[Record], str]] = {
    ToolKind.EDIT: _edited_file,
    ToolKind.CANCEL: lambda given: str(next(iter(given.values()), "")),
}
