"""What `report` makes of real sessions, and how well omcd reads their checks."""

import os
from collections import Counter

from omcd.programs import source_of
from omcd.transcripts.checks import purpose_of
from omcd.transcripts.entries import Call, Prompt, Reply, Result, ToolKind
from omcd.transcripts.reader import EntryReader, FileOffset
from omcd.transcripts.shell import may_hide_exit_code
from tests.benchmarks.corpora import COMMITS, real_sessions
from tests.benchmarks.measuring import show
from tests.runners.replay import replayed
from tests.support.codex import codex_home
from tests.support.commands import omcd
from tests.support.world import claude_home, scratch_environment, write

LEAST_FILLED = {"task": 0.99}
CHECK_TARGETS = [
    ("green", "passed", "at least", 0.65),
    ("green", "failed", "at most", 0.01),
    ("red", "failed", "at least", 0.75),
    ("red", "passed", "at most", 0.02),
    ("all", "unknown", "at most", 0.25),
]


def _install(sessions):
    """Write the sessions where their programs keep them, and yield each one's path."""
    for session, content in sessions.items():
        if b"session_meta" in content[:200]:
            name = f"rollout-2026-01-01T00-00-00-{session}.jsonl"
            path = codex_home() / "sessions/2026/01/01" / name
        else:
            path = claude_home() / "projects/-corpus" / f"{session}.jsonl"
        write(path, content, minutes=600)
        yield str(path)


def _show_filled_fields(name, rows):
    """A field that is nearly never filled may be one that omcd no longer finds."""
    for field in rows[0]:
        share = sum(bool(row[field]) for row in rows) / len(rows)
        least = LEAST_FILLED.get(field)
        target = least and f"at least {least:.0%}"
        show(f"{name}: {field} is filled in", f"{share:.1%}", target, least and share >= least)


def shell_runs(path):
    """Each shell command that ran to its end, with its exit code, its output and the next words."""
    commands, unanswered = {}, []
    for entry in EntryReader(source_of(path), "", path, FileOffset()):
        if isinstance(entry, Call) and entry.kind is ToolKind.SHELL:
            commands[entry.id] = entry.target
        elif isinstance(entry, Result) and entry.call_id in commands:
            command = commands.pop(entry.call_id)
            if entry.error and entry.has_exit_code:
                heading, _, output = entry.error.partition("\n")
                unanswered.append((command, heading.split()[-1], output))
            elif not (entry.error or entry.declined or entry.task_id):
                unanswered.append((command, 0, entry.text))
        elif isinstance(entry, Prompt) or (isinstance(entry, Reply) and entry.text.strip()):
            words = entry.text if isinstance(entry, Reply) else ""
            yield from ((*run, words) for run in unanswered)
            unanswered = []
    yield from ((*run, "") for run in unanswered)


def check_readings(paths):
    """What omcd says of each check as it ran, and of each bare one with its exit code hidden."""
    for path in paths:
        for command, exit_code, output, words in shell_runs(path):
            if not (
                purpose_of(command) and (real := replayed(command, exit_code, output, words)).check
            ):
                continue
            yield "all", real.check, command, output, words
            if real.check_by == "exit" and not may_hide_exit_code(command):
                end = "\n".join(output.splitlines()[-20:])
                hidden = replayed(f"({command}) 2>&1 | tail -20", 0, end, words)
                yield "red" if exit_code else "green", hidden.check, command, end, words


def _show_check_readings(name, paths):
    counts = Counter((group, result) for group, result, *_ in check_readings(paths))
    for group, result, bound, limit in CHECK_TARGETS:
        total = sum(number for (each, _), number in counts.items() if each == group)
        share = counts[group, result] / total
        is_met = share >= limit if bound == "at least" else share <= limit
        figure = f"{counts[group, result]} of {total}, {share:.1%}"
        show(f"{name}: {group} checks called {result}", figure, f"{bound} {limit:.0%}", is_met)


def corpus(home):
    for name in COMMITS:
        sessions = real_sessions(home, name)
        os.environ.update(scratch_environment(home / f"with-{name}"), OMCD_USAGE_RETENTION="3650d")
        paths = list(_install(sessions))
        report = omcd("report", "--since", "2025-01-01", "--json").records
        rows = [row for row in report if row["section"] == "session"]
        show(f"{name}: sessions in the report", f"{len(rows)} of {len(sessions)}")
        _show_filled_fields(name, rows)
        _show_check_readings(name, paths)
