"""Codex's real sessions: their tokens and cost beside ccusage's, and the alarms of a replay."""

import json
import subprocess
from collections import Counter
from datetime import datetime

from freezegun import freeze_time

from tests.benchmarks.corpora import ccusage, real_sessions
from tests.benchmarks.measuring import show
from tests.support.codex import codex_home, held
from tests.support.commands import omcd
from tests.support.world import write

# Only after a longer silence can an alarm be due, and a runaway stands for longer.
SECONDS_BETWEEN_LOOKS = 120


def _path(session):
    return codex_home() / f"sessions/2026/01/01/rollout-2026-01-01T00-00-00-{session}.jsonl"


def _records(content):
    """Some lines hold two."""
    text, decode, place = content.decode().replace("\n", ""), json.JSONDecoder().raw_decode, 0
    while place < len(text):
        record, place = decode(text, place)
        yield record


def _alarms_of(session, content):
    """Write a rollout as Codex did, under a held lock, and look just before records come."""
    path, lines, looked_at = _path(session), [], None
    with held(session), freeze_time() as clock:
        for record in _records(content):
            at = datetime.fromisoformat(record["timestamp"])
            if looked_at and (at - looked_at).total_seconds() > SECONDS_BETWEEN_LOOKS:
                write(path, "".join(lines))
                clock.move_to(at)
                rows = omcd("status", "--json").records
                yield from (
                    (r["event"], r["reason"], r["message"])
                    for r in rows
                    if r["section"] == "attention"
                )
                yield None
                looked_at = at
            clock.move_to(at)
            looked_at = looked_at or at
            lines.append(json.dumps(record) + "\n")
    path.unlink(missing_ok=True)


def codex(home):
    real = real_sessions(home, "git-sync")
    real = {session: each for session, each in real.items() if b"session_meta" in each[:200]}
    found = [(session, alarm) for session in real for alarm in _alarms_of(session, real[session])]
    show("looks in the replay", sum(alarm is None for _, alarm in found))
    for (event, reason), number in Counter(a[:2] for _, a in found if a).items():
        show(f"looks with {event} {reason}", number)
    for session, content in real.items():
        write(_path(session), content)
    command = [ccusage(home), "codex", "session", "--json", "--offline"]
    theirs = json.loads(subprocess.check_output(command))
    ours = omcd("report", "--since", "2026-01-01", "--json").records[-1]
    tokens, their_tokens = ours["tokens"], theirs["totals"]["totalTokens"]
    target = f"ccusage's {their_tokens:,}"
    show(f"tokens in {len(real)} rollouts", f"{tokens:,}", target, tokens == their_tokens)
    cost, their_cost = ours["cost_usd"], theirs["totals"]["costUSD"]
    is_close = abs(cost - their_cost) <= their_cost / 100 and not ours["estimated"]
    show(
        "their cost, with no price guessed",
        f"${cost:,.2f}",
        f"within 1% of ccusage's ${their_cost:,.2f}",
        is_close,
    )
