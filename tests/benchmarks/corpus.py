"""What `report` makes of real sessions."""

import os

from tests.benchmarks.corpora import COMMITS, real_sessions
from tests.benchmarks.measuring import show
from tests.support.codex import codex_home
from tests.support.commands import omcd
from tests.support.world import claude_home, scratch_environment, write

LEAST_FILLED = {"task": 0.99}


def _install(sessions):
    for session, content in sessions.items():
        if b"session_meta" in content[:200]:
            name = f"rollout-2026-01-01T00-00-00-{session}.jsonl"
            write(codex_home() / "sessions/2026/01/01" / name, content, minutes=600)
        else:
            write(claude_home() / "projects/-corpus" / f"{session}.jsonl", content, minutes=600)


def _show_filled_fields(name, rows):
    """A field that is nearly never filled may be one that omcd no longer finds."""
    for field in rows[0]:
        share = sum(bool(row[field]) for row in rows) / len(rows)
        least = LEAST_FILLED.get(field)
        target = least and f"at least {least:.0%}"
        show(f"{name}: {field} is filled in", f"{share:.1%}", target, least and share >= least)


def corpus(home):
    for name in COMMITS:
        sessions = real_sessions(home, name)
        os.environ.update(scratch_environment(home / f"with-{name}"), OMCD_USAGE_RETENTION="3650d")
        _install(sessions)
        report = omcd("report", "--since", "2025-01-01", "--json").records
        rows = [row for row in report if row["section"] == "session"]
        show(f"{name}: sessions in the report", f"{len(rows)} of {len(sessions)}")
        _show_filled_fields(name, rows)
