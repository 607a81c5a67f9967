"""Claude Code, as one of omcd's programs."""

from collections.abc import Sequence

from omcd.claude.accounts import FOLDER_VARIABLE, find_accounts
from omcd.claude.brake_hook import hook_fault
from omcd.claude.index import MODEL_CALLS
from omcd.claude.sessions import ClaudeSessions
from omcd.claude.source import ClaudeConversations, ClaudeTranscripts, ModelCalls
from omcd.config.settings import Settings
from omcd.model.facts import DEFAULT_PROGRAM, Account, Problem, Process
from omcd.model.memory import MachineMemory
from omcd.transcripts.program import OmcRunner, Surroundings


class ClaudeCode(OmcRunner):
    name = DEFAULT_PROGRAM
    folder_variable = FOLDER_VARIABLE
    lesson_source = ClaudeConversations()

    def owns(self, path: str) -> bool:
        return path.endswith((".jsonl", MODEL_CALLS))

    def source_of(self, path: str) -> ClaudeTranscripts:
        return ModelCalls() if path.endswith(MODEL_CALLS) else ClaudeTranscripts()

    def accounts(self, settings: Settings, memory: MachineMemory) -> Sequence[Account]:
        return find_accounts((*settings.claude_folders, *memory.accounts))

    def look(self, around: Surroundings) -> ClaudeSessions:
        return ClaudeSessions(around, self.accounts(around.settings, around.memory))

    def hook_fault(self, account: Account, process: Process | None) -> Problem | None:
        return hook_fault(account, process)
