"""The team that Claude Code itself keeps for a session. It is judged while its leader lives."""

from collections.abc import Iterator
from dataclasses import replace

from omcd.model.events import DeadlockDetected, TaskStalled
from omcd.model.subjects import Subject
from omcd.rules.panes import pane_command
from omcd.rules.rule import Conclusion, Rule, cannot_tell
from omcd.rules.session_case import SessionCase
from omcd.rules.teams import stalls_of


def _judge(case: SessionCase) -> Iterator[Conclusion]:
    team = case.facts.team
    if team and case.is_unknown:
        yield cannot_tell(Subject.file(team.path))
    elif team and case.process:
        for stall in stalls_of(case, team, has_live_leader=True):
            yield replace(
                stall.verdict,
                command=pane_command(case.process, case.account) or stall.verdict.command,
            )


RULE = Rule("own_team", (DeadlockDetected, TaskStalled), _judge)
