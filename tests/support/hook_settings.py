"""Forms of Claude Code's settings, each with the word that names why it stops the hooks."""

from tests.support.world import claude_home, read, write

OFF, ON = {"disableAllHooks": True}, {"disableAllHooks": False}
BAD_HOOK = [{"hooks": [{"type": "command", "command": "true", "timeout": "5"}]}]
# The session's folder, its files, and the word. Places are under the project, or "user".
FORMS = {
    "plain": (".", {}, None),
    "local at the root": ("sub", {"./settings.local.json": OFF}, "disableAllHooks"),
    "shared at the root": ("sub", {"./settings.json": OFF}, None),
    "local in its folder": ("sub", {"sub/settings.local.json": OFF}, "disableAllHooks"),
    "root over folder": (
        "sub",
        {"sub/settings.local.json": OFF, "./settings.local.json": ON},
        None,
    ),
    "main checkout": ("../tree", {"./settings.local.json": OFF}, "disableAllHooks"),
    "top of a worktree": ("../tree/sub", {"../tree/settings.local.json": OFF}, None),
    "project over user": (".", {"user": OFF, "./settings.json": ON}, "disableAllHooks"),
    "local over user": (".", {"user": OFF, "./settings.local.json": ON}, None),
    "dropped project": (".", {"./settings.json": OFF | {"cleanupPeriodDays": 0}}, None),
    "simple": (".", {"user": {"env": {"CLAUDE_CODE_SIMPLE": 1}}}, "CLAUDE_CODE_SIMPLE"),
    "not simple": (".", {"user": {"env": {"CLAUDE_CODE_SIMPLE": "0"}}}, None),
    "safe": (".", {"user": {"env": {"CLAUDE_CODE_SAFE_MODE": "Yes"}}}, "CLAUDE_CODE_SAFE_MODE"),
    "safe project": (".", {"./settings.json": {"env": {"CLAUDE_CODE_SAFE_MODE": "1"}}}, None),
    "zero days": (".", {"user": {"cleanupPeriodDays": 0}}, "cleanupPeriodDays"),
    "null": (".", {"user": {"model": None}}, "model"),
    "unknown word": (".", {"user": {"permissions": {"defaultMode": "yolo"}}}, "defaultMode"),
    "status line": (".", {"user": {"statusLine": {"command": "date"}}}, "statusLine"),
    "bad guard": (".", {"user": {"hooks": {"PermissionRequest": BAD_HOOK}}}, "PermissionRequest"),
    "bad other hook": (".", {"user": {"hooks": {"SessionEnd": BAD_HOOK}}}, None),
    "good values": (
        ".",
        {
            "user": {
                "cleanupPeriodDays": 365,
                "statusLine": {"type": "command", "command": "date", "padding": 0},
                "enableAllProjectMcpServers": None,
                "aNewSetting": 1,
            }
        },
        None,
    ),
}


def lay_out(project, form):
    """Write a form's files beside the user's hooks, and return the session's folder."""
    folder, files, _ = FORMS[form]
    project.commit({"sub/file": ""})
    project.git("worktree", "add", "--quiet", "../tree")
    for place, values in files.items():
        if place == "user":
            settings = read(path := claude_home() / "settings.json")
            write(path, settings | values | {"hooks": settings["hooks"] | values.get("hooks", {})})
        else:
            top, _, name = place.rpartition("/")
            write(project.path / top / ".claude" / name, values)
    return (project.path / folder).resolve()
