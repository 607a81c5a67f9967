"""Codex, as one of omcd's programs."""

from collections.abc import Sequence

from omcd.codex.brake_hook import hook_fault
from omcd.codex.index import FOLDER_VARIABLE, NAME, find_accounts, thread_id_of
from omcd.codex.sessions import CodexSessions
from omcd.codex.source import RolloutConversations, Rollouts
from omcd.config.settings import Settings
from omcd.model.facts import Account, Problem, Process
from omcd.model.memory import MachineMemory
from omcd.transcripts.program import Program, Surroundings


class Codex(Program):
    name = NAME
    folder_variable = FOLDER_VARIABLE
    lesson_source = RolloutConversations()

    def owns(self, path: str) -> bool:
        return thread_id_of(path) is not None

    def source_of(self, path: str) -> Rollouts:
        return Rollouts()

    def accounts(self, settings: Settings, memory: MachineMemory) -> Sequence[Account]:
        return find_accounts()

    def look(self, around: Surroundings) -> CodexSessions:
        return CodexSessions(around)

    def hook_fault(self, account: Account, process: Process | None) -> Problem | None:
        return hook_fault(account)
