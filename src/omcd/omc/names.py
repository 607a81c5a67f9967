"""The names of OMC's modes and state files. Ids are validated here before they go into a path."""

from omcd.base.errors import Refusal
from omcd.host.values import is_safe_name

MODES = frozenset(
    {
        "autopilot",
        "ecomode",
        "pipeline",
        "ralph",
        "swarm",
        "team",
        "ultrapilot",
        "ultraqa",
        "ultrawork",
        # Added by OMC 5.
        "autoresearch",
        "deep-interview",
        "merge-readiness",
        "omc-teams",
        "ralplan",
        "self-improve",
        "ultragoal",
    }
)
STATE_SUFFIX = "-state.json"
MODE_OF_FILE = {f"{mode}{STATE_SUFFIX}": mode for mode in MODES}

FLAT_TRACKING = "subagent-tracking.json"
SESSION_TRACKING = "subagent-tracking-state.json"
CANCEL_SIGNAL = "cancel-signal-state.json"
MODE_LOCK_SUFFIX = ".mutation.lock"
REPLAY_PREFIX = "agent-replay-"

SWARM_MARKER = "swarm-active.marker"
SWARM_SUMMARY = "swarm-summary.json"
SWARM_DATABASES = ("swarm.db", "swarm.db-wal")
SWARM_FILES = frozenset({SWARM_MARKER, SWARM_SUMMARY, *SWARM_DATABASES, "swarm.db-shm"})

# Files that OMC's hooks keep for a session. They are not modes, though many are named like one.
BOOKKEEPING = frozenset(
    {
        CANCEL_SIGNAL,
        "hud-state.json",
        "last-tool-error-state.json",
        "mission-state.json",
        "pre-tool-advisory-throttle.json",
        "ralph-verification-state.json",
        "ralph-verification.json",
        "schedule-wakeup-state.json",
        "scheduled-wakeup-state.json",
        "session-started.json",
        "skill-active-state.json",
        "skill-sessions-fallback-state.json",
        "ultrapilot-ownership.json",
        "wakeup-state.json",
    }
)

# OMC 4 kept these once for the whole project, and nothing ever removes them.
FLAT_BOOKKEEPING = frozenset(
    {"hud-stdin-cache.json", "idle-notif-cooldown.json", "last-tool-error.json"}
)


def validate_mode(name: object) -> str:
    if not isinstance(name, str) or name not in MODES:
        raise Refusal(f"{name!r} is not a mode; the modes are {', '.join(sorted(MODES))}")
    return name


def state_folder(root: str) -> str:
    return f"{root}/state"


def session_folder(root: str, session_id: object) -> str:
    if not is_safe_name(session_id):
        raise Refusal(f"{session_id!r} is not a session id")
    return f"{state_folder(root)}/sessions/{session_id}"


def cancel_signal_path(root: str, session_id: str) -> str:
    return f"{session_folder(root, session_id)}/{CANCEL_SIGNAL}"


def is_lock(path: str) -> bool:
    return path.endswith(".lock")


def session_holding(root: str, path: str) -> str | None:
    """The session in whose folder a file lies."""
    sessions = f"{state_folder(root)}/sessions/"
    return path.removeprefix(sessions).partition("/")[0] if path.startswith(sessions) else None


def owner_of_replay(name: str) -> str | None:
    is_replay = name.startswith(REPLAY_PREFIX) and name.endswith(".jsonl")
    return name.removeprefix(REPLAY_PREFIX).removesuffix(".jsonl") if is_replay else None


def shows_only_life(name: str) -> bool:
    """Whether a write to this file, or to its temp file, shows activity and nothing else."""
    name = name.removeprefix(".").partition(".tmp.")[0]
    return name in BOOKKEEPING or name in FLAT_BOOKKEEPING or owner_of_replay(name) is not None


def hud_caches(root: str, session_id: str) -> tuple[str, ...]:
    """Where OMC's HUD keeps the status line's last input."""
    own = [session_folder(root, session_id)] if is_safe_name(session_id) else []
    return tuple(f"{folder}/hud-stdin-cache.json" for folder in (state_folder(root), *own))
