"""All that omcd knows of Claude Code: its files, its tools' names and its words.

Other packages import from this module alone, and get omcd's own types.
"""

from omcd.claude.accounts import (
    chosen_folder,
    current_account,
    current_folder,
    find_accounts,
    own_instructions_path,
    skill_path,
)
from omcd.claude.brake_hook import (
    has_script,
    hook_fault,
    install_command,
    is_hook_outdated,
    may_have_hook,
    put_brake_on,
    reads_quota,
    renew_scripts,
    with_hook,
    without_hook,
    write_scripts,
)
from omcd.claude.brake_markers import (
    Brakes,
    Marker,
    brake_folder,
    forget_markers,
    is_on,
    marker_path,
    quota_files,
    remove_markers,
    standing_markers,
)
from omcd.claude.evidence import Evidence
from omcd.claude.headless import ask, find_claude
from omcd.claude.inbox import MAX_LINE_BYTES, has_taken, line_for, send
from omcd.claude.index import (
    TranscriptIndex,
    first_folder,
    newest_in_each_folder,
)
from omcd.claude.naming import looks_like_claude_code, own_team_name, session_of_output, slug
from omcd.claude.policy import Policy, too_old, version_of
from omcd.claude.records import is_understood
from omcd.claude.registry import entry_paths, read_registry, registry_marks
from omcd.claude.sessions import ClaudeSessions
from omcd.claude.source import ClaudeCode, source_of
from omcd.claude.status_line import read_quotas
from omcd.claude.subagents import AgentEvidence, Holding
